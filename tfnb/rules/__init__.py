"""The catalogue: one fault a file, found by walking this package."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from tfnb.rules.rule import Rule


@cache
def catalogue() -> tuple[Rule, ...]:
    modules = (importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}."))
    rules = {member.name: member for module in modules for member in vars(module).values() if isinstance(member, Rule)}
    return tuple(rules[name] for name in sorted(rules))
