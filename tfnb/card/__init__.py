"""A finding as the three forms of one output: JSON, HTML and text."""

from __future__ import annotations

from typing import Any

from tfnb.card.contract import MIME_TYPE
from tfnb.card.html import as_html
from tfnb.card.text import as_text


def bundle(card: dict[str, Any]) -> dict[str, Any]:
    return {MIME_TYPE: card, "text/html": as_html(card), "text/plain": as_text(card)}
