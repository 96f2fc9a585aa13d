"""A notebook's cells, and the record of what ran."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tfnb.finding import Edit
from tfnb.notebook.source import Source, source_of

_LABEL_WIDTH = 32


@dataclass(frozen=True)
class Cell:
    id: str
    text: str

    @property
    def source(self) -> Source:
        return source_of(self.id, self.text)


@dataclass(frozen=True)
class Run:
    """One execution. `text` is the whole cell, also when it was resumed at `first_line`."""

    cell: str
    text: str
    count: int | None = None
    first_line: int = 1
    #: Where the top-level statement that raised begins; None if the cell ran to its end.
    failed_line: int | None = None

    @property
    def source(self) -> Source:
        return source_of(self.cell, self.text)


@dataclass(frozen=True)
class Notebook:
    """`cells` in notebook order; `history` in the order of execution, and possibly of cells that are gone."""

    cells: tuple[Cell, ...]
    history: tuple[Run, ...] = ()

    @classmethod
    def of(cls, texts: Iterable[str]) -> Notebook:
        return cls(tuple(Cell(f"cell-{number}", text) for number, text in enumerate(texts, 1)))

    @cached_property
    def by_id(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.cells}

    @cached_property
    def last_runs(self) -> dict[str, Run]:
        return {run.cell: run for run in self.history}

    def is_current(self, source: Source) -> bool:
        """Whether this is a text that the person still has."""
        cell = self.by_id.get(source.key)
        return source.is_file or (cell is not None and cell.text == source.text)

    def label(self, cell_id: str) -> str:
        """How a person knows the cell: by its execution count, or else by its first line."""
        run, cell = self.last_runs.get(cell_id), self.by_id.get(cell_id)
        if run and run.count:
            return f"[{run.count}]"
        source = cell.source if cell else run.source if run else source_of(cell_id, "")
        first = source.line_text(source.statements[0].lineno if source.statements else 1).strip().replace("`", "'")
        return f"`{first[:_LABEL_WIDTH]}{'…' * (len(first) > _LABEL_WIDTH)}`"

    def patched(self, edits: Sequence[Edit]) -> Notebook:
        after = {edit.cell: edit.after for edit in edits}
        return replace(self, cells=tuple(Cell(cell.id, after.get(cell.id, cell.text)) for cell in self.cells))


def assemble(known: Sequence[Cell], history: Sequence[Run], newer_from: int = 0) -> Notebook:
    """Joins the cells that a page or a file gave with what ran.

    Runs are matched by id, then by exact text. Runs from index `newer_from` on are newer than
    `known`, so their text wins. With nothing known, the notebook is what ran, in order of first run.
    """
    if not known:
        # Where the host sends ids, it could not find a cell that has none.
        named = [run for run in history if not is_anonymous(run.cell)]
        texts = {run.cell: run.text for run in named or history}
        return Notebook(tuple(Cell(*item) for item in texts.items()), tuple(history))
    cells = list(known)
    position = {cell.id: index for index, cell in enumerate(cells)}
    taken = {position[run.cell] for run in history if run.cell in position}
    by_text: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        if index not in taken:
            by_text.setdefault(cell.text.strip("\n"), []).append(index)
    renamed: dict[str, str] = {}
    for run in history:
        if run.cell in position or not (free := by_text.get(run.text.strip("\n"))):
            continue
        index = position[run.cell] = free.pop(0)
        if is_anonymous(run.cell):
            renamed[run.cell] = cells[index].id
        else:
            cells[index] = Cell(run.cell, cells[index].text)
    for run in history[newer_from:]:
        if run.cell in position and not is_anonymous(run.cell):
            cells[position[run.cell]] = Cell(run.cell, run.text)
    runs = [replace(run, cell=renamed[run.cell]) if run.cell in renamed else run for run in history]
    return Notebook(tuple(cells), tuple(runs))


def anonymous_id(text: str) -> str:
    """An id for a run that came without one; equal texts count as one cell."""
    return f"?{hash(text) & 0xFFFFFFFFFFFF:x}"


def is_anonymous(cell_id: str) -> bool:
    return cell_id.startswith("?")
