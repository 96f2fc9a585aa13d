"""Linux's own record of the processes that it killed for memory."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from tfnb.runtime import machine

_KILLS = re.compile(r"^oom_kill (\d+)", re.M)


def count_memory_kills() -> int | None:
    """Those in this process's control group; None where the system does not tell."""
    counter = _counter(machine.ROOT)
    found = _KILLS.search(machine.read_text(counter)) if counter else None
    return int(found[1]) if found else None


@cache
def _counter(root: Path) -> Path | None:
    groups = dict(re.findall(r"^\d+:([^:]*):/(.*)$", machine.read_text(root / "proc/self/cgroup"), re.M))
    places = (("", "sys/fs/cgroup", "memory.events"), ("memory", "sys/fs/cgroup/memory", "memory.oom_control"))
    # In a container the mount's root is the group itself, whatever its name outside.
    files = (root / mount / group / name for key, mount, name in places for group in (groups.get(key, ""), ""))
    return next((file for file in files if _KILLS.search(machine.read_text(file))), None)
