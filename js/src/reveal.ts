/** Takes the person to a line of a cell. */

import type { CodeCell } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { DockPanel } from '@lumino/widgets';

import type { Cause } from './card';
import { findCell, textOf } from './cells';
import { Refusal } from './refusal';

export type Place = Pick<Cause, 'cell'> & Partial<Cause>;

/** Without a line, the cell only becomes the active one. */
export async function reveal(panel: NotebookPanel, place: Place): Promise<void> {
  const notebook = panel.content;
  const cell = findCell(notebook, place.cell);
  if (!cell) {
    throw new Refusal('That cell is no longer in the notebook.');
  }
  bringToFront(panel);
  const index = notebook.widgets.indexOf(cell);
  notebook.deselectAll();
  notebook.activeCellIndex = index;
  cell.inputHidden = false;
  // A later scroll rejects this one.
  await notebook.scrollToItem(index).catch(() => undefined);
  // In a windowed notebook, a cell has no editor until it has been in view.
  await cell.ready;
  if (place.line !== undefined && notebook.activeCell === cell) {
    notebook.mode = 'edit';
    select(cell, place.line - 1, place.text ?? '');
  }
}

/** The sidebar goes on showing a notebook that is behind another document's tab. */
function bringToFront(panel: NotebookPanel): void {
  if (panel.isHidden && panel.parent instanceof DockPanel) {
    panel.parent.selectWidget(panel);
  }
}

function select(cell: CodeCell, expected: number, text: string): void {
  const lines = textOf(cell).split('\n');
  // Lines may have been added or removed above it since.
  const [nearest] = [...lines.keys()]
    .filter(index => text.trim() !== '' && lines[index]?.trim() === text.trim())
    .sort((one, other) => Math.abs(one - expected) - Math.abs(other - expected));
  const line = nearest ?? Math.min(expected, lines.length - 1);
  const content = lines[line] ?? '';
  const start = { line, column: content.length - content.trimStart().length };
  cell.editor?.focus();
  cell.editor?.setSelection({ start: { line, column: content.length }, end: start });
  cell.editor?.revealPosition(start);
}
