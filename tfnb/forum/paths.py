"""Hides the parts of paths that name a person."""

from __future__ import annotations

import os
import re

_PART = r"[^\s/\\'\"`:;,()<>]+"
#: Up to five words, as in "Colab Notebooks". A word that starts with a dash is a flag.
_SPACED = rf"{_PART}(?:\\? (?!-){_PART}){{0,4}}"
_UNIX_HOME = re.compile(rf"(?:(?<![\w.~}}-])|(?<=\s-[A-Z]))(?:/mnt/[a-z]|/var|/export)?/(?:home|Users)/{_PART}")
_WINDOWS_HOME = re.compile(
    rf"(?:\b[A-Z]:|/mnt/[a-z])[\\/]{{1,4}}Users[\\/]{{1,4}}(?:{_SPACED}(?=[\\/'\"])|{_PART})", re.I
)
_DRIVE = re.compile(rf"(drive/(?:My\\? ?Drive|Shared\\? ?drives))((?:/{_SPACED}(?=[/'\"`;])|/{_PART})+)", re.I)
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,8}\Z")


def hide_homes(text: str) -> str:
    """A home folder becomes `~`. Of a path in Drive only the extension stays, as loaders choose by it."""
    text = _DRIVE.sub(_drive, text)
    home = os.path.expanduser("~").rstrip("/\\")
    if len(home) > 3:
        for spelling in (home, home.replace("\\", "\\\\"), home.replace("\\", "/")):
            text = re.sub(rf"(?<![\w.~}}-]){re.escape(spelling)}(?![\w-]|\.\w)", "~", text)
    return _UNIX_HOME.sub("~", _WINDOWS_HOME.sub("~", text))


def _drive(found: re.Match[str]) -> str:
    extension = _EXTENSION.search(found[2])
    return f"{found[1]}/<path>{extension[0] if extension else ''}"
