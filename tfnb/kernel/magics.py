"""`%tfnb`, and the help and misuse of `%%tfguard`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from IPython.core.error import UsageError

from tfnb.kernel.session import Session
from tfnb.kernel.tpu_gate import TpuGate
from tfnb.runtime.report import Report


def of(session: Session, gate: TpuGate) -> list[tuple[Literal["line", "cell"], str, Callable[..., None]]]:
    def allow() -> None:
        if not session.allow():
            raise UsageError("No cell is blocked, so there is nothing to allow.")
        print("The blocked cell will be let through once. Run it again.")

    def status() -> None:
        print(Report.gather(gate.state, session.inquiry.tpu_fallback(session.history.notebook())).text())

    def tfnb(line: str) -> None:
        """`%tfnb status` describes the runtime. `%tfnb allow` lets the cell that was stopped last run once."""
        command = {"allow": allow, "status": status}.get(line.split("#")[0].strip())
        if command is None:
            raise UsageError(f"`%tfnb {line.strip()}` is not a command. The commands are `allow` and `status`.")
        command()

    def tfguard(line: str, cell: str) -> None:
        """Check the cell before it runs, and stop it if it is sure to fail. Takes no arguments."""
        # A well-formed marker never gets here: `guard.hide_marker` has removed it.
        raise UsageError(f"%%tfguard takes no arguments, but got `{line.strip()}`. The cell has not run.")

    return [("line", "tfnb", tfnb), ("cell", "tfguard", tfguard)]
