"""An optimizer is given `lr=`, which Keras 3 no longer accepts.

The argument has been called `learning_rate` since Keras 2.3, and Keras 3 dropped the short name.
Deleting it would make the error go away, and silently reset the rate to its default.

## Before

    keras.optimizers.Adam(lr=0.01)

## After

    keras.optimizers.Adam(learning_rate=0.01)

## The patch

It renames the argument of every Keras 3 optimizer in the notebook, also inside a dict that is
passed with `**`. Keras 3 ignores `decay=`, so one that stands beside `lr=` becomes the
`InverseTimeDecay` schedule that it used to mean.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tfnb.notebook.editor import Editor
from tfnb.notebook.models import package_of
from tfnb.notebook.names import OPTIMIZERS
from tfnb.notebook.rewrite import CannotPatch
from tfnb.notebook.values import Argument, Call, Entries, Value
from tfnb.rules.context import Context
from tfnb.rules.rule import Fix, Problem, rule


@rule("old-optimizer-argument", r"not recognized.*'lr'")
def check(context: Context) -> Iterator[Problem]:
    calls = context.calls(*(f"keras.optimizers.{name}" for name in OPTIMIZERS))
    faults = [
        call for call in calls if call.argument("lr") and (context.generation(call) == 3 or context.is_failing(call))
    ]
    for call in faults:
        rate = call.argument("lr")
        assert rate is not None
        decays = any(other.option("decay", default=0) for other in faults)
        effect = "The rate is kept" + (", and `decay` becomes the schedule that it stood for." if decays else ".")
        twice = call.argument("learning_rate", 0) is not None
        yield Problem(
            call,
            f"`{call.short_name}` no longer takes `lr`",
            [
                "It is also given `learning_rate`: keep the one that you mean."
                if twice
                else "Keras 3 calls it `learning_rate`."
            ],
            rate.keyword or rate.site,
            []
            if twice
            else [Fix("Rename `lr` to `learning_rate`", partial(_rename_all, context, call, faults), effect=effect)],
            certain=context.generation(call) == 3,
        )


def _rename_all(context: Context, first: Call, faults: list[Call], editor: Editor) -> None:
    for call in faults:
        rate = call.argument("lr")
        if rate is None or call.argument("learning_rate", 0):
            continue
        with editor.attempt(required=call is first):
            if rate.spread is None:
                _rename(call, rate, editor)
            else:
                _rename_in_dict(context, call, rate, faults, editor)


def _rename(call: Call, rate: Argument, editor: Editor) -> None:
    editor.rename_argument(rate, "learning_rate")
    if rate.value.integer is not None and not call.option("decay", default=0):
        # Keras 3 refuses a whole number, such as Adadelta's usual 1.
        editor.wrap(rate.site, *(("", ".0") if rate.site.text.isdecimal() else ("float(", ")")))
    if decay := call.argument("decay"):
        if decay.value.constant != 0 or decay.site != decay.value.site:
            schedule = editor.spell(f"{package_of(call)}.optimizers.schedules.InverseTimeDecay", call.site)
            editor.wrap(rate.site, f"{schedule}(", f", 1, {decay.site.text})")
        editor.drop_arguments(call, decay)


def _rename_in_dict(context: Context, call: Call, rate: Argument, faults: list[Call], editor: Editor) -> None:
    if call.option("decay", default=0):
        raise CannotPatch("Keras 3 also ignores `decay`: pass `InverseTimeDecay(rate, 1, decay)` as the rate.")
    if editor.prefer_origin and not _is_read_by_key(context, rate, faults):
        editor.rename_argument(rate, "learning_rate")
        return
    spreads = [keyword.value for keyword in call.site.node.keywords if keyword.arg is None]
    if len(spreads) != 1:
        raise CannotPatch
    renamed = '{"learning_rate" if key == "lr" else key: value for key, value in '
    editor.wrap(call.site.at(spreads[0]), renamed + "dict(", ").items()}")


def _is_read_by_key(context: Context, rate: Argument, faults: list[Call]) -> bool:
    """Whether anything but these optimizers knows the entry as `lr`."""

    def holds_it(value: Value | None) -> bool:
        return isinstance(value, Entries) and value.keys.get("lr") == rate.keyword

    keys = (value for value in context.program.values if value.constant == "lr" and value.site != rate.keyword)
    if any(holds_it(consumer) for key in keys for consumer in key.consumers):
        return True
    spread_into = (call for call in context.program.calls if any(holds_it(a.spread) for a in call.arguments))
    return any(call not in faults and context.is_current(call) and call.name != "dict" for call in spread_into)
