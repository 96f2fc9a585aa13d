"""The last layer has fewer units than the labels have classes.

A classifier needs one output for each class: as many as the one-hot rows are long, or the largest
class number plus one. Clipping the labels would run, and train on wrong answers.

## Before

    model.add(Dense(4, activation="softmax"))  # the labels run from 0 to 6

## After

    model.add(Dense(7, activation="softmax"))

## The patch

It resizes the last `Dense`, and no other layer that shares its number. Labels that start at 1 get a
patch marked as a choice, since shifting them is as good. One sigmoid unit gets none: its activation
would have to change too.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tfnb.evidence.layers import keeps_shape
from tfnb.notebook.editor import Editor
from tfnb.notebook.models import Feed
from tfnb.notebook.rewrite import CannotPatch
from tfnb.notebook.routes import Usage, varies
from tfnb.rules.context import Context
from tfnb.rules.keras import label_forms
from tfnb.rules.rule import Fix, Problem, rule

#: With more classes than this for each example, the labels are more likely quantities.
_MOST_CLASSES_AN_EXAMPLE = 0.5


@rule(
    "too-few-output-units", r"outside the valid range of \[0, ", r"must have the same shape|Shapes .* are incompatible"
)
def check(context: Context) -> Iterator[Problem]:
    for feed in context.feeds:
        last = next((layer for layer in reversed(feed.model.layers or []) if not keeps_shape(layer)), None)
        units = last.made.argument("units", 0) if last and last.kind == "Dense" else None
        count = (context.facts.output_shape(feed.model, context.facts.features(feed)) or (None,))[-1]
        if last is None or units is None or count is None or count < 2 or _classes(context, feed) <= count:
            continue
        same_model = [other for other in context.feeds if other.model.value is feed.model.value]
        classes = max(_classes(context, other) for other in same_model)
        labels = [context.facts.labels(other) for other in same_model]
        lacks_zero = all(array is None or (array.lowest or 0) > 0 for array in labels)
        effect = f"The model predicts {classes} classes."
        effect += " Class 0 never occurs: shifting the labels would do as well." * lacks_zero
        resize = partial(_resize, Usage.of(last.made, units), classes)
        yield Problem(
            feed.call,
            f"The labels have {classes} classes, but the model has {count} outputs",
            [f"The last layer of {context.subject(feed.call)} is {context.quote(last.made.site)}."],
            units.value.site if units.value.is_literal else units.site,
            [
                Fix(
                    f"Give the last layer {classes} units",
                    resize,
                    "choice" if lacks_zero else "changes-results",
                    effect,
                )
            ],
        )


def _classes(context: Context, feed: Feed) -> int:
    """How many classes the labels show; 0 if that is not known."""
    loss, labels = feed.model.compile.value("loss", 1) if feed.model.compile else None, context.facts.labels(feed)
    name = label_forms.name_of(context, label_forms.single(loss)) if loss else None
    output = context.facts.output_shape(feed.model, context.facts.features(feed))
    if labels is None or not labels.rank or output is None or len(output) != 2:
        return 0
    if name == "categorical_crossentropy" and labels.rank == 2 and labels.one_hot is not False:
        return labels.shape[1] or 0
    if name == "sparse_categorical_crossentropy" and labels.whole and not labels.one_hot and (labels.lowest or 0) >= 0:
        classes = int(labels.highest or -1) + 1
        return classes if classes <= _MOST_CLASSES_AN_EXAMPLE * (labels.shape[0] or 2 * classes) else 0
    return 0


def _resize(usage: Usage, classes: int, editor: Editor) -> None:
    if varies(usage.value):
        raise CannotPatch
    editor.replace(editor.place_for(usage, [usage]), str(classes))
