"""Loads tfnb into a shell, and takes all of it out again."""

from __future__ import annotations

import logging
from contextlib import ExitStack
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import InteractiveShell

from tfnb.hosts.jupyterlab import LabChannel
from tfnb.kernel import guard, magics
from tfnb.kernel.session import Session
from tfnb.kernel.watcher import Watcher

# tfnb's own faults stay out of the person's cell unless they turn logging on.
logging.getLogger("tfnb").addHandler(logging.NullHandler())

_loaded: WeakKeyDictionary[InteractiveShell, ExitStack] = WeakKeyDictionary()


def load(shell: InteractiveShell) -> None:
    unload(shell)
    undo = _loaded[shell] = ExitStack()
    session = Session(shell)
    watcher = Watcher(shell, session)
    for event, hook in (("pre_run_cell", watcher.before_cell), ("post_run_cell", watcher.after_cell)):
        shell.events.register(event, hook)
        undo.callback(shell.events.unregister, event, hook)
    # First, so that IPython's own clean-up then sees the cell without the marker.
    shell.input_transformers_cleanup.insert(0, guard.hide_marker)
    undo.callback(_remove, shell, "input_transformers_cleanup", guard.hide_marker)
    shell.ast_transformers.append(gate := guard.Gate(watcher.should_stop))
    undo.callback(_remove, shell, "ast_transformers", gate)
    for kind, name, function in magics.of(session):
        shell.register_magic_function(function, kind, name)
        undo.callback(shell.magics_manager.magics[kind].pop, name, None)
    undo.callback(LabChannel(getattr(shell, "kernel", None), session).close)


def unload(shell: InteractiveShell) -> None:
    if undo := _loaded.pop(shell, None):
        undo.close()


def _remove(shell: InteractiveShell, hooks: str, hook: object) -> None:
    current = getattr(shell, hooks)
    if hook in current:
        current.remove(hook)
