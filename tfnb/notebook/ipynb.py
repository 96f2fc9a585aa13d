"""Reads the code cells of a saved notebook. Plain `json`: importing nbformat takes two seconds."""

from __future__ import annotations

import json
from pathlib import Path

from tfnb.notebook.cells import Cell, anonymous_id


class UnreadableNotebook(ValueError):
    pass


def read_cells(path: Path) -> list[Cell]:
    try:
        stored = json.loads(path.read_bytes())["cells"]
        return [_cell(cell, number) for number, cell in enumerate(stored) if cell["cell_type"] == "code"]
    except (OSError, ValueError, RecursionError) as error:
        raise UnreadableNotebook(f"{path} cannot be read as JSON: {error}") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise UnreadableNotebook(f"{path} is not a notebook in format 4") from error


def _cell(stored: dict, number: int) -> Cell:
    cell_id = stored.get("id") or stored.get("metadata", {}).get("id") or anonymous_id(f"saved cell {number}")
    return Cell(str(cell_id), "".join(stored["source"]))
