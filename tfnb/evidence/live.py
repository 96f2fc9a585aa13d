"""Finds the live object behind a traced value, without running any of the person's code."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from tfnb.evidence.locate import Halt, passed_values
from tfnb.notebook.program import Program
from tfnb.notebook.values import UNKNOWN, Derived, Entries, Items, Symbol, Value


def package_of(thing: Any) -> str:
    return str(type(thing).__module__).partition(".")[0]


def inherits(thing: Any, package: str | tuple[str, ...], *names: str) -> bool:
    """`isinstance` by name, so that no library has to be imported."""
    return any(kind.__name__ in names and str(kind.__module__).startswith(package) for kind in type(thing).__mro__)


def stored(thing: Any, name: str) -> Any:
    """An attribute from the object's own dict: no property and no `__getattr__` runs."""
    try:
        return object.__getattribute__(thing, "__dict__").get(name, UNKNOWN)
    except (AttributeError, TypeError):
        return UNKNOWN


class Live:
    def __init__(self, program: Program, namespace: Mapping[str, Any], halts: Sequence[Halt] = ()) -> None:
        self._objects: dict[Value, Any] = {}
        self.now = max([program.now, *(event.clock for halt in halts for event in halt.candidates if event.bindings)])
        for stop, candidates in reversed(halts):
            for event in candidates:
                for value, thing in (len(candidates) == 1 and passed_values(event, stop)) or ():
                    self._bind(value, thing)
                for name, value in (event.bindings or {}).items():
                    self._bind(value, stop.names.get(name, namespace.get(name, UNKNOWN)))
        rebound = (
            program.failed_step.writes if program.failed_step and _is_compound(program.failed_step.site.node) else {}
        )
        for name, value in program.names_now.items():
            if ("name", name) not in rebound:
                self._bind(value, namespace.get(name, UNKNOWN))

    def _bind(self, value: Value, thing: Any) -> None:
        if thing is UNKNOWN or value in self._objects or isinstance(value, Symbol):
            return
        self._objects[value] = thing
        if isinstance(value, Entries) and type(thing) is dict:
            for key, entry in value.entries.items():
                self._bind(entry, thing.get(key, UNKNOWN))
        elif isinstance(value, Items) and type(thing) in (list, tuple) and value.complete:
            for item, element in zip(value.items, thing, strict=False):
                self._bind(item, element)
        for name, attribute in value.attributes.items():
            self._bind(attribute, stored(thing, name))

    def of(self, value: Value) -> Any:
        """The object, or UNKNOWN."""
        if value in self._objects:
            return self._objects[value]
        if isinstance(value, Derived) and value.operator == "attribute":
            return stored(self.of(value.inputs[0]), value.detail)
        if isinstance(value, Derived) and value.operator == "item" and value.inputs[1].constant is not UNKNOWN:
            base, key = self.of(value.inputs[0]), value.inputs[1].constant
            if type(base) is dict:
                return base.get(key, UNKNOWN)
            if type(base) in (list, tuple) and type(key) is int and -len(base) <= key < len(base):
                return base[key]
        return value.constant

    def is_outdated(self, value: Value, clock: int) -> bool:
        """Whether code that has not run yet changes this object's contents before `clock`."""
        return any(self.now <= change < clock for change in value.owner.changes)


def _is_compound(node: ast.stmt) -> bool:
    return hasattr(node, "body")
