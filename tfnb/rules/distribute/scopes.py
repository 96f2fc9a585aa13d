"""The `with strategy.scope():` blocks around a call."""

from __future__ import annotations

from tfnb.notebook.values import Block, Call, Value

PLACEHOLDER_ERROR = r"Trying to access a placeholder that is not supposed to be executed"


def strategy_block(value: Value) -> Block | None:
    """The innermost scope that is open, in this function or in one of its callers."""
    blocks = reversed(value.at.blocks)
    return next(
        (block for block in blocks if isinstance(block.manager, Call) and block.manager.method == "scope"), None
    )
