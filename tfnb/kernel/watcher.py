"""The hooks around each cell. A fault in here costs the card, never the cell."""

from __future__ import annotations

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from tfnb.kernel.guard import is_guarded
from tfnb.kernel.session import Session

log = logging.getLogger("tfnb")


@dataclass
class _Running:
    info: ExecutionInfo
    cell_id: str | None
    #: `sys.last_value` at the start: `%%time` on IPython 7 leaves no other trace of an exception.
    last_error: object
    unchecked: bool
    card: dict[str, Any] | None = None
    nested_error: BaseException | None = None


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("tfnb failed")


class Watcher:
    def __init__(self, shell: InteractiveShell, session: Session) -> None:
        self._shell, self._session = shell, session
        self._running: _Running | None = None

    def before_cell(self, info: ExecutionInfo) -> None:
        # `%%capture` and `%rerun` run a cell inside the cell; they store no history for it.
        if self._running is not None and not info.store_history:
            return
        with _harmless():
            guarded = is_guarded(info.raw_cell or "")
            self._running = _Running(info, self._cell_id(info), getattr(sys, "last_value", None), guarded)
            self._session.busy = True

    def should_stop(self) -> str | None:
        """Why the running cell must not start."""
        running = self._running
        if running is None or not running.unchecked:
            return None
        running.unchecked = False
        with _harmless():
            running.card = self._session.check(running.cell_id, running.info.raw_cell or "")
        return f"tfnb stopped this cell before it ran: {running.card['title']}" if running.card else None

    def after_cell(self, result: ExecutionResult | None) -> None:
        running = self._running
        # Also called without `before_cell`: for a blank cell, and for the cell that loads tfnb.
        if result is None:
            return
        if running is None:
            with _harmless():
                self._session.adopt(self._cell_id(result.info), result)
            return
        if result.info is not running.info:
            running.nested_error = result.error_in_exec or running.nested_error
            return
        self._running = None
        with _harmless():
            try:
                self._finish(running, result)
            finally:
                self._session.busy = False

    def _finish(self, running: _Running, result: ExecutionResult) -> None:
        card = running.card
        if card is None and result.error_before_exec is None:
            error = result.error_in_exec or running.nested_error or _swallowed(running.last_error)
            card = self._session.record(running.cell_id, running.info.raw_cell or "", result.execution_count, error)
            if card is not None:
                # Where a magic swallowed the exception, this makes Run All stop at the card.
                result.error_in_exec = error
        if card is not None:
            from tfnb.card import bundle

            self._shell.display_pub.publish(bundle(card))

    def _cell_id(self, info: ExecutionInfo | None) -> str | None:
        if cell_id := getattr(info, "cell_id", None):
            return str(cell_id)
        parent = getattr(self._shell, "parent_header", None) or {}
        metadata = parent.get("metadata", {})
        return metadata.get("cellId") or metadata.get("colab", {}).get("cell_id") or None


def _swallowed(before: object) -> BaseException | None:
    error = getattr(sys, "last_value", None)
    if error is before or not isinstance(error, BaseException):
        return None
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    return error if any(name.startswith("<timed") for name in files) else None
