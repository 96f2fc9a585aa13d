"""A fault in tfnb costs the card, never the cell."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("tfnb")
# tfnb's own faults stay out of the person's cell unless they turn logging on.
log.addHandler(logging.NullHandler())


@contextmanager
def harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("tfnb failed")
