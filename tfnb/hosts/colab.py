"""Google Colab. A click repairs the runtime; no supported way rewrites another cell, so the text needs a paste."""

from __future__ import annotations

from typing import Any

from tfnb.hosts.accepted import Accepted, Change
from tfnb.hosts.colab_page import ColabPage, register_callback
from tfnb.hosts.desk import Desk, Host, Json, PatchChanged, Refusal
from tfnb.hosts.in_kernel import Job, awaits, jobs_of, run_jobs
from tfnb.hosts.request import ask_to_rewrite, is_requested_text
from tfnb.notebook.cells import Cell, Notebook, Run, is_anonymous

CALLBACK = "tfnb.click"
_RESTART = (
    "This patch needs a restart, which a button cannot do in Colab. Paste the fixed text over the old one, then "
    "choose Runtime > Restart session and run all."
)
_RESTART_ONLY = "Choose Runtime > Restart session and run all."
_AWAIT = "A cell of this patch uses `await`, which a button cannot run. Paste the fixed text, then run the cells."
_INERT = "This card is from an earlier runtime, or tfnb has been reloaded, so only Copy works. Run the cell again."


class Colab(Host):
    def __init__(self, shell: Any, desk: Desk) -> None:
        super().__init__(shell, desk)
        self._page = ColabPage(shell)
        self._cards_shown = 0
        register_callback(CALLBACK, self._clicked)

    def close(self) -> None:
        register_callback(CALLBACK, lambda *_: _reply(_INERT))

    def read_cells(self) -> list[Cell] | None:
        cells = self._page.cells()
        texts = {cell.id: cell.text for cell in cells or ()}
        for patch in self.desk.accepted.waiting:
            for change in patch.waiting:
                shown = [texts[change.cell]] if change.cell in texts else texts.values()
                if any(text.strip() in self._fixed_texts(change) for text in shown):
                    change.in_text, change.in_kernel = True, False
        return cells

    def show(self, card: Json) -> None:
        from tfnb.card import bundle
        from tfnb.card.colab import card_html

        self._cards_shown += 1
        notebook = self.desk.notebook(card["id"])
        obstacles = [self._obstacle(patch, notebook) for patch in card["patches"]]
        self.shell.display_pub.publish({**bundle(card), "text/html": card_html(card, obstacles, self._waiting())})

    def before_cell(self, run: Run) -> Run:
        """The old text runs as the cell shows it, under a reminder of the fix."""
        for patch in self.desk.accepted.waiting:
            change = next((change for change in patch.waiting if _is_old_text(change, run)), None)
            if change is None or not is_requested_text(self.shell, run.text):
                continue
            lead = "This run uses the old text, and so takes the fix out of the runtime."
            fixed = self.desk.accepted.latest_text(change)
            if not change.asked and not patch.must_precede(change):
                ask_to_rewrite(self.shell, run.text, fixed)
                change.asked = True
                lead += " tfnb has asked Colab to rewrite the cell. If it did, run it again; if not, paste the fix."
            change.in_kernel, change.after = False, fixed
            self._show_receipt(patch, lead)
            break
        return run

    def apply(self, card_id: str, index: int) -> str:
        patch, notebook = self.consented(card_id, index)
        if obstacle := self._obstacle(patch, notebook):
            raise Refusal(obstacle)
        accepted = self.desk.accepted.add(card_id, patch)
        for change in accepted.changes:
            change.in_kernel = True
        shown = self._cards_shown
        failed = run_jobs(self.shell, jobs_of(patch, notebook))
        outcome = f"The run stopped in {failed.heading}." if failed else "The fix has run in the runtime."
        # A following card lists the patch itself.
        if accepted.waiting and shown == self._cards_shown:
            self._show_receipt(accepted, outcome)
        return outcome

    def undo(self, number: int | None) -> str:
        self.read_cells()
        patch = self.desk.accepted.find(number)
        if patch is None:
            raise Refusal("There is no such patch to drop.")
        if back := self.desk.accepted.drop(patch):
            self._show_receipt(back, "The patch has reached the text, so the old text needs a paste.")
        return "Dropped. The runtime keeps what has run: run the old cells to go back."

    def _clicked(self, token: object = "", action: object = "", subject: object = "", index: object = 0) -> object:
        if token != self.desk.token:
            return _reply(_INERT)
        self._page.wake()
        try:
            if action == "apply" and isinstance(index, int):
                return _reply(self.apply(str(subject), index))
            if action == "allow":
                return _reply(self._run_anyway(str(subject)))
            patch = self.desk.accepted.find(subject) if isinstance(subject, int) else None
            if patch is None:
                raise Refusal("The kernel no longer knows this patch.")
            return _reply(self.undo(patch.number) if action == "drop" else self._check(patch))
        except Refusal as refusal:
            if isinstance(refusal, PatchChanged):
                self.show(refusal.card)
            return _reply(str(refusal))

    def _run_anyway(self, card_id: str) -> str:
        card, notebook = self.desk.card(card_id), self.desk.notebook()
        cell = card and notebook.by_id.get(card["cell"])
        if not cell or not self.desk.allow(card_id):
            raise Refusal("The kernel no longer knows this card, or its cell. Run the cell again.")
        job = Job(cell.id, f"cell {notebook.label(cell.id)}", cell.text)
        if awaits(self.shell, job):
            return "The cell will be let through once. Run it again."
        return "The cell failed." if run_jobs(self.shell, [job]) else "The cell has run."

    def _check(self, patch: Accepted) -> str:
        if self.read_cells() is None:
            return "Colab did not send the notebook's text, so tfnb cannot tell."
        old = [change.label for change in patch.waiting]
        return f"The fix is not yet in {' and '.join(old)}." if old else "Rewritten: the fix is in the notebook's text."

    def _obstacle(self, patch: Json, notebook: Notebook) -> str:
        """Why no button can run this patch."""
        if patch["restart"]:
            return _RESTART if patch["edits"] else _RESTART_ONLY
        return _AWAIT if any(awaits(self.shell, job) for job in jobs_of(patch, notebook)) else ""

    def _fixed_texts(self, change: Change) -> set[str]:
        return {change.after.strip(), self.desk.accepted.latest_text(change).strip()}

    def _waiting(self) -> list[Json]:
        return [self._describe(patch) for patch in self.desk.accepted.waiting]

    def _describe(self, patch: Accepted) -> Json:
        latest = self.desk.accepted.latest_text
        edits = [{"label": change.label, "before": change.before, "after": latest(change)} for change in patch.waiting]
        return {"number": patch.number, "title": patch.title, "edits": edits}

    def _show_receipt(self, patch: Accepted, lead: str) -> None:
        from tfnb.card.colab import receipt_bundle

        self.shell.display_pub.publish(receipt_bundle(self._describe(patch), lead, self.desk.token))


def _is_old_text(change: Change, run: Run) -> bool:
    return run.text.strip() == change.before.strip() and (run.cell == change.cell or is_anonymous(run.cell))


def _reply(message: str) -> object:
    from IPython.display import JSON

    return JSON({"message": message})
