"""What this kernel has run, joined with the cells that the host has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tfnb.hosts.saved import SavedNotebook
from tfnb.notebook.cells import Cell, Notebook, Run, anonymous_id, assemble, successors
from tfnb.runtime.tensorflow_state import is_tpu_initialized


class History:
    def __init__(self, saved: SavedNotebook, inputs: Sequence[str]) -> None:
        """`inputs` are IPython's own record of what ran before tfnb was loaded, which has no cell ids."""
        self.runs = [Run(anonymous_id(text), text, count) for count, text in enumerate(inputs) if text.strip()]
        self._saved = saved
        self._page: list[Cell] = []
        self._page_seen = 0

    def take_cells(self, cells: list[Cell]) -> dict[str, str]:
        """Returns the ids that changed. Before nbformat 4.5 cells have none, and JupyterLab keeps inventing them."""
        self._page, self._page_seen = cells, len(self.runs)
        if ids := successors(cells, self.runs):
            self.runs = [replace(run, cell=ids.get(run.cell, run.cell)) for run in self.runs]
        return ids

    def notebook(self, focus: Run | None = None, pending: bool = False) -> Notebook:
        """A `pending` focus has not been recorded, and comes last in the history."""
        runs = [*self.runs, focus] if pending and focus else self.runs
        return replace(self._assemble(runs, self._page_seen, focus), tpu_initialized=is_tpu_initialized())

    def notebook_of_dead_kernel(self, runs: Sequence[Run]) -> Notebook:
        ids = successors(self._page, runs)
        runs = [replace(run, cell=ids.get(run.cell, run.cell)) for run in runs]
        return replace(self._assemble(runs, len(runs), runs[-1]), kernel_died=True)

    def _assemble(self, runs: Sequence[Run], page_seen: int, focus: Run | None) -> Notebook:
        notebook = assemble(self._page, runs, page_seen) if self._page else assemble(self._saved.cells(), runs)
        own = next((run for run, old in zip(notebook.history, runs, strict=True) if old == focus), focus)
        if own and own.cell not in notebook.by_id and not self._page:
            # A new cell that was never saved.
            return replace(notebook, cells=(*notebook.cells, Cell(own.cell, own.text)))
        return notebook
