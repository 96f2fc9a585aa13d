"""An error, trimmed to the sentences that say what is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfnb.evidence.failure import Failure
from tfnb.forum.markdown import shorten
from tfnb.forum.scrub import scrub_message

_MOST_MESSAGES = 3
_MOST_LINES = 24
_WIDEST_LINE = 700
#: A message of this size has lost its middle, after which quotes and brackets no longer pair up.
_CUT_SIZE = 50_000

_ANSI = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FRAME = re.compile(r'File "?[^\n]{1,500}, line \d+')
_FILLER = re.compile(
    r"Detected at node|Traceback \(most recent|The above exception was|During handling of|\[\[|Node: '"
    r"|\d+ (?:successful operations|derived errors|root error)|Original stack trace"
)
_WRAPPER = re.compile(r"\{\{function_node [^{}\s]*\}\} ?| \[Op:__inference\w*\]| name: $")
#: The text of a failed assertion, which TensorFlow prints as one more value.
_ASSERTION = re.compile(r"(?<=Summarized data: )b'((?:When `|Condition )[^\n]{0,1000})'")


def trimmed_error(failure: Failure, code: str) -> str:
    messages: list[str] = []
    for message in failure.messages[:_MOST_MESSAGES]:
        head = message.partition(" … ")[0] if len(message) > _CUT_SIZE else message
        text = scrub_message(_ASSERTION.sub(r"\1", "\n".join(_telling_lines(head))), code)
        text = shorten("\n".join(dict.fromkeys(text.split("\n"))), _MOST_LINES, _WIDEST_LINE)
        # TensorFlow wraps an error in others that repeat it.
        if not any(text.rpartition("Error: ")[2] in earlier for earlier in messages):
            messages.append(text)
    return "\n\nIt followed from:\n".join(messages)


def _telling_lines(message: str) -> Iterator[str]:
    frame_indent = None
    for line in _ANSI.sub("", message).splitlines():
        content = line.strip()
        indent = len(line) - len(line.lstrip())
        if _FRAME.match(content):
            frame_indent = indent
        elif content and (frame_indent is None or indent <= frame_indent):
            frame_indent = None
            # `[[` starts the name of a node, but also the print of an array.
            is_array = content.startswith("[[") and not re.match(r"\[\[(?:\{\{|[A-Za-z_])", content)
            if is_array or not _FILLER.match(content):
                yield _WRAPPER.sub("", line).rstrip()
