"""Takes the values out of a message, and leaves shapes, dtypes and names.

A library may print anything in quotes or brackets, so these stay only where there is a reason to keep them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

DATA = "<data>"
_HIGHEST_RANK = 8
_LOOK_BACK = 60

#: Each is what a library writes before a value that has no quotes, and the value.
_BARE = [
    re.compile(pattern)
    for pattern in (
        r"(Label values: |convert string: |is not a valid \w{1,9}: |yielded element was |Unknown token: )"
        r"(?:(?! \[Op:)[^\n])+",
        r"(numpy=|Tensor\(|\bnp\.(?:float|u?int)\d{0,3}\()-?(?:\d[\w.+-]*|nan|inf)",
        r"(• \w{1,60}=)(?!None|True|False|(?:tf|jnp|torch)\.|Tensor|[<\[({'\"])[^\n]+",
        r"(\b(?:x|y|inputs?|value|data)=|[Cc]onvert |\bvalue:? )-?\d+\.\d[\w+-]*",
        r"(Unrecognized data type: x=)(?![<\[({'\"])(?:(?! \(of type)[^\n])+",
    )
]
_TOKEN = re.compile(
    r"""(?P<kept>\[-?\d+,[ ]?\d+\)|\b[Cc]ells?[ ]\[\d+\](?:(?:,|[ ]and)[ ](?:cell[ ])?\[\d+\])*)
    |(?P<string>(?<!\w)b?(?P<quote>['"])(?P<body>(?:\\.|(?!(?P=quote)(?!\w))[^\n])*)(?P=quote)?)
    |(?P<number>(?:-?\d[\w.+-]*|-?(?:nan|inf)\b|True\b|False\b))
    |(?P<unknown>None\b|\?)|(?P<word>\w+)|(?P<space>\s+)|(?P<sign>.)""",
    re.X,
)
_SPEAKS_OF_SHAPES = re.compile(r"shape|dimension|\bdims?\b|size|rank|\bax[ei]s\b|stride|broadcast", re.I)
_BEFORE_VALUES = re.compile(r"(?:numpy=|array\(|Tensor\(|values?[:=]?|\b(?:x|y|inputs|data)=|\) = \]?)\s*\Z")
_BEFORE_TEXT = re.compile(r"(?:convert|values?|string|float|str_|bytes_|base \d+|numpy|Tensor|token|got)\W*\Z", re.I)
_BEFORE_NAME = re.compile(
    r"""(?:\b(?:named?|attribute|argument|parameter|module|class|type|dtype|layer|model|function|method|op|node|from
    |operation|attr|input|output|variable|optimizer|loss|metric|activation|identifier|scheme|device|package|backend
    |library|symbol|keyword|option|of|and)s?|tf\.\w+|Tensor\()[ :=(]{0,3}\Z""",
    re.I | re.X,
)
_NAME = re.compile(r"[A-Za-z_/][\w./:\[\]-]{0,200}")
#: No data looks like these: a graph's node, a dtype, a tensor's name, a path.
_TECHNICAL = re.compile(
    r"\{\{node .*|tf\.Tensor\(False, shape=\(\), dtype=bool\)"
    r"|(?:tf\.)?(?:b?float|u?int|complex)\d*|str|string|bool|list|tuple|dict|NoneType|[\w/]+:\d|<\w+>"
    r"|(?:[/~]|\.\.?/|[A-Za-z]:\\|\w+://).*|[\w./-]+\.(?:h5|keras|csv|npy|npz|json|pb|txt|zip|tfrecords?|so[.\d]*)"
)
_COLUMN_GAP = re.compile(r"(?<=[^\s.:,]) {2,}(?=\S)")
_REPEATS = re.compile(rf"{DATA}(?:,?\s{{1,9}}{DATA})+")


@dataclass
class _Group:
    sign: str
    #: Where it opens: in the output, and in the message.
    start: int
    offset: int
    is_literal: bool = True
    #: It holds something that no shape does.
    has_values: bool = False
    sizes: int = 0
    commas: int = 0


def clean_message(text: str, code: str = "") -> str:
    """`code` is what the post shows anyway, so a message may quote it."""
    for pattern in _BARE:
        text = pattern.sub(rf"\1{DATA}", text)
    lines = map(_without_table, _without_literals(text, code).split("\n"))
    return _REPEATS.sub(DATA, "\n".join(lines))


def _without_literals(text: str, code: str) -> str:
    out: list[str] = []
    groups: list[_Group] = []
    last = ""
    for token in _TOKEN.finditer(text):
        kind, piece = token.lastgroup, token[0]
        group = groups[-1] if groups else _Group("", 0, 0)
        if kind == "string":
            if _is_name(token, code):
                group.is_literal = False
            else:
                piece, group.has_values = DATA, True
        elif kind == "number":
            is_size = piece.lstrip("-").isdigit() and group.sign != "{"
            group.sizes += 1
            if not is_size and groups and last in ("(", "[", "{", ",", ":", DATA):
                piece, group.has_values = DATA, True
        elif kind == "unknown":
            group.sizes += 1
        elif piece in "([{":
            groups.append(_Group(piece, len(out), token.start()))
        elif piece in ")]}" and groups:
            _close(groups, out, text)
        elif piece == ",":
            group.commas += 1
        elif kind != "space" and piece not in ".:":
            group.is_literal = False
        out.append(piece)
        last = last if kind == "space" else piece
    while groups:
        _close(groups, out, text)
    return "".join(out)


def _close(groups: list[_Group], out: list[str], text: str) -> None:
    group = groups.pop()
    before = text[max(0, group.offset - _LOOK_BACK) : group.offset]
    is_data = group.is_literal and (group.has_values or not _is_shape(group, text, groups[0] if groups else group))
    # Whatever an array's print holds is a value, dates and objects too.
    if is_data or (group.sign == "[" and before.endswith(("array(", "numpy="))):
        out[group.start + 1 :] = [DATA]
        is_data = True
    if groups:
        groups[-1].is_literal &= group.is_literal
        groups[-1].has_values |= is_data


def _is_shape(group: _Group, text: str, outermost: _Group) -> bool:
    # NumPy and TensorFlow print values without commas.
    if group.sizes > min(_HIGHEST_RANK, group.commas + 1):
        return False
    before = text[max(0, group.offset - _LOOK_BACK) : group.offset]
    if not group.sizes or (group.sizes == 1 and before[-1:].isalnum()) or _SPEAKS_OF_SHAPES.search(before[-12:]):
        return True
    if _BEFORE_VALUES.search(before.rstrip("[( \n")) or _BEFORE_VALUES.search(before):
        return False
    if _BEFORE_VALUES.search(text[max(0, outermost.offset - _LOOK_BACK) : outermost.offset]):
        return False
    is_plain_tuple = group.sign == "(" and group is outermost
    return is_plain_tuple or bool(_SPEAKS_OF_SHAPES.search(text, max(0, group.offset - 200), group.offset + 60))


def _is_name(token: re.Match[str], code: str) -> bool:
    body, text = token["body"], token.string
    if len(body) > 500:
        return False
    if _TECHNICAL.fullmatch(body) or f'"{body}"' in code or f"'{body}'" in code:
        return True
    before = text[max(0, token.start() - _LOOK_BACK) : token.start()]
    if not _NAME.fullmatch(body):
        return False
    if text.startswith((" object", " is not defined", " has no attribute", " Op"), token.end()):
        return True
    return bool(_BEFORE_NAME.search(before)) and not token[0].startswith("b") and not _BEFORE_TEXT.search(before)


def _without_table(line: str) -> str:
    """pandas prints neither quotes nor brackets, but it pads its columns."""
    gap = _COLUMN_GAP.search(line)
    if gap is None:
        return line
    lead = line[: max(line.rfind(sign, 0, gap.start()) for sign in ("=", ": ", "(")) + 1]
    is_sentence = not line.lstrip()[:1].isdigit()
    return (lead if is_sentence else "") + DATA + "".join(line.partition(" (of type ")[1:])
