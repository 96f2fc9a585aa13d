"""Loads tfnb into a shell, and takes all of it out again."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import InteractiveShell

from tfnb import __version__
from tfnb.hosts.jupyterlab import LabChannel
from tfnb.hosts.saved import SavedNotebook
from tfnb.kernel import guard, magics
from tfnb.kernel.faults import harmless
from tfnb.kernel.history import History
from tfnb.kernel.session import Session
from tfnb.kernel.settings import read_settings
from tfnb.kernel.tpu_gate import TpuGate
from tfnb.kernel.watcher import Watcher, running_cell
from tfnb.runtime import report
from tfnb.runtime.journal import Journal, Owner, take_crash

_loaded: WeakKeyDictionary[InteractiveShell, ExitStack] = WeakKeyDictionary()


def load(shell: InteractiveShell) -> None:
    unload(shell)
    undo = _loaded[shell] = ExitStack()
    settings, saved, cell = read_settings(shell), SavedNotebook(shell.user_ns), running_cell()
    shell.configurables.append(settings)
    undo.callback(_remove, shell, "configurables", settings)
    inputs = shell.history_manager.input_hist_raw if shell.history_manager else []
    session = Session(shell, History(saved, inputs[:-1] if cell and cell.store_history else inputs))
    owner = Owner(saved.name and str(Path(shell.starting_dir or "", saved.name)), _connection_file(shell))
    gate, journal = TpuGate(settings, shell.user_global_ns), Journal(owner)
    watcher = Watcher(shell, session, gate, journal)
    _hook(shell, watcher, undo)
    for kind, name, function in magics.of(session, gate):
        shell.register_magic_function(function, kind, name)
        undo.callback(shell.magics_manager.magics[kind].pop, name, None)
    undo.callback(LabChannel(getattr(shell, "kernel", None), session).close)
    with harmless():
        undo.callback(gate.remove)
        watcher.late_load = gate.arm()
    with harmless():
        watcher.crash = take_crash(owner, saved.cells)
        undo.callback(journal.close)
        journal.open(session.history.runs)
    if cell is not None:
        with harmless():
            print(f"tfnb {__version__}: {report.headline()}")
        watcher.join(cell)


def unload(shell: InteractiveShell) -> None:
    if undo := _loaded.pop(shell, None):
        undo.close()


def _hook(shell: InteractiveShell, watcher: Watcher, undo: ExitStack) -> None:
    for event, hook in (("pre_run_cell", watcher.before_cell), ("post_run_cell", watcher.after_cell)):
        shell.events.register(event, hook)
        undo.callback(shell.events.unregister, event, hook)
    # First, so that IPython's own clean-up then sees the cell without the marker.
    shell.input_transformers_cleanup.insert(0, guard.hide_marker)
    undo.callback(_remove, shell, "input_transformers_cleanup", guard.hide_marker)
    shell.ast_transformers.append(stopper := guard.Stopper(watcher.should_stop))
    undo.callback(_remove, shell, "ast_transformers", stopper)


def _connection_file(shell: InteractiveShell) -> str:
    application = getattr(getattr(shell, "kernel", None), "parent", None)
    return str(getattr(application, "abs_connection_file", ""))


def _remove(shell: InteractiveShell, hooks: str, hook: object) -> None:
    current = getattr(shell, hooks)
    if hook in current:
        current.remove(hook)
