"""IPython in a terminal. There are no cells to rewrite, so a patch runs the mended inputs."""

from __future__ import annotations

from tfnb.hosts.desk import Host, Refusal
from tfnb.hosts.in_kernel import jobs_of, run_jobs


class Terminal(Host):
    def apply(self, card_id: str, index: int) -> str:
        patch, notebook = self.consented(card_id, index)
        jobs = jobs_of(patch, notebook)
        if patch["restart"]:
            code = "\n\n".join(job.code for job in jobs)
            return f"This patch needs a new process. Leave IPython, start it again, and run:\n\n{code}"
        for change in self.desk.accepted.add(card_id, patch).changes:
            change.in_kernel = change.in_text = True
        failed = run_jobs(self.shell, jobs)
        return f"Applied, but the run stopped in {failed.heading}." if failed else "Applied and run."

    def undo(self, number: int | None) -> str:
        patch = self.desk.accepted.find(number)
        if patch is None:
            raise Refusal("There is no such patch to undo.")
        self.desk.accepted.patches.remove(patch)
        if patch.changes:
            self.shell.set_next_input("\n".join(change.before for change in patch.changes))
        return "IPython keeps what has run." + " The old code is at the prompt." * bool(patch.changes)
