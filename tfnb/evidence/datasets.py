"""Facts about a `tf.data` pipeline or a folder loader. No record is ever taken from one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tfnb.evidence.arrays import Array, Shape, kind_of_dtype
from tfnb.evidence.live import inherits, stored
from tfnb.notebook.values import Call, Items, Value

BATCHING_METHODS = frozenset({"batch", "padded_batch", "ragged_batch", "bucket_by_sequence_length"})
#: Methods after which the elements have the shapes that they had before.
_KEEPING_METHODS = frozenset("shuffle prefetch cache take skip repeat filter shard concatenate with_options".split())
_UNBATCHED_SOURCES = ("from_tensor_slices", "list_files", "range", "TFRecordDataset", "TextLineDataset")


@dataclass(frozen=True)
class Dataset:
    """One element, as the model receives it."""

    features: Array | None = None
    labels: Array | None = None
    #: A `tf.data.Dataset`, not a Keras iterator.
    is_pipeline: bool = True


def describe_dataset(thing: Any) -> Dataset | None:
    if inherits(thing, "tensorflow", "DatasetV2"):
        spec = thing.element_spec
        features, labels = spec[:2] if type(spec) is tuple and len(spec) in (2, 3) else (spec, None)
        return Dataset(_of_spec(features), _of_spec(labels))
    if inherits(thing, ("keras", "tf_keras"), "DirectoryIterator", "DataFrameIterator"):
        mode, classes, shape = (stored(thing, name) for name in ("class_mode", "class_indices", "image_shape"))
        labels = None
        if mode in ("categorical", "sparse") and type(classes) is dict:
            one_hot = Array((None, len(classes)), "float", 0, 1, whole=True, one_hot=True)
            labels = one_hot if mode == "categorical" else Array((None,), "float", 0, len(classes) - 1, whole=True)
        return Dataset(Array((None, *shape)) if type(shape) is tuple else None, labels, is_pipeline=False)
    return None


def _of_spec(spec: Any) -> Array | None:
    if not inherits(spec, "tensorflow", "TensorSpec") or spec.shape.rank is None:
        return None
    kind = kind_of_dtype(spec.dtype.name)
    return Array(tuple(spec.shape), kind, whole=kind == "integer" or None)


def stages(value: Value) -> list[Call]:
    """The calls of a pipeline, from its last to its source."""
    calls = []
    current: Value | None = value
    while isinstance(current, Call):
        calls.append(current)
        current = current.receiver
    return calls


def is_pipeline(value: Value) -> bool:
    calls = stages(value)
    return bool(calls) and (calls[-1].name.startswith("tensorflow.data.") or _is_loader(calls[-1]))


def _is_loader(call: Call) -> bool:
    return call.name.startswith("keras.") and "dataset_from_" in call.name


def is_batched(value: Value) -> bool | None:
    """What the pipeline's code says: False if its source gives single records, and nothing groups them."""
    for call in stages(value):
        if call.method in BATCHING_METHODS:
            return True
        if call.method == "unbatch" or (
            call.name.startswith("tensorflow.data.") and call.name.endswith(_UNBATCHED_SOURCES)
        ):
            return False
        if _is_loader(call):
            return call.option("batch_size", default=32) is not None
        if call.method not in (*_KEEPING_METHODS, "map"):
            return None
    return None


def _reshaped(dataset: Dataset, change: Callable[[Shape], Shape]) -> Dataset:
    features, labels = (part and replace(part, shape=change(part.shape)) for part in (dataset.features, dataset.labels))
    return Dataset(features, labels)


def infer_dataset(
    value: Value, dataset: Callable[[Value], Dataset | None], array: Callable[[Value], Array | None]
) -> Dataset | None:
    if not isinstance(value, Call):
        return None
    if value.name == "tensorflow.data.Dataset.from_tensor_slices" and (given := value.value("tensors", 0)):
        parts = list(given.members())[:2] if isinstance(given, Items) and len(given.items) in (2, 3) else [given]
        features, labels = [*map(array, parts), None][:2]
        return _reshaped(Dataset(features, labels), lambda shape: shape[1:])
    source = dataset(value.receiver) if value.receiver is not None else None
    if source is None or not source.is_pipeline:
        return None
    if value.method == "batch":
        return _reshaped(source, lambda shape: (None, *shape))
    return source if value.method in _KEEPING_METHODS else Dataset() if value.method == "map" else None
