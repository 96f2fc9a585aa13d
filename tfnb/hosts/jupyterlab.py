"""The kernel's end of the comm that tfnb's JupyterLab extension opens. docs/extension.md lists the messages."""

from __future__ import annotations

import contextlib
import logging
from typing import Any, Protocol

from tfnb.notebook.cells import Cell

TARGET = "tfnb"
log = logging.getLogger("tfnb")


class Desk(Protocol):
    """What a page may ask of the kernel. None of it runs the person's code."""

    token: str

    def take_cells(self, cells: list[Cell]) -> None: ...
    def refreshed(self, card_id: str) -> dict[str, Any] | None: ...
    def allow(self, card_id: str | None = None) -> bool: ...


class LabChannel:
    def __init__(self, kernel: Any, desk: Desk) -> None:
        self._manager = getattr(kernel, "comm_manager", None)
        self._desk = desk
        self._comms: list[Any] = []
        if self._manager is not None:
            self._manager.register_target(TARGET, self._opened)

    def close(self) -> None:
        if self._manager is not None:
            with contextlib.suppress(KeyError):
                self._manager.unregister_target(TARGET, self._opened)
        for comm in self._comms:
            comm.close()

    def _opened(self, comm: Any, _message: dict[str, Any]) -> None:
        self._comms.append(comm)
        comm.on_msg(lambda message: self._received(comm, message["content"]["data"]))
        comm.send({"type": "hello", "token": self._desk.token})

    def _received(self, comm: Any, request: dict[str, Any]) -> None:
        reply: dict[str, Any] = {}
        try:
            reply = self._answer(request)
        except Exception:
            log.exception("A message from the page could not be handled")
        if isinstance(request, dict) and "request" in request:
            comm.send({"type": "reply", "request": request["request"], **reply})

    def _answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if "cells" in request:
            self._desk.take_cells([Cell(str(cell["id"]), str(cell["text"])) for cell in request["cells"]])
        if request["type"] == "refresh":
            return {"bundle": self._desk.refreshed(str(request["card"]))}
        if request["type"] == "allow":
            return {"allowed": self._desk.allow(str(request["card"]))}
        return {}
