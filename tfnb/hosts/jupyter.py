"""Any Jupyter page but Colab's: through tfnb's extension if it has connected, and else through ipywidgets."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from tfnb.hosts.desk import Desk, Host, Json, PatchChanged, Refusal
from tfnb.hosts.jupyterlab import LabChannel
from tfnb.hosts.swap import Swap, next_steps
from tfnb.notebook.cells import Run

if TYPE_CHECKING:
    from tfnb.hosts.widgets import ButtonRow

_MOST_ROWS = 20


class Jupyter(Host):
    def __init__(self, shell: Any, desk: Desk, wants_widgets: Callable[[], bool]) -> None:
        super().__init__(shell, desk)
        self._swap = Swap(shell, desk)
        self._channel = LabChannel(shell.kernel, desk)
        self._wants_widgets = wants_widgets
        self._rows: list[ButtonRow] = []

    def close(self) -> None:
        self._channel.close()
        for row in self._rows:
            row.close()

    def show(self, card: Json) -> None:
        super().show(card)
        if self._wants_widgets() and not self._channel.is_open and (actions := self._actions(card)):
            with contextlib.suppress(ImportError):
                from tfnb.hosts.widgets import ButtonRow

                self._rows.append(ButtonRow(actions))
                self.shell.display_pub.publish(self._rows[-1].bundle())
            if len(self._rows) > _MOST_ROWS:
                self._rows.pop(0).close()

    def transform(self, lines: list[str]) -> list[str]:
        return self._swap.transform(lines)

    def before_cell(self, run: Run) -> Run:
        return self._swap.before_cell(run)

    def after_cell(self, run: Run) -> None:
        self._swap.after_cell(run)

    def apply(self, card_id: str, index: int) -> str:
        if not self._channel.is_open:
            return self._accept(card_id, index)
        self._channel.send({"type": "apply", "card": self.desk.card(card_id), "patch": index})
        return "The page is applying the patch."

    def undo(self, number: int | None) -> str:
        patch = self.desk.accepted.find(number)
        if patch is None and number is None and self._channel.is_open:
            self._channel.send({"type": "undo"})
            return "The page is taking its last patch back."
        if patch is None:
            raise Refusal("There is no such patch to undo.")
        back = self.desk.accepted.drop(patch)
        return f"Undone. {next_steps(back)}" if back else "Dropped. No cell had been changed."

    def _accept(self, card_id: str, index: int) -> str:
        patch, notebook = self.consented(card_id, index)
        accepted = self.desk.accepted.add(card_id, patch)
        if not patch["restart"]:
            labels = {change.cell: change.label for change in accepted.changes}
            accepted.to_run = {cell: labels.get(cell, f"cell {notebook.label(cell)}") for cell in patch["rerun"]}
        return f"Accepted. {next_steps(accepted)}"

    def _actions(self, card: Json) -> dict[str, Callable[[], str]]:
        count = len(card["patches"])
        actions: dict[str, Callable[[], str]] = {
            f"Accept {f'patch {index + 1}' if count > 1 else 'the patch'}": partial(self._clicked, card, index)
            for index in range(count)
        }
        if count:
            actions["Undo"] = partial(self._undo_card, card["id"])
        if card["status"] == "blocked":
            actions["Run anyway"] = partial(self._allow, card["id"])
        return actions

    def _clicked(self, card: Json, index: int) -> str:
        try:
            return self._accept(card["id"], index)
        except PatchChanged:
            # A callback cannot redraw the card, and a second click must not accept what was never shown.
            self.desk.forget(card["id"])
            raise Refusal("Nothing was changed: the patch or its plan is different now. Run the cell again.") from None

    def _undo_card(self, card_id: str) -> str:
        patch = self.desk.accepted.of_card(card_id)
        return self.undo(patch.number) if patch else "No patch of this card has been accepted."

    def _allow(self, card_id: str) -> str:
        if not self.desk.allow(card_id):
            raise Refusal("The kernel no longer knows this card. Run the cell again.")
        return "The cell will be let through once. Run it again."
