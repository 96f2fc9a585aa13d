"""What this kernel has run, joined with the cells that the host has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tfnb.hosts.accepted import Ledger
from tfnb.hosts.saved import SavedNotebook
from tfnb.notebook.cells import Cell, Notebook, Run, anonymous_id, assemble, is_anonymous, successors
from tfnb.runtime.tensorflow_state import is_tpu_initialized


class History:
    def __init__(self, saved: SavedNotebook, inputs: Sequence[str]) -> None:
        """`inputs` are IPython's own record of what ran before tfnb was loaded, which has no cell ids."""
        self.runs = [Run(anonymous_id(text), text, count) for count, text in enumerate(inputs) if text.strip()]
        self.accepted = Ledger()
        #: The live text, on a host that can be asked for it.
        self.ask_host: Callable[[], list[Cell] | None] = lambda: None
        self._saved = saved
        self._page: list[Cell] = []
        self._page_seen = 0
        self._counts: dict[str, int | None] = {}

    def add(self, run: Run) -> Run:
        """A run that tfnb started has no count, and the page still shows the one before."""
        self._counts[run.cell] = count = run.count or self._counts.get(run.cell)
        self.runs.append(replace(run, count=count))
        return self.runs[-1]

    def take_cells(self, cells: list[Cell]) -> dict[str, str]:
        """Returns the ids that changed. Before nbformat 4.5 cells have none, and JupyterLab keeps inventing them."""
        self._page, self._page_seen = cells, len(self.runs)
        if ids := successors(cells, self.runs):
            self.runs = [replace(run, cell=ids.get(run.cell, run.cell)) for run in self.runs]
        return ids

    def is_deleted(self, cell_id: str) -> bool:
        is_new = any(run.cell == cell_id for run in self.runs[self._page_seen :]) if self._page else True
        return not is_new and all(cell.id != cell_id for cell in self._page)

    def notebook(self, focus: Run | None = None, pending: bool = False) -> Notebook:
        """A `pending` focus has not been recorded, and comes last in the history."""
        runs = [*self.runs, focus] if pending and focus else self.runs
        return replace(self._assemble(runs, focus), tpu_initialized=is_tpu_initialized())

    def notebook_of_dead_kernel(self, runs: Sequence[Run]) -> Notebook:
        ids = successors(self._page, runs)
        runs = [replace(run, cell=ids.get(run.cell, run.cell)) for run in runs]
        return replace(self._assemble(runs, runs[-1], all_older=True), kernel_died=True)

    def as_known(self, run: Run) -> Run:
        """Under the id that the notebook has for it, if the host sent none."""
        if not is_anonymous(run.cell):
            return run
        return replace(run, cell=successors(self._known()[0], [*self.runs, run]).get(run.cell, run.cell))

    def _known(self) -> tuple[list[Cell], int | None]:
        """The cells, and how many runs there were when the page gave them; None for those of the file."""
        if self._page:
            return self._page, self._page_seen
        live = self.ask_host()
        return self.accepted.as_the_kernel_has_them(live or self._saved.cells()), len(self.runs) if live else None

    def _assemble(self, runs: Sequence[Run], focus: Run | None, all_older: bool = False) -> Notebook:
        known, seen = self._known()
        notebook = assemble(known, runs, 0 if seen is None else len(runs) if all_older else seen)
        own = next((run for run, old in zip(notebook.history, runs, strict=True) if old == focus), focus)
        if own and own.cell not in notebook.by_id and seen is None:
            # A new cell that was never saved.
            return replace(notebook, cells=(*notebook.cells, Cell(own.cell, own.text)))
        return notebook
