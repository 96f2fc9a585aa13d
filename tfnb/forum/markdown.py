"""Markdown in which the person's text stays text."""

from __future__ import annotations

import re


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _most_backticks(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def inline(text: str) -> str:
    ticks = "`" * (_most_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def prose(text: str) -> str:
    """One line, whose code spans stay. Outside them a forum would drop `<data>` as a tag."""
    parts = " ".join(text.split()).split("`")
    if len(parts) % 2 == 0:
        parts[-2:] = ["'".join(parts[-2:])]
    return "`".join(
        part if index % 2 else re.sub(r"([<*\\]|(?<=\])\()", r"\\\1", part) for index, part in enumerate(parts)
    )


def shorten(text: str, most_lines: int, widest: int) -> str:
    """Only for scrubbed text: half of a secret or of a literal is no longer recognized."""
    lines = [line if len(line) <= widest else f"{line[:widest]} …" for line in text.split("\n")]
    if len(lines) > most_lines + 1:
        half = most_lines // 2
        lines[half:-half] = [f"# … {len(lines) - 2 * half} lines"]
    return "\n".join(lines)


def _most_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
