"""The cards that this kernel has shown, and how each is made again.

The analysis is imported at the first failure or guarded cell, so that loading tfnb stays quick.
"""

from __future__ import annotations

import secrets
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from tfnb.finding import Finding
from tfnb.kernel.history import History
from tfnb.notebook.cells import Cell, Run, anonymous_id
from tfnb.notebook.magics import split_lines
from tfnb.runtime.journal import Crash

if TYPE_CHECKING:
    from tfnb.kernel.inquiry import Inquiry

_MOST_CARDS = 50
_LIBRARIES = ("tensorflow", "keras", "tf_keras")

Json = dict[str, Any]


@dataclass
class _Card:
    finding: Finding
    focus: Run
    #: Finds the cause anew. It holds only while the history has the length `ran`; None for a dead kernel's.
    diagnose: Callable[[Run], Finding | None]
    ran: int | None


def _may_concern_tensorflow(run: Run, error: Exception) -> bool:
    """Spares other notebooks the analysis. A failed import may leave nothing in `sys.modules`."""
    imported = any(module.startswith(_LIBRARIES) for module in list(sys.modules))
    return imported or isinstance(error, ImportError) or any(library in run.text for library in _LIBRARIES)


class Session:
    def __init__(self, shell: InteractiveShell, history: History) -> None:
        #: Tells this kernel's cards from those that a notebook has stored.
        self.token = secrets.token_hex(16)
        self.busy = False
        self.history = history
        self._shell = shell
        self._cards: dict[str, _Card] = {}
        self._allowed: _Card | None = None
        self._warned: set[tuple[str, str, str]] = set()
        # With subshells, a page's messages arrive on another thread.
        self._lock = threading.RLock()

    @cached_property
    def inquiry(self) -> Inquiry:
        from tfnb.kernel.inquiry import Inquiry

        return Inquiry(self._shell)

    def run_of(self, cell_id: str | None, text: str, count: int | None) -> Run:
        """A host resumes a cell by sending the end of its text."""
        with self._lock:
            for card in reversed(self._cards.values()):
                for patch in card.finding.patches:
                    if (resume := patch.plan.resume) and resume.cell == cell_id:
                        whole = next((edit.after for edit in patch.edits if edit.cell == cell_id), card.focus.text)
                        if "".join(split_lines(whole)[resume.line - 1 :]) == text:
                            return Run(resume.cell, whole, count, resume.line)
        return Run(cell_id or anonymous_id(text), text, count)

    def record(self, run: Run, error: BaseException | None) -> Run:
        with self._lock:
            self.history.runs.append(run if error is None else self.inquiry.with_failed_line(run, error))
            return self.history.runs[-1]

    def explain(self, run: Run, error: BaseException) -> Json | None:
        """The card of the run that was recorded last."""
        if not isinstance(error, Exception) or not _may_concern_tensorflow(run, error):
            return None
        identity = id(error)

        def again(focus: Run) -> Finding | None:
            # The frames are borrowed from `sys.last_value`: tfnb itself keeps no traceback alive.
            last = getattr(sys, "last_value", None)
            is_same = isinstance(last, Exception) and id(last) == identity
            return self.inquiry.explain(self.history.notebook(focus), last) if last and is_same else None

        with self._lock:
            return self._issue(self.inquiry.explain(self.history.notebook(run), error), run, again)

    def check(self, run: Run) -> Json | None:
        """The card of a guarded cell that is sure to fail."""

        def foresee(focus: Run) -> Finding | None:
            *runs, focus = (notebook := self.history.notebook(focus, pending=True)).history
            return self.inquiry.foresee(replace(notebook, history=tuple(runs), pending=focus), focus)

        with self._lock:
            return self._issue(foresee(run), run, foresee)

    def warn(self, run: Run, event: str | Exception) -> Json | None:
        """The card for what happened in a cell that did not fail of it; once for each text of the cell."""
        failure = self.inquiry.remark(event)

        def find(focus: Run) -> Finding | None:
            pending = self.history.runs[-1:] != [focus]
            return self.inquiry.warn(self.history.notebook(focus, pending), failure)

        with self._lock:
            finding = find(run)
            if finding is None or (key := (finding.title, run.cell, run.text)) in self._warned:
                return None
            self._warned.add(key)
            return self._issue(finding, run, find)

    def explain_crash(self, crash: Crash) -> Json | None:
        runs, failure = self.inquiry.crash(crash)

        def find(_focus: Run) -> Finding | None:
            return self.inquiry.explain_crash(self.history.notebook_of_dead_kernel(runs), failure)

        with self._lock:
            return self._issue(find(runs[-1]), runs[-1], find, lasting=True)

    def allow(self, card_id: str | None = None) -> bool:
        with self._lock:
            chosen = (card for key, card in reversed(self._cards.items()) if card_id in (None, key))
            self._allowed = next((card for card in chosen if card.finding.status == "blocked"), None)
            return self._allowed is not None

    def take_allowance(self, run: Run) -> str | None:
        """The rule against which the person chose to run this cell."""
        with self._lock:
            card = self._allowed
            if card is None or card.focus.cell != run.cell:
                return None
            self._allowed = None
            return card.finding.rule

    def take_cells(self, cells: list[Cell]) -> None:
        with self._lock:
            ids = self.history.take_cells(cells)
            for card in self._cards.values() if ids else ():
                card.focus = replace(card.focus, cell=ids.get(card.focus.cell, card.focus.cell))

    def refreshed(self, card_id: str) -> Json | None:
        """The card's output, made again for the cells and the state of this moment."""
        from tfnb.card import bundle

        with self._lock:
            card = self._cards.get(card_id)
            if card is None:
                return None
            if card.ran is None:
                card.finding = card.diagnose(card.focus) or card.finding
            else:
                finding = card.diagnose(card.focus) if not self.busy and card.ran == len(self.history.runs) else None
                card.finding = finding or self.inquiry.replan(
                    card.finding, self.history.notebook(card.focus), card.focus
                )
            return bundle(self._json(card_id))

    def _issue(
        self, finding: Finding | None, focus: Run, diagnose: Callable[[Run], Finding | None], lasting: bool = False
    ) -> Json | None:
        if finding is None:
            return None
        card_id = secrets.token_hex(8)
        self._cards[card_id] = _Card(finding, focus, diagnose, None if lasting else len(self.history.runs))
        if len(self._cards) > _MOST_CARDS:
            del self._cards[next(iter(self._cards))]
        return self._json(card_id)

    def _json(self, card_id: str) -> Json:
        from tfnb.card.contract import as_json

        card = self._cards[card_id]
        return as_json(card.finding, card_id, self.token, card.focus.cell)
