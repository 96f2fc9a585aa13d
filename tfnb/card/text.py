"""The card for a terminal, a log or an export."""

from __future__ import annotations

from typing import Any

_ALLOW_HINT = "tfnb stopped the cell. To run it anyway, run `%tfnb allow` and then the cell."
MANUAL_HINT = "tfnb cannot rewrite this code: make the change by hand. After a change to a file, restart the kernel."


def sentences(card: dict[str, Any]) -> list[str]:
    return [*card["details"], *([card["cause"]["sentence"]] if card["cause"] else [])]


def numbered(card: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Each patch with its title, and with its number for `%tfnb apply` if there is a choice."""
    patches = card["patches"]
    titles = [f"{f'{n}. ' * (len(patches) > 1)}{patch['title']}" for n, patch in enumerate(patches, 1)]
    return [*zip(titles, patches, strict=True), *((patch["title"], patch) for patch in card["manual"])]


def hints(card: dict[str, Any]) -> list[str]:
    count = len(card["patches"])
    accept = "`%tfnb apply NUMBER` accepts a patch." if count > 1 else "`%tfnb apply` accepts the patch."
    return [accept] * bool(count) + [_ALLOW_HINT] * (card["status"] == "blocked")


def as_text(card: dict[str, Any]) -> str:
    lines = [f"{card['title']}  [{card['rule']}]", *sentences(card)]
    lines += [f"    {line}" for line in card["figure"]]
    lines += [f"    {line}" for command in card["commands"] for line in command.splitlines()]
    for title, patch in numbered(card):
        lines += ["", title]
        for edit in patch["edits"]:
            lines += [f"{edit['label']}:"] * (len(patch["edits"]) > 1)
            lines += [f"{row['sign']} {row['text']}" for row in edit["diff"]]
        lines += filter(None, [patch["effect"], patch.get("plan", MANUAL_HINT), *patch.get("warnings", ())])
    if keys := hints(card):
        lines += ["", *keys]
    return "\n".join(lines)
