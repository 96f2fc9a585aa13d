"""`%tfnb`, and the help and misuse of `%%tfguard`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from IPython.core.error import UsageError

from tfnb.kernel.session import Session


def of(session: Session) -> list[tuple[Literal["line", "cell"], str, Callable[..., None]]]:
    def tfnb(line: str) -> None:
        """`%tfnb allow` lets the cell that `%%tfguard` stopped last run once."""
        if line.split("#")[0].split() != ["allow"]:
            raise UsageError(f"`%tfnb {line.strip()}` is not a command. The one command is `%tfnb allow`.")
        if not session.allow():
            raise UsageError("No cell is blocked, so there is nothing to allow.")
        print("The blocked cell will be let through once. Run it again.")

    def tfguard(line: str, cell: str) -> None:
        """Check the cell before it runs, and stop it if it is sure to fail. Takes no arguments."""
        # A well-formed marker never gets here: `guard.hide_marker` has removed it.
        raise UsageError(f"%%tfguard takes no arguments, but got `{line.strip()}`. The cell has not run.")

    return [("line", "tfnb", tfnb), ("cell", "tfguard", tfguard)]
