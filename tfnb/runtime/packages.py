"""Which Keras each import leads to. Nothing here imports TensorFlow."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass

from tfnb.notebook.names import keras_package

LEGACY_SWITCH = "TF_USE_LEGACY_KERAS"
LEGACY_VALUES = ("1", "true", "True")


@dataclass(frozen=True)
class Packages:
    """The defaults describe the newest releases."""

    keras: int = 3
    #: The generation behind `tf.keras`; None while nothing has made TensorFlow choose.
    tf_keras_is: int | None = None
    has_tf_keras: bool = True
    legacy_switch: bool = False

    @classmethod
    def installed(cls) -> Packages:
        version = _version("keras")
        return cls(
            keras=int(version.partition(".")[0]) if version else 3,
            tf_keras_is=_chosen_generation(),
            has_tf_keras=_version("tf_keras") is not None,
            legacy_switch=os.environ.get(LEGACY_SWITCH) in LEGACY_VALUES,
        )

    def generation(self, path: str, notebook_sets_switch: bool = False) -> int | None:
        """2 or 3 for a path that leads into Keras."""
        package = keras_package(path)
        if package is None:
            return None
        if package == "keras":
            return self.keras
        if package in ("tf_keras", "tensorflow.python.keras"):
            return 2
        return self.tf_keras_is or (2 if self.legacy_switch or notebook_sets_switch else self.keras)


def _version(package: str) -> str | None:
    loaded = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    if isinstance(loaded, str):
        return loaded
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _chosen_generation() -> int | None:
    """`tf.keras` is a lazy module that decides once; setting the switch afterwards does nothing."""
    lazy = getattr(sys.modules.get("tensorflow"), "__dict__", {}).get("keras")
    names = object.__getattribute__(lazy, "__dict__") if lazy is not None else {}
    if "Model" not in names:
        return None
    return 3 if ".models.model" in names["Model"].__module__ else 2
