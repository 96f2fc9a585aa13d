"""Imported once, by the process that the shells are forked from."""

import contextlib
import gc
import importlib

from tfnb.rules import catalogue

for module in (
    "IPython",
    "pytest",
    "tensorflow",
    "keras",
    "tf_keras",
    "tensorflow_hub",
    "pandas",
    "sklearn.model_selection",
    "tfnb.card",
    "tfnb.kernel.extension",
    "tfnb.kernel.inquiry",
):
    with contextlib.suppress(ImportError):
        importlib.import_module(module)

catalogue()
# Keeps the collector from copying every page of the parent in each child.
gc.freeze()
