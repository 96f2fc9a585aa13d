"""Hides secrets: by their shape, by the name that they are given, and by looking random.

Each pattern starts only where a word starts, and never fails after a long match, so all are linear.
"""

from __future__ import annotations

import re

SECRET = "<secret>"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:(?!-----END)[^\"'])*(?:-----END[A-Z ]{0,50}-----)?"
)
_KNOWN = re.compile(
    r"""(?<![\w-])(?:
        hf_[A-Za-z0-9]{20,} | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | (?:glpat|pypi)-[\w-]{20,}
        | sk-[\w-]{20,} | [sr]k_(?:live|test)_\w{10,} | (?:AKIA|ASIA)[A-Z0-9]{16,} | AIza[\w-]{30,} | ya29\.[\w.-]{20,}
        | xox[a-z]-[\w-]{10,} | (?:gsk|r8|KGAT)_[A-Za-z0-9]{20,} | eyJ[\w-]{8,}\.[\w-]+(?:\.[\w-]*)?
        | [0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}
    )""",
    re.X,
)
_URL_LOGIN = re.compile(r"(?<=://)[^\s/'\"`]+(?=@)")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=([^\s&'\"`<>)]+)")
_SIGNING = re.compile(r"x-(?:amz|goog)-.*|sig|code|key|policy|rlkey|.*(?:access|key|pair-)id|auth", re.I)
_EMAIL = re.compile(r"(?<![\w.%+-])(?!git@)[\w.%+-]+@(?:[A-Za-z0-9-]{1,63}\.){1,8}([A-Za-z]{2,24})(?![\w(])")
#: After `@` these end a product of matrices, or a file's name.
_NO_DOMAINS = frozenset("kernel weight weights values numpy png jpg".split())
_RUN = re.compile(r"[A-Za-z0-9+/_-]{20,}={0,2}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_CHUNK = re.compile(r"[A-Za-z0-9]+")

_PASSWORDS = frozenset("password passwd pwd passphrase pw".split())
_SECRETS = _PASSWORDS | frozenset("secret credential credentials apikey authtoken authorization cookie".split())
_KEY_KINDS = frozenset(
    "api secret access private license subscription account encryption auth app kaggle wandb openai hf aws".split()
)
_TEXT_TOKENS = frozenset(
    """oov pad padding mask unk unknown start end stop bos eos sos cls sep special next last first prev current
    max min num per blank input output target""".split()
)
_SUFFIXES = frozenset("str string value read write".split())
_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]{1,15}){1,3}|[A-Z]{1,12})?(?:\d{1,2}[a-zA-Z]?)?")
_NO_SECRET = re.compile(r"<[^<>]*>|\[\w*\]|\$\{?\w+\}?|(?:Bearer )?\{[^{}:]*\}|None|True|False|\W*")

_VALUE = r"""(?:(?P<quote>\\?["'])(?P<quoted>[^"'\n]*?)(?=\\?["'\n]|\Z)|(?P<bare>[^\s"'`,;&()]+))"""
_NAME = re.compile(r"(?<![\w-])[\w-]+")
_GIVEN = re.compile(
    r"""(?:\\?["'])?\]?[ \t]{0,40}(?P<sign>[=:]|(?<= )is )[ \t]{0,40}(?:Bearer |Basic |token )?""" + _VALUE
)
_FOLLOWING = re.compile(r"(?P<sign>[ \t]{1,40})(?!-)" + _VALUE)
_COMMAND = re.compile(
    r"""(\b(?:wandb[ ]login(?:[ ]--relogin)?|(?:add-)?authtoken|aws_secret_access_key|sshpass[ ]-p
    |(?:docker[ ]login|mysql)\b[^\n]{0,100}?[ ]-p(?=[ ]?[^\s-])|(?:curl|wget)\b[^\n]{0,200}?[ ](?:-u|--user))
    (?:[ ]{1,9}|(?<=-p))["']?)(?![-$<{=])[^\s"']+""",
    re.X,
)
_BEARER = re.compile(r"(?<=\bBearer )(?=[\w.~+/-]{0,40}\d)[\w.~+/=-]{6,}")
#: What stands before a string in Python: `name = `, `["name"] = `, `name: str = `, `("name", `, `name(`.
_BEFORE_STRING = re.compile(
    r"""(?<![\w-])(?:(?P<name>[\w-]+)(?:["']\]?|:[ ]?(?:str|bytes))?\s*(?P<sign>[=!]=|:?=|:|\()
    |(?:setdefault|putenv|getenv|environ\.get|add_header)\(\s*["'](?P<variable>[\w-]+)["'],
    |(?P<login>auth[ ]?=[ ]?\(|Auth\(|login\()(?:\s*[\w"'@.-]+,)?)\s*\Z""",
    re.X,
)
_LOOK_BACK = 100


def hide_recognizable(text: str) -> str:
    """What is a secret or an e-mail address wherever it stands."""
    text = _KNOWN.sub(SECRET, _PRIVATE_KEY.sub(SECRET, text))
    text = _URL_PARAMETER.sub(_parameter, _URL_LOGIN.sub(SECRET, text))
    text = _EMAIL.sub(lambda found: found[0] if found[1] in _NO_DOMAINS else "<email>", text)
    return _RUN.sub(_run, _BEARER.sub(SECRET, text))


def hide_named(text: str) -> str:
    """For text in which a value needs no quotes: a shell line, a comment, a message, the inside of a string."""
    text = _COMMAND.sub(rf"\1{SECRET}", text)
    parts, done = [], 0
    for name in _NAME.finditer(text):
        if name.start() < done or not (kind := _kind(name[0])):
            continue
        takes_next = name[0].startswith("--") or text.endswith(("%env ", "%set_env "), 0, name.start())
        given = _GIVEN.match(text, name.end()) or (_FOLLOWING.match(text, name.end()) if takes_next else None)
        if given is None:
            continue
        group = "bare" if given["bare"] else "quoted"
        is_code = group == "bare" and (text.startswith("(", given.end()) or given["bare"].endswith("["))
        is_prose = group == "bare" and (given["sign"] == "is " or (given["sign"] == ":" and kind != "password"))
        hidden = not is_code and _is_secret("weak" if is_prose else kind, given[group])
        parts += [text[done : given.start(group)], SECRET if hidden else given[group]]
        done = given.end(group)
    return "".join([*parts, text[done:]])


def is_named_secret(code: str, start: int, value: str, is_number: bool = False) -> bool:
    """Whether the Python before `start` makes a secret of the literal that stands there."""
    before = code[max(0, start - _LOOK_BACK) : start]
    found = _BEFORE_STRING.search(before) if before.rstrip().endswith(("=", ":", "(", ",")) else None
    if found is None:
        return False
    name, sign = found["name"] or found["variable"], found["sign"]
    kind = "password" if found["login"] or (name, sign) == ("login", "(") else _kind(name)
    if is_number:
        return kind == "password" and sign != "("
    if sign == "(" and name != "login" and not name.lower().startswith("set"):
        # `get_secret("HF_TOKEN")` is given a secret's name.
        return False
    return _is_secret("weak" if name == "token" and sign in ("==", "!=") else kind, value)


def _kind(name: str) -> str:
    """A "weak" name, such as `key`, also serves for harmless things, so its value decides."""
    words = [word.lower() for word in _PIECE.findall(name[-_LOOK_BACK:]) if not word.isdigit()]
    *others, last = [word for word in words if word not in _SUFFIXES] or [""]
    if last in _PASSWORDS or last.endswith("password") or (last == "pass" and {"db", "user", "smtp"} & {*others}):
        return "password"
    if last in _SECRETS or (last == "key" and _KEY_KINDS & {*others}):
        return "strong"
    if last.endswith("token"):
        return "weak" if _TEXT_TOKENS & {*others} else "strong"
    return "weak" if last in ("key", "auth", "signature") else ""


def _is_secret(kind: str, value: str) -> bool:
    if not kind or _NO_SECRET.fullmatch(value):
        return False
    parts = re.split(r"[\W_]+", value)
    return kind != "weak" or not all(len(part) <= 20 and _WORDS.fullmatch(part) for part in parts)


def _parameter(found: re.Match[str]) -> str:
    is_secret = _is_secret("strong" if _SIGNING.fullmatch(found[1]) or _kind(found[1]) else "", found[2])
    return f"{found[1]}={SECRET}" if is_secret else found[0]


def _run(found: re.Match[str]) -> str:
    if _is_random(found[0]):
        return SECRET
    return "/".join(SECRET if _is_random(part) else part for part in found[0].split("/"))


def _is_random(text: str) -> bool:
    """Names are made of words; random text keeps changing between capitals, small letters and digits."""
    chunks = _CHUNK.findall(text)
    size = sum(map(len, chunks))
    if size < 20 or max(map(len, chunks)) < 12:
        return False
    if any(len(chunk) >= 32 and re.fullmatch("[0-9a-fA-F]+", chunk) for chunk in chunks):
        return True
    pieces = _PIECE.findall(text)
    seams = (len(pieces) - len(chunks)) / size
    in_words = sum(len(piece) for piece in pieces if len(piece) > 3 and piece[-1].islower()) / size
    vowels = sum(letter in "aeiouy" for letter in text.lower()) / size
    return seams >= 0.33 or (seams >= 0.2 and in_words < 0.3) or (seams >= 0.15 and vowels < 0.22 and len(chunks) == 1)
