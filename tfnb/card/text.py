"""The card for a terminal, a log or an export."""

from __future__ import annotations

from typing import Any

ALLOW_HINT = "tfnb stopped the cell. To run it anyway, run `%tfnb allow` and then the cell."
MANUAL_HINT = "tfnb cannot rewrite this code: make the change by hand. After a change to a file, restart the kernel."


def sentences(card: dict[str, Any]) -> list[str]:
    return [*card["details"], *([card["cause"]["sentence"]] if card["cause"] else [])]


def as_text(card: dict[str, Any]) -> str:
    lines = [f"{card['title']}  [{card['rule']}]", *sentences(card)]
    lines += [f"    {line}" for command in card["commands"] for line in command.splitlines()]
    for patch in (*card["patches"], *card["manual"]):
        lines += ["", patch["title"]]
        for edit in patch["edits"]:
            lines += [f"{edit['label']}:"] * (len(patch["edits"]) > 1)
            lines += [f"{row['sign']} {row['text']}" for row in edit["diff"]]
        lines += filter(None, [patch["effect"], patch.get("plan", MANUAL_HINT), *patch.get("warnings", ())])
    if card["status"] == "blocked":
        lines += ["", ALLOW_HINT]
    return "\n".join(lines)
