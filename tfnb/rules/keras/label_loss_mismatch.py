"""The labels are integers and the loss wants one-hot rows, or the other way round.

`categorical_crossentropy` compares each output row with a one-hot row of the same length.
`sparse_categorical_crossentropy` takes one class number for each example. Both compute the same
loss, so the labels only have to match the one that is named.

## Before

    model.compile("adam", "categorical_crossentropy")
    model.fit(x, np.array([0, 2, 1]))

## After

    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, np.array([0, 2, 1]))

## The patch

It swaps the loss, keeps its arguments (`from_logits`), and swaps the metrics that depend on the
form of the labels. Where the model also gets labels of the other form, where a metric or
`label_smoothing` needs one-hot rows, or where it saves a training, it converts the labels at the
call instead. If only that spares another model's training, it compiles again just before the call.
`binary_crossentropy` on a softmax becomes the sparse loss too.
Labels outside the range of the output, and rows with several ones, get no patch.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from tfnb.evidence.arrays import Array, Shape, compatible
from tfnb.evidence.datasets import is_batched
from tfnb.evidence.live import stored
from tfnb.notebook.editor import Editor
from tfnb.notebook.models import Feed, package_of
from tfnb.notebook.rewrite import CannotPatch
from tfnb.notebook.routes import Usage
from tfnb.notebook.values import UNKNOWN, Call
from tfnb.rules.context import Context
from tfnb.rules.keras import label_forms
from tfnb.rules.rule import Fix, Problem, rule

_LOSSES = {False: "categorical_crossentropy", True: "sparse_categorical_crossentropy"}


@dataclass
class _Target:
    """A feed whose labels and loss are both known."""

    feed: Feed
    compile: Call
    labels: Array
    output: Shape
    loss_is_sparse: bool
    labels_are_sparse: bool
    #: `binary_crossentropy` on a softmax. It takes one-hot rows too, but trains another objective with them.
    loss_is_binary: bool

    @property
    def is_wrong(self) -> bool:
        return self.loss_is_sparse != self.labels_are_sparse

    @property
    def classes(self) -> int:
        return self.output[-1] or 0

    @property
    def obstacle(self) -> str | None:
        labels = self.labels
        if not self.labels_are_sparse:
            return "Its rows are not one-hot, so neither cross-entropy fits." if labels.one_hot is False else None
        if labels.whole is False:
            return "Its values are not whole numbers. For quantities, use one output and a loss such as `mse`."
        if (labels.lowest or 0) < 0 or (labels.highest or 0) >= self.classes:
            return f"Here the classes must be 0 to {self.classes - 1}: renumber them, or add output units."
        return None


@rule(
    "label-loss-mismatch",
    r"must have the same (rank|shape)|must have rank \(ndim\)|Shapes .* are incompatible",
    r"logits and labels must (have the same first dimension|be broadcastable)",
    r"`labels.shape` must equal|Can not squeeze",
)
def check(context: Context) -> Iterator[Problem]:
    targets = list(filter(None, (_target(context, feed) for feed in context.feeds)))
    for target in (target for target in targets if target.is_wrong):
        feed, labels, loss = target.feed, target.labels, target.compile.argument("loss", 1)
        assert loss is not None
        given = context.quote(feed.y.site) + " has" if feed.y else f"The labels of {context.quote(feed.x.site)} have"
        values = f" with values {labels.lowest:g} to {labels.highest:g}" if labels.highest is not None else ""
        seen = f"{given} shape {labels.shape}{values * target.labels_are_sparse}"
        yield Problem(
            feed.call,
            "Labels are integers, but the loss expects one-hot rows"
            if target.labels_are_sparse
            else "Labels are one-hot rows, but the loss expects integers",
            [f"{seen}; {context.subject(feed.call)} outputs {target.output}.", *filter(None, [target.obstacle])],
            loss.value.site if loss.value.is_literal else loss.site,
            [] if target.obstacle else _fixes(context, target, targets),
            certain=_raises(context, target),
        )


def _target(context: Context, feed: Feed) -> _Target | None:
    compile_call, labels = feed.model.compile, context.facts.labels(feed)
    output = context.facts.output_shape(feed.model, context.facts.features(feed))
    if context.failure and not feed.is_validation and context.is_failing(feed.call):
        # A generator's labels, and a subclass's output, show only in the message.
        shape = context.failure.shape_named("target")
        output = output if output and output[-1] else context.failure.shape_named("output")
        # Under an output with more axes, a shape alone does not tell integers from one-hot rows.
        labels = labels or (Array(shape) if shape and output and len(output) == 2 else None)
    loss = compile_call and compile_call.value("loss", 1)
    if compile_call is None or loss is None or labels is None or labels.kind in ("text", "other"):
        return None
    name = label_forms.name_of(context, label_forms.single(loss))
    is_binary = name == "binary_crossentropy" and _ends_in_softmax(feed)
    if not (is_binary or name in _LOSSES.values()) or output is None or (output[-1] or 0) < 2 or labels.rank == 0:
        return None
    row = labels.shape[1:]
    if compatible(row, output[1:]) and row[-1] is not None:
        sparse = False
    elif (compatible(row, output[1:-1]) and not labels.one_hot) or (
        row[-1:] == (1,) and compatible(row[:-1], output[1:-1])
    ):
        sparse = True
    else:
        return None
    # One unbatched one-hot row looks like a batch of integers.
    if feed.y is None and sparse and labels.shape == output[1:] and not is_batched(feed.x.value):
        return None
    return _Target(feed, compile_call, labels, output, name == _LOSSES[True], sparse, is_binary)


def _ends_in_softmax(feed: Feed) -> bool:
    """Then the outputs are classes, and not independent yes-or-no answers."""
    for last in (feed.model.layers or [])[-1:]:
        return last.kind == "Softmax" or last.made.option("activation", int(last.kind == "Dense")) == "softmax"
    return False


def _raises(context: Context, target: _Target) -> bool:
    """Whether Keras is sure to compare these labels with this loss."""
    compile_call, model = target.compile, context.facts.keras_object(target.feed.model.value)
    if compile_call.at.doubtful and compile_call.clock >= context.facts.live.now:
        return False
    if model is not None and compile_call.clock < context.facts.live.now:
        # It may have been compiled again by code that the trace does not show.
        live = stored(model, "loss")
        if live is UNKNOWN or label_forms.name_of_object(live) != _LOSSES[target.loss_is_sparse]:
            return False
    overrides_steps = not getattr(target.feed.model.value, "name", "")
    # In Keras 2, a last axis of one broadcasts against the output in some graphs.
    broadcasts = (
        target.labels_are_sparse
        and target.labels.rank == len(target.output)
        and (context.generation(target.feed.model.value) != 3)
    )
    return not (overrides_steps or broadcasts)


def _fixes(context: Context, target: _Target, targets: list[_Target]) -> list[Fix]:
    sparse, same = target.labels_are_sparse, "The loss that is computed stays the same cross-entropy."
    if target.loss_is_binary:
        same = "The classes are trained with the cross-entropy of a softmax, not as yes-or-no answers."
    alike = [other for other in targets if other.is_wrong and other.labels_are_sparse == sparse and not other.obstacle]
    agreeing = {other.compile for other in targets if not other.is_wrong}
    compiles = list(dict.fromkeys(other.compile for other in alike if other.compile not in agreeing))
    fixes = [
        Fix(f"Use `{_LOSSES[sparse]}`", partial(_swap_loss, context, target, compiles), "changes-results", same),
        Fix(
            "Convert the labels to one-hot rows" if sparse else "Convert the labels to class numbers",
            partial(_convert_labels, context, [other for other in alike if other.compile is target.compile], targets),
            "changes-results",
            f"{same} The labels are converted where the model gets them.",
        ),
    ]
    if target.compile not in compiles:
        return fixes[1:]
    if target.loss_is_binary:
        return fixes[:1]
    again = partial(_compile_again, context, target)
    return [
        *fixes,
        Fix(f"Compile again with `{_LOSSES[sparse]}`", again, "changes-results", same, only_to_spare_training=True),
    ]


def _compile_again(context: Context, target: _Target, editor: Editor) -> None:
    call, sparse = target.feed.call, target.labels_are_sparse
    loss, *metrics = label_forms.dependents(context, target.compile)
    if (
        metrics
        or loss.value.string is None
        or call.at.repeated
        or not label_forms.can_swap(context, target.compile, sparse)
    ):
        raise CannotPatch
    written = [
        f"{argument.name}=" * bool(argument.name)
        + (f'"{_LOSSES[sparse]}"' if argument.value is loss.value else editor.copy(argument, call.site))
        for argument in target.compile.arguments
    ]
    if any(block.manager not in [own.manager for own in call.at.blocks] for block in target.compile.at.blocks):
        raise CannotPatch
    editor.insert_before(call.site.statement, f"{call.subject.text}.compile({', '.join(written)})")


def _swap_loss(context: Context, target: _Target, compiles: list[Call], editor: Editor) -> None:
    swappable = [call for call in compiles if label_forms.can_swap(context, call, target.labels_are_sparse)]
    if target.compile not in swappable:
        raise CannotPatch
    wanted = [usage for call in swappable for usage in label_forms.dependents(context, call)]
    for call in swappable:
        for usage in label_forms.dependents(context, call):
            label_forms.swap(context, editor, usage, wanted, target.labels_are_sparse)


def _convert_labels(context: Context, wrong: list[_Target], targets: list[_Target], editor: Editor) -> None:
    def usage_of(target: _Target) -> Usage:
        return Usage.of(target.feed.call, target.feed.y or target.feed.x)

    editor.prefer_origin = False
    for target in wrong:
        usage, dataset = usage_of(target), context.facts.dataset(target.feed.x.value)
        if any(other.feed.call.site == usage.consumer.site and other.classes != target.classes for other in targets):
            raise CannotPatch
        site = editor.place_for(usage, [usage_of(other) for other in wrong])
        if not target.labels_are_sparse and target.labels.whole is False:
            raise CannotPatch
        if target.feed.y is None:
            if (
                dataset is None
                or not dataset.is_pipeline
                or (target.labels.rank == len(target.output) and target.labels_are_sparse)
            ):
                raise CannotPatch
            tf = editor.spell("tensorflow", site)
            label = (
                f'{tf}.one_hot({tf}.cast(y, "int32"), {target.classes})'
                if target.labels_are_sparse
                else f"{tf}.argmax(y, -1)"
            )
            editor.append(site, f".map(lambda x, y, *weights: (x, {label}, *weights))")
        elif target.labels_are_sparse:
            function = editor.spell(f"{package_of(target.feed.model.value)}.utils.to_categorical", site)
            editor.wrap(site, f"{function}(", f", {target.classes})")
        else:
            editor.wrap(site, f"{editor.spell('numpy.argmax', site)}(", ", axis=-1)")
