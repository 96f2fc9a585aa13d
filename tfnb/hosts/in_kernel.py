"""Runs a patch's plan in the kernel itself, for hosts whose page cannot be told to run a cell."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

from tfnb.hosts.desk import Json
from tfnb.notebook.cells import Notebook
from tfnb.notebook.magics import split_lines


class Job(NamedTuple):
    cell: str
    heading: str
    code: str


def jobs_of(patch: Json, notebook: Notebook) -> list[Job]:
    patched, resume = {edit["cell"]: edit["after"] for edit in patch["edits"]}, patch["resume"] or {}
    jobs = []
    for cell in patch["rerun"]:
        text = patched.get(cell, notebook.by_id[cell].text)
        line = resume["line"] if resume.get("cell") == cell else 1
        heading = f"cell {notebook.label(cell)}{', patched' * (cell in patched)}{f', from line {line}' * (line > 1)}"
        jobs.append(Job(cell, heading, "".join(split_lines(text)[line - 1 :])))
    return jobs


def awaits(shell: Any, job: Job) -> bool:
    """Top-level `await` cannot run inside a callback: the kernel's event loop is busy with that."""
    return bool(shell.should_run_async(job.code, transformed_cell=shell.transform_cell(job.code)))


def run_jobs(shell: Any, jobs: list[Job]) -> Job | None:
    """Returns the one that failed. Its traceback and its card stand in the current output."""
    for job in jobs:
        print(f"tfnb runs {job.heading}", flush=True)
        shown = getattr(sys, "last_value", None)
        result = shell.run_cell(job.code, cell_id=job.cell)
        sys.stdout.flush()
        # IPython 7 shows an error under `%%time`, and reports success.
        if not result.success or getattr(sys, "last_value", None) is not shown:
            return job
    return None
