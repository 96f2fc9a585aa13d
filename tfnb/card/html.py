"""The card for a page without tfnb's extension. It has no script, and reads well in light and dark themes."""

from __future__ import annotations

import re
from html import escape
from typing import Any

from tfnb.card.text import ALLOW_HINT, MANUAL_HINT, sentences

_CARD = "border:1px solid #8886;border-left:4px solid #d9822b;border-radius:4px;padding:8px 12px;margin:6px 0"
_CODE = "margin:0;padding:0 6px;white-space:pre-wrap;font-family:monospace"
_COMMAND = f"{_CODE};margin-top:4px;background-color:#8882;user-select:all"
_TINTS = {"-": "rgba(248,81,73,0.18)", "+": "rgba(46,160,67,0.18)"}


def as_html(card: dict[str, Any]) -> str:
    parts = [f'<div><b>{_prose(card["title"])}</b> <small style="float:right">{escape(card["rule"])}</small></div>']
    parts += map(_line, sentences(card))
    parts += [f'<pre style="{_COMMAND}">{escape(command)}</pre>' for command in card["commands"]]
    parts += map(_patch, (*card["patches"], *card["manual"]))
    if card["status"] == "blocked":
        parts.append(_line(ALLOW_HINT))
    parts.append(f"<details><summary>Why?</summary>{_line(card['why'])}</details>")
    # The class keeps MathJax away from dollar signs in the person's code.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{_CARD}">{"".join(parts)}</div>'


def _prose(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))


def _line(text: str) -> str:
    return f"<div>{_prose(text)}</div>"


def _patch(patch: dict[str, Any]) -> str:
    parts = [f'<div style="margin:8px 0 4px"><b>{_prose(patch["title"])}</b></div>']
    for edit in patch["edits"]:
        parts += [_line(edit["label"])] * (len(patch["edits"]) > 1)
        for row in edit["diff"]:
            style = f"{_CODE};background-color:{_TINTS[row['sign']]}"
            parts.append(f'<pre style="{style}">{row["sign"]} {escape(row["text"])}</pre>')
    parts += map(_line, filter(None, [patch["effect"], patch.get("plan", MANUAL_HINT)]))
    parts += [f"<div><b>{_prose(warning)}</b></div>" for warning in patch.get("warnings", ())]
    for edit in patch["edits"]:
        summary = f"<summary>The fixed text of {_prose(edit['label'])}</summary>"
        parts.append(f'<details>{summary}<pre style="{_CODE}">{escape(edit["after"])}</pre></details>')
    return "".join(parts)
