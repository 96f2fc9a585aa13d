"""The card with Colab's buttons. They are plain HTML: widget state would keep GitHub from showing the notebook."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

from tfnb.card import html
from tfnb.card.contract import diff_rows

_BUTTON = (
    "font:inherit;color:inherit;background:#8882;border:1px solid #8886;border-radius:4px;padding:3px 10px;"
    "margin:6px 6px 2px 0;cursor:pointer"
)
_DIVIDED = "margin-top:8px;padding-top:8px;border-top:1px solid #8886"
_PRIMARY = ";background:#1a73e8;border-color:#1a73e8;color:#fff"
_ONE_PASTE = "Colab lets no extension edit a cell: the button repairs the runtime, and the text needs a paste."


def card_html(card: dict[str, Any], obstacles: Sequence[str], waiting: Sequence[dict[str, Any]]) -> str:
    """`obstacles` says for each patch why no button can run it; `waiting` are the patches not yet in the text."""

    def buttons(patch: dict[str, Any]) -> str:
        index = next((index for index, own in enumerate(card["patches"]) if own is patch), None)
        if index is None or obstacles[index]:
            return (html.line(obstacles[index]) if index is not None else "") + _row(*_copies(patch["edits"]))
        run = _button("Run the fix", [card["token"], "apply", card["id"], index], primary=index == 0)
        note = html.note(_ONE_PASTE) if index == 0 and patch["edits"] else ""
        return _row(run, *_copies(patch["edits"])) + note

    foot = [_row(_button("Run anyway", [card["token"], "allow", card["id"]]))] * (card["status"] == "blocked")
    for patch in waiting:
        foot.append(f'<div style="{_DIVIDED}">{html.prose(_not_yet(patch))}</div>')
        foot.append(_row(*_copies(patch["edits"]), *_ledger_buttons(patch, card["token"])))
    commands = _row(*(_copy("Copy command", command) for command in card["commands"]))
    return html.as_html(card, buttons, commands, "".join(foot)) + _script()


def receipt_bundle(patch: dict[str, Any], lead: str, token: str) -> dict[str, str]:
    """Stands under a fix that has run, and above a run of the old text."""
    edits = [{**edit, "diff": diff_rows(edit["before"], edit["after"])} for edit in patch["edits"]]
    state = f"{_not_yet(patch)} Paste the fixed text over the old one."
    buttons = _row(*_copies(edits), *_ledger_buttons(patch, token))
    body = f"<div><b>{html.prose(lead)}</b></div>{html.line(state)}{html.diffs(edits)}{buttons}{html.texts(edits)}"
    fixed = (f"\n\n# {edit['label']}\n{edit['after']}" for edit in edits)
    return {"text/html": html.frame(body) + _script(), "text/plain": f"{lead}\n{state}{''.join(fixed)}"}


def _not_yet(patch: dict[str, Any]) -> str:
    return f"Accepted, and not yet in the notebook's text: “{patch['title']}”."


def _ledger_buttons(patch: dict[str, Any], token: str) -> list[str]:
    actions = {"Check the text": "check", "Drop the patch": "drop"}
    return [_button(label, [token, action, patch["number"]]) for label, action in actions.items()]


def _copies(edits: Sequence[dict[str, Any]]) -> list[str]:
    return [_copy(f"Copy fixed {edit['label']}".replace("`", ""), edit["after"]) for edit in edits]


def _copy(label: str, text: str) -> str:
    return _element(label, "copy", text, _BUTTON)


def _button(label: str, arguments: list[object], primary: bool = False) -> str:
    return _element(label, "call", arguments, _BUTTON + _PRIMARY * primary)


def _element(label: str, role: str, value: object, style: str) -> str:
    # Hidden until the script has run, so that a page without scripts shows no dead button.
    data = f'data-tfnb-{role}="{escape(json.dumps(value))}"'
    return f'<button type="button" {data} style="{style};display:none">{escape(label)}</button>'


def _row(*buttons: str) -> str:
    return f'<div>{"".join(buttons)}<div role="status"></div></div>' if buttons else ""


@cache
def _script() -> str:
    return f"<script>{Path(__file__).with_name('colab_buttons.js').read_text(encoding='utf-8')}</script>"
