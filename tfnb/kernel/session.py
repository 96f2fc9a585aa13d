"""What this kernel has run, and the cards that it has shown.

The analysis is imported at the first failure or guarded cell, so that loading tfnb stays quick.
"""

from __future__ import annotations

import secrets
import sys
import threading
from dataclasses import dataclass, replace
from typing import Any

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from tfnb.finding import Finding
from tfnb.hosts.saved import SavedNotebook
from tfnb.notebook.cells import Cell, Notebook, Run, anonymous_id, assemble, successors
from tfnb.notebook.magics import split_lines

_MOST_CARDS = 50
_LIBRARIES = ("tensorflow", "keras", "tf_keras")


@dataclass
class _Card:
    finding: Finding
    focus: Run
    #: The length of the history, and the identity of the exception, when it was made.
    ran: int
    error_id: int | None


def _may_concern_tensorflow(run: Run, error: Exception) -> bool:
    """Spares other notebooks the analysis. A failed import may leave nothing in `sys.modules`."""
    imported = any(module.startswith(_LIBRARIES) for module in list(sys.modules))
    return imported or isinstance(error, ImportError) or any(library in run.text for library in _LIBRARIES)


class Session:
    def __init__(self, shell: InteractiveShell) -> None:
        #: Tells this kernel's cards from those that a notebook has stored.
        self.token = secrets.token_hex(16)
        self.busy = False
        self._shell = shell
        self._saved = SavedNotebook(shell.user_ns)
        self._page: list[Cell] = []
        self._page_seen = 0
        self._cards: dict[str, _Card] = {}
        self._allowed: Run | None = None
        # With subshells, a page's messages arrive on another thread.
        self._lock = threading.RLock()
        earlier = enumerate(shell.history_manager.input_hist_raw if shell.history_manager else ())
        self._history = [Run(anonymous_id(text), text, count) for count, text in earlier if text.strip()]
        self._adopted = False

    def adopt(self, cell_id: str | None, result: ExecutionResult) -> None:
        """Gives its id to the cell that loaded tfnb, which so far is known from IPython's history only."""
        text = (result.info and result.info.raw_cell) or ""
        if not self._adopted and cell_id and self._history and self._history[-1].text.strip() == text.strip():
            self._history[-1] = replace(self._history[-1], cell=cell_id, text=text)
        self._adopted = True

    def record(self, cell_id: str | None, text: str, count: int | None, error: BaseException | None) -> dict | None:
        """Notes a run, and returns its card if it failed for a known cause."""
        with self._lock:
            run = replace(self._run_of(cell_id, text), count=count)
            if error is None:
                self._history.append(run)
                return None
            from tfnb.kernel import inquiry

            self._history.append(inquiry.with_failed_line(self._shell, run, error))
            if not isinstance(error, Exception) or not _may_concern_tensorflow(run, error):
                return None
            notebook = self._notebook(self._history[-1])
            finding = inquiry.explain(self._shell, notebook, error)
            return self._issue(_Card(finding, self._history[-1], len(self._history), id(error))) if finding else None

    def check(self, cell_id: str | None, text: str) -> dict | None:
        """The card of a guarded cell that is sure to fail."""
        with self._lock:
            inputs = self._shell.history_manager.input_hist_raw if self._shell.history_manager else [""]
            run = replace(self._run_of(cell_id, text), count=len(inputs) - 1)
            if self._allowed is not None and self._allowed.cell == run.cell:
                self._allowed = None
                return None
            finding = self._foresee(run)
            return self._issue(_Card(finding, run, len(self._history), None)) if finding else None

    def allow(self, card_id: str | None = None) -> bool:
        with self._lock:
            blocked = [card for key, card in self._cards.items() if card.error_id is None and card_id in (None, key)]
            self._allowed = blocked[-1].focus if blocked else None
            return bool(blocked)

    def take_cells(self, cells: list[Cell]) -> None:
        with self._lock:
            self._page, self._page_seen = cells, len(self._history)
            # For a notebook older than nbformat 4.5, JupyterLab invents new ids at each reload.
            if ids := successors(cells, self._history):
                self._history = [replace(run, cell=ids.get(run.cell, run.cell)) for run in self._history]
                for card in self._cards.values():
                    card.focus = replace(card.focus, cell=ids.get(card.focus.cell, card.focus.cell))

    def refreshed(self, card_id: str) -> dict[str, Any] | None:
        """The card's output, made again for the cells and the state of this moment."""
        from tfnb.card import bundle
        from tfnb.kernel import inquiry

        with self._lock:
            card = self._cards.get(card_id)
            if card is None:
                return None
            notebook, focus = self._notebook(card.focus), card.focus
            # The frames are borrowed from `sys.last_value`: tfnb itself keeps no traceback alive.
            error, finding = getattr(sys, "last_value", None), None
            if not self.busy and card.ran == len(self._history):
                if card.error_id is None:
                    finding = self._foresee(focus)
                elif isinstance(error, Exception) and id(error) == card.error_id:
                    finding = inquiry.explain(self._shell, notebook, error)
            card.finding = finding or inquiry.replan(card.finding, notebook, focus)
            return bundle(self._json(card_id))

    def _foresee(self, run: Run) -> Finding | None:
        from tfnb.kernel import inquiry

        *history, focus = (notebook := self._notebook(run, pending=True)).history
        return inquiry.foresee(self._shell, replace(notebook, history=tuple(history), pending=focus), focus)

    def _run_of(self, cell_id: str | None, text: str) -> Run:
        """A host resumes a cell by sending the end of its text."""
        for card in reversed(self._cards.values()):
            for patch in card.finding.patches:
                if (resume := patch.plan.resume) and resume.cell == cell_id:
                    whole = next((edit.after for edit in patch.edits if edit.cell == cell_id), card.focus.text)
                    if "".join(split_lines(whole)[resume.line - 1 :]) == text:
                        return Run(resume.cell, whole, first_line=resume.line)
        return Run(cell_id or anonymous_id(text), text)

    def _notebook(self, focus: Run, pending: bool = False) -> Notebook:
        history = [*self._history, focus] if pending else self._history
        known, newer_from = (self._page, self._page_seen) if self._page else (self._saved.cells(), 0)
        notebook = assemble(known, history, newer_from)
        # A new cell that was never saved.
        own = next((run for run, old in zip(notebook.history, history, strict=True) if old == focus), focus)
        if own.cell not in notebook.by_id and not self._page:
            return replace(notebook, cells=(*notebook.cells, Cell(own.cell, own.text)))
        return notebook

    def _issue(self, card: _Card) -> dict[str, Any]:
        card_id = secrets.token_hex(8)
        self._cards[card_id] = card
        if len(self._cards) > _MOST_CARDS:
            del self._cards[next(iter(self._cards))]
        return self._json(card_id)

    def _json(self, card_id: str) -> dict[str, Any]:
        from tfnb.card.contract import as_json

        card = self._cards[card_id]
        return as_json(card.finding, card_id, self.token, card.focus.cell)
