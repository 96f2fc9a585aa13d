"""Takes data and named secrets out of a cell. It reads tokens, so the code need not parse."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from tfnb.forum.secrets import SECRET, hide_named, is_named_secret
from tfnb.notebook.magics import PYTHON_CELL_MAGICS

_MOST_VALUES = 12
_MOST_SETTINGS = 32
_LONGEST_STRING = 100
_LONGEST_TEMPLATE = 300

_CELL_MAGIC = re.compile(r"\s*%%(\w+)(.*)")
_TOKEN = re.compile(
    r"""(?P<shell>^[ \t]*(?:\w+[ ]?=[ ]?)?(?:!(?!=)|%(?!time)(?=[a-z%]))(?:\\\n|[^\n])*)
    |(?P<comment>\#[^\n]*)
    |(?P<string>(?P<open>(?:(?<!\w)[rRbBuUfF]{1,2})?(?:(?P<triple>'{3}|"{3})|(?P<single>['"])))
        (?P<body>(?(triple)(?:\\.|(?!(?P=triple)).)*|(?:\\.|(?!(?P=single))[^\n])*))
        (?P<close>(?(triple)(?P=triple)|(?P=single))?))
    |(?P<number>\.?\d[\w.]*|(?:None|True|False|(?:np\.)?(?:nan|inf))\b)
    |(?P<word>\w+)|(?P<space>[ \t]+|\n)|(?P<sign>.)""",
    re.X | re.S | re.M,
)
_KEYWORDS = frozenset("in return yield else and or not".split())


@dataclass
class _Group:
    """An open bracket, and the literals in it so far."""

    sign: str
    start: int
    is_literal: bool
    values: int = 0
    phrases: int = 0
    keys: int = 0
    is_nested: bool = False
    #: Whether each value could be a layer's size, as in `[64, 64, "M", 128]`.
    sizes: list[bool] = field(default_factory=list)

    @property
    def is_data(self) -> bool:
        if not self.is_literal:
            return False
        is_settings = not self.is_nested and (self.keys > 0 or all(self.sizes))
        return self.values - self.keys > (_MOST_SETTINGS if is_settings else _MOST_VALUES) or self.phrases > 1

    def take(self, inner: _Group) -> None:
        self.is_literal &= inner.is_literal
        # A shape or a short list of names is one setting of a dict.
        is_setting = self.sign == "{" and inner.values <= 4 and not inner.is_nested and not inner.keys
        self.values += 1 if is_setting else inner.values - inner.keys
        self.phrases += inner.phrases
        self.is_nested |= not is_setting


def clean_cell(text: str) -> str:
    text = text.replace("\r\n", "\n")
    magic = _CELL_MAGIC.match(text)
    if magic is None or magic[1] in (*PYTHON_CELL_MAGICS, "timeit") or magic[2].rstrip().endswith(".py"):
        return _clean(text)
    if magic[1] in ("bash", "sh", "shell", "script"):
        return hide_named(text)
    return f"{hide_named(magic[0])}\n<{len(text[magic.end() :].strip().splitlines())} lines>"


def _clean(text: str, is_comment: bool = False) -> str:
    out: list[str] = []
    groups: list[_Group] = []
    last = ""
    for token in _TOKEN.finditer(text):
        kind, piece = token.lastgroup, token[0]
        group = groups[-1] if groups else _Group("", 0, False)
        if kind == "shell":
            piece = hide_named(piece)
        elif kind == "comment":
            piece = piece if is_comment else hide_named("#" + _clean(piece[1:], is_comment=True))
        elif kind == "string":
            # In a comment, an apostrophe opens nothing.
            is_apostrophe = is_comment and text[token.start() - 1 : token.start()].isalpha()
            piece = piece if is_apostrophe else _string(token, is_docstring=last == ":" and not groups)
            group.values += 1
            group.phrases += len(token["body"].split(None, 2)) > 2
            group.sizes.append(len(token["body"]) == 1)
        elif kind == "number":
            if len(piece) > 3 and piece.isdigit() and is_named_secret(text, token.start(), piece, is_number=True):
                piece = SECRET
            group.values += 1
            group.sizes.append(piece.isdecimal() and len(piece) < 5 and int(piece) > 0 and int(piece) % 8 == 0)
        elif piece in "([{":
            follows_value = last in (")", "]") or (last.isidentifier() and last not in _KEYWORDS)
            is_applied = follows_value and not text[token.start() - 1].isspace()
            groups.append(_Group(piece, len(out), is_literal=not is_applied))
        elif piece in ")]}" and groups:
            _close(groups, out)
        elif piece == ":" and group.sign == "{":
            group.keys += 1
        elif kind != "space" and piece not in ",+-":
            group.is_literal = False
        out.append(piece)
        last = last if kind in ("space", "comment") else piece
    while groups:
        _close(groups, out)
    return "".join(out)


def _close(groups: list[_Group], out: list[str]) -> None:
    group = groups.pop()
    if group.is_data:
        out[group.start + 1 :] = [f"<{group.values - group.keys} values>"]
    if groups:
        groups[-1].take(group)


def _string(token: re.Match[str], is_docstring: bool) -> str:
    body = token["body"]
    is_template = "f" in token["open"].lower() or not any(map(str.isspace, body))
    is_long = len(body) > (_LONGEST_TEMPLATE if is_template else _LONGEST_STRING) or body.strip().count("\n") > 1
    if is_docstring and token["triple"]:
        body = hide_named(body)
    elif is_named_secret(token.string, token.start(), body):
        body = SECRET
    else:
        body = f"<{len(body)} characters>" if is_long else hide_named(body)
    return f"{token['open']}{body}{token['close']}"
