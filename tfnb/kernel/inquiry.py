"""Gathers from the live shell what a diagnosis needs."""

from __future__ import annotations

import sys
import sysconfig
from dataclasses import replace
from pathlib import Path
from types import FrameType

from IPython.core.interactiveshell import InteractiveShell

from tfnb import diagnose
from tfnb.evidence.failure import Failure
from tfnb.finding import Finding
from tfnb.notebook.cells import Notebook, Run
from tfnb.notebook.modules import LocalModules
from tfnb.notebook.source import Site
from tfnb.runtime.machine import Machine
from tfnb.runtime.packages import Packages

_INSTALLED = tuple({sysconfig.get_path("stdlib"), sys.prefix, sys.base_prefix})


def _modules() -> LocalModules:
    folders = dict.fromkeys(Path(entry).absolute() for entry in ("", *sys.path) if isinstance(entry, str))
    # The working folder counts wherever it is: with the system's Python the prefix may be all of `/usr`.
    return LocalModules([f for f in folders if f == Path.cwd() or not str(f).startswith(_INSTALLED)])


def _setting(shell: InteractiveShell) -> diagnose.Setting:
    return diagnose.Setting(Packages.installed(), _modules(), shell.user_ns, Machine.detect())


def _failure(shell: InteractiveShell, error: BaseException) -> Failure:
    modules = _modules()

    def is_own(frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        if frame.f_globals is shell.user_global_ns:
            return "__autograph_generated_file" not in file
        source = modules.find(str(frame.f_globals.get("__name__")))
        return source is not None and source.key == file

    return Failure.of(error, is_own)


def with_failed_line(shell: InteractiveShell, run: Run, error: BaseException) -> Run:
    """The run, with the line of the top-level statement that raised."""
    stack = _failure(shell, error).stacks[0]
    sites = [site for site in (Site(run.source, node) for node in run.source.statements) if site.line >= run.first_line]
    line = run.first_line
    # Under `%%time` the first frame is that of the magic's call; on IPython 7 it is missing.
    frames = [stop for stop in stack if stop.function == "<module>"]
    timed_line = not run.source.masked.body_after and bool(frames) and frames[0].file.startswith("<timed")
    if timed_line:
        line = next(
            (
                site.line
                for site in sites
                if any(frames[0].is_timed_line(run.source, n) for n in range(site.line, site.end_line + 1))
            ),
            line,
        )
    elif frames:
        timed_cell = [stop for stop in frames if stop.file.startswith("<timed") and run.source.masked.body_after]
        stopped = (timed_cell or frames)[0].line
        reached = [site for site in sites if run.source.compiled_line(site.line, run.first_line) <= stopped]
        line = reached[-1].line if reached else line
    return replace(run, failed_line=line, interrupted=not isinstance(error, Exception))


def explain(shell: InteractiveShell, notebook: Notebook, error: BaseException) -> Finding | None:
    return diagnose.after_failure(notebook, _failure(shell, error), _setting(shell))


def foresee(shell: InteractiveShell, notebook: Notebook, run: Run) -> Finding | None:
    return diagnose.before_running(notebook, run, _setting(shell))


def replan(finding: Finding, notebook: Notebook, focus: Run) -> Finding:
    return diagnose.replanned(finding, notebook, focus, _modules())
