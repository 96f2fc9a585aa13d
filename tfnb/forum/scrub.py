"""The scrubber that all text of a post passes."""

from __future__ import annotations

import re

from tfnb.forum.code import clean_cell
from tfnb.forum.dumps import DATA, clean_message
from tfnb.forum.paths import hide_homes
from tfnb.forum.secrets import hide_named, hide_recognizable

#: A range of whole numbers is one of class ids; any other gives two values away.
_MEASURED_RANGE = re.compile(r"(?<=values )(?!-?\d+(?: to |-)-?\d+(?!\.?\w))-?\d[\w.+-]{0,30} to -?\d(?:\.?[\w+-])*")
_SETTING = re.compile(r"""\w+="\w{1,40}"|[\w.]+\((?:True|False)\)""")


def scrub_code(text: str) -> str:
    return _anywhere(clean_cell(text))


def scrub_message(text: str, code: str = "") -> str:
    """`code` is the scrubbed code of the post: a message may quote what is shown there."""
    return scrub_plain(clean_message(hide_homes(text), code))


def scrub_sentence(text: str, code: str = "") -> str:
    """For tfnb's own words, in which backticks hold code that may be cut short."""
    parts = _MEASURED_RANGE.sub(DATA, text).split("`")
    for index, part in enumerate(parts):
        is_code = index % 2 and (part in code or _SETTING.fullmatch(part))
        parts[index] = scrub_code(part) if is_code else scrub_message(part, code)
    return "`".join(parts)


def scrub_plain(text: str) -> str:
    """For text that holds no data, such as a version or a command."""
    return _anywhere(hide_named(text))


def _anywhere(text: str) -> str:
    return hide_recognizable(hide_homes(text))
