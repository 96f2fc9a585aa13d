"""An error, trimmed to the sentences that say what is wrong."""

from __future__ import annotations

import re

from tfnb.evidence.failure import Failure
from tfnb.evidence.messages import telling_lines
from tfnb.forum.markdown import shorten
from tfnb.forum.scrub import scrub_message

_MOST_MESSAGES = 3
_MOST_LINES = 24
_WIDEST_LINE = 700
#: A message of this size has lost its middle, after which quotes and brackets no longer pair up.
_CUT_SIZE = 50_000

#: The text of a failed assertion, which TensorFlow prints as one more value.
_ASSERTION = re.compile(r"(?<=Summarized data: )b'((?:When `|Condition )[^\n]{0,1000})'")


def trimmed_error(failure: Failure, code: str) -> str:
    messages: list[str] = []
    for message in failure.messages[:_MOST_MESSAGES]:
        head = message.partition(" … ")[0] if len(message) > _CUT_SIZE else message
        text = scrub_message(_ASSERTION.sub(r"\1", "\n".join(telling_lines(head))), code)
        text = shorten("\n".join(dict.fromkeys(text.split("\n"))), _MOST_LINES, _WIDEST_LINE)
        # TensorFlow wraps an error in others that repeat it.
        if not any(text.rpartition("Error: ")[2] in earlier for earlier in messages):
            messages.append(text)
    return "\n\nIt followed from:\n".join(messages)
