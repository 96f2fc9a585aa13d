"""A dataset or a model is made before the connection to a remote TPU or cluster.

The connection makes the remote worker the default device. A dataset that already exists cannot be
copied there, and variables that already exist are lost. The connection itself succeeds, so the
error comes at their first use, often cells later. With `tpu="local"`, as on a TPU VM, the
connection does nothing, and this fault does not exist.

## Before

    train = tf.data.Dataset.from_tensor_slices((x, y)).batch(8)
    tf.config.experimental_connect_to_cluster(resolver)

## After

    tf.config.experimental_connect_to_cluster(resolver)
    train = tf.data.Dataset.from_tensor_slices((x, y)).batch(8)

## The patch

It moves the connection, with the lines that it needs and the TPU's initialization, above the first
dataset or variable. It restarts the kernel, because a process should connect and initialize once.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tfnb.evidence.datasets import is_pipeline
from tfnb.notebook import library
from tfnb.notebook.editor import Editor
from tfnb.notebook.rewrite import CannotPatch
from tfnb.notebook.slices import needs
from tfnb.notebook.values import Call, Step, Value
from tfnb.rules.context import Context
from tfnb.rules.rule import Fix, Problem, rule

_SET_UP = (*library.ONCE_PER_KERNEL, "tensorflow.distribute.TPUStrategy")


@rule(
    "made-before-connection",
    r"Unable to parse tensor proto|Failed copying input tensor from /job:localhost",
    r"Could not find variable|Resource .{0,300} does not exist",
)
def check(context: Context) -> Iterator[Problem]:
    connections = [
        call for call in context.program.calls_to(*library.CLUSTER_CONNECTIONS) if not _is_local(context, call)
    ]
    if not connections:
        return
    connection = connections[-1]
    early = [call for call in context.program.calls if call.clock < connection.clock and _lives_on_device(call)]
    later = [*(feed.call for feed in context.feeds), *context.failing[-1:]]
    for use in (value for value in later if value.clock > connection.clock):
        ancestry = set(use.ancestry())
        stale = [call for call in early if call in ancestry]
        if not stale:
            continue
        named = next((call for call in reversed(stale) if context.program.name_of(call)), stale[-1])
        what = "dataset" if is_pipeline(named) else "model"
        lost = "cannot be copied to the worker" if what == "dataset" else "lost its variables"
        yield Problem(
            use,
            f"The {what} was made before the connection to the cluster",
            [f"The connection changed the default device, and {context.named(named, f'the {what}')} {lost}."],
            named.site,
            [
                Fix(
                    "Connect first",
                    partial(_connect_first, context, connection),
                    effect="Only the order changes.",
                    restart=True,
                )
            ],
            certain=what == "dataset"
            and _is_remote(context, connection)
            and not connection.at.doubtful
            and not connection.arguments[1:],
        )


def _address(connection: Call) -> Value | None:
    resolver = next((argument.value for argument in connection.arguments), None)
    if isinstance(resolver, Call) and resolver.short_name == "TPUClusterResolver":
        return resolver.value("tpu", 0)
    return resolver if connection.short_name == "connect" else None


def _is_local(context: Context, connection: Call) -> bool:
    address = _address(connection)
    return address is not None and context.facts.string(address) == "local"


def _is_remote(context: Context, connection: Call) -> bool:
    address = _address(connection)
    pieces = [address, *address.inputs[:1]] if address else []
    return any((context.facts.string(piece) or "").startswith("grpc://") for piece in pieces)


def _lives_on_device(call: Call) -> bool:
    return not call.at.frame.supposed and (call.stateful or is_pipeline(call)) and "Options" not in call.name


def _connect_first(context: Context, connection: Call, editor: Editor) -> None:
    program = context.program
    order = program.notebook.positions

    def position(step: Step) -> tuple[int, int]:
        return order.get(step.run.cell, -1), step.site.start

    steps = [step for step in program.steps if program.notebook.is_current(step.site.source)]
    own = connection.at.step
    if own not in steps:
        raise CannotPatch
    first = min((step for step in steps if any(map(_lives_on_device, step.calls))), key=position)
    if position(first) > position(own):
        raise CannotPatch("The cells ran out of order: restart the kernel, and run them from the top.")
    if first.site == own.site:
        _move_within(connection, editor)
        return
    set_up = [own, *(step for step in steps if step.index > own.index and any(c.name in _SET_UP for c in step.calls))]
    set_up = [step for step in set_up if step is own or not any(map(_lives_on_device, step.calls))]
    block = needs(set_up, lambda step: position(step) >= position(first))
    if any(_lives_on_device(call) for step in block for call in step.calls):
        raise CannotPatch("The lines that connect also make a dataset or a model: connect in a cell of its own, first.")
    statements = list(dict.fromkeys(step.site for step in block))
    editor.move(statements, before=first.site)


def _move_within(connection: Call, editor: Editor) -> None:
    """Both stand in one function or block, such as `main()`."""
    calls_of, block = connection.at.step.calls_of, connection.at.statement.block
    makers = [statement for statement in block if any(map(_lives_on_device, calls_of(statement)))]
    moved = [s for s in block if any(call is connection or call.name in _SET_UP for call in calls_of(s))]
    if not makers or makers[0].start > moved[0].start:
        raise CannotPatch
    for statement in moved:
        read = [use.value.at.statement for use in editor.program.uses_in(statement)]
        moved += [other for other in block[block.index(makers[0]) :] if other in read and other not in moved]
    if set(moved) & set(makers):
        raise CannotPatch
    editor.move(sorted(moved, key=block.index), before=makers[0])
