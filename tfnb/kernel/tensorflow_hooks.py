"""All that tfnb wraps in TensorFlow. Each name is private, and its absence costs only the feature behind it."""

from __future__ import annotations

import functools
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol

from tfnb.runtime.tensorflow_state import CONTEXT_MODULE, TPU_MODULE, loaded

_INITIALIZE, _START = "initialize_tpu_system_impl", "ensure_initialized"
#: The methods and properties of the context that refuse a change once the runtime has started.
_SETTINGS = (
    *("set_memory_growth", "set_visible_devices", "set_logical_device_configuration"),
    *("intra_op_parallelism_threads", "inter_op_parallelism_threads"),
)
_CONNECTIONS = frozenset({"connect_to_cluster", "connect_to_remote_host"})
#: These start the runtime too, but are how a notebook finds a TPU and sets it up.
_SET_UP = frozenset({_INITIALIZE, "shutdown_tpu_system_impl", "list_logical_devices", *_CONNECTIONS})


class Listener(Protocol):
    def before_start(self, is_set_up: bool) -> None:
        """Called before each op until `release_ops`. What it raises stops the op."""

    def before_initialization(self) -> None: ...
    def after_initialization(self, error: Exception | None) -> None: ...
    def after_refusal(self, setting: str, error: RuntimeError) -> None: ...


class TensorFlowHooks:
    """Also a finder in `sys.meta_path`. It finds nothing: each import only lets it see whether TensorFlow is there."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._waiting: dict[str, Callable[[Any], Any]] = {
            _START: self._wrap_start,
            _INITIALIZE: self._wrap_initialization,
            **{name: functools.partial(self._wrap_setting, name) for name in _SETTINGS},
        }
        self._wrapped: dict[str, tuple[object, object, object]] = {}

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        self.find_spec("", None)

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if CONTEXT_MODULE not in sys.modules:
            return
        for name in list(self._waiting):
            owner = sys.modules.get(TPU_MODULE) if name == _INITIALIZE else loaded(CONTEXT_MODULE, "Context")
            original = getattr(owner, "__dict__", {}).get(name)
            if original is not None and (wrap := self._waiting.pop(name, None)):
                wrapper = _wrapped(original, wrap)
                self._wrapped[name] = owner, original, wrapper
                setattr(owner, name, wrapper)
        self._stop_waiting()

    def release_ops(self) -> None:
        self._remove(_START)

    def remove(self) -> None:
        for name in (_START, _INITIALIZE, *_SETTINGS):
            self._remove(name)

    def _remove(self, name: str) -> None:
        self._waiting.pop(name, None)
        self._stop_waiting()
        owner, original, wrapper = self._wrapped.pop(name, (None, None, None))
        # Where another tool has wrapped the wrapper, it stays, and only passes the call on.
        if owner is not None and vars(owner).get(name) is wrapper:
            setattr(owner, name, original)

    def _stop_waiting(self) -> None:
        if not self._waiting and self in sys.meta_path:
            # A new list: an import that is walking the old one would skip a finder.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def _wrap_start(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def ensure_initialized(context: Any) -> Any:
            __tracebackhide__ = True
            if _START in self._wrapped:
                stack = traceback.walk_stack(sys._getframe())
                self._listener.before_start(any(_is_in(frame, _SET_UP) for frame, _ in stack))
            return original(context)

        return ensure_initialized

    def _wrap_initialization(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def initialize(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            if _INITIALIZE not in self._wrapped:
                return original(*arguments, **keywords)
            self._listener.before_initialization()
            try:
                topology = original(*arguments, **keywords)
            except Exception as error:
                self._listener.after_initialization(error)
                raise
            self._listener.after_initialization(None)
            return topology

        return initialize

    def _wrap_setting(self, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
        def configure(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            try:
                return original(*arguments, **keywords)
            except RuntimeError as error:
                if name in self._wrapped:
                    self._listener.after_refusal(name, error)
                raise

        return configure


def _wrapped(original: Any, wrap: Callable[[Any], Any]) -> object:
    if isinstance(original, property):
        return original.setter(wrap(original.fset))
    return functools.wraps(original)(wrap(original))


def _is_in(frame: FrameType, functions: frozenset[str]) -> bool:
    return frame.f_code.co_name in functions and str(frame.f_globals.get("__name__")).startswith("tensorflow.")


def is_failed_connection(error: BaseException) -> bool:
    return any(_is_in(frame, _CONNECTIONS) for frame, _ in traceback.walk_tb(error.__traceback__))


def initialize_tpu(address: str) -> None:
    """The lines that a patch would insert, for the gate's `auto` setting."""
    tf = sys.modules["tensorflow"]
    # The first op may be met while a `tf.function` is traced.
    with tf.init_scope():
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=address)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
