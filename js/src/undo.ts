/** Takes back a notebook's last patch as a whole. Ctrl+Z works on one cell only, and the re-run clears the card. */

import { Notification } from '@jupyterlab/apputils';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import type { Patch } from './card';
import { type Change, findCell, rewrite, textOf } from './cells';
import { explain } from './refusal';

export const UNDONE = 'Undone. Only the text is restored; the kernel keeps what has run.';
const NOTICE_MS = 8000;

export class Undo {
  readonly changed = new Signal<this, void>(this);
  private last: { card: string; changes: Change[]; notification: string } | null = null;

  constructor(private readonly panel: NotebookPanel) {}

  get isAvailable(): boolean {
    return this.last !== null;
  }

  /** Whether the last patch is this card's, and still stands in the cells. */
  stands(card: string): boolean {
    const holds = (change: Change) => {
      const cell = findCell(this.panel.content, change.cell);
      return cell !== undefined && textOf(cell) === change.before;
    };
    return this.last?.card === card && this.last.changes.every(holds);
  }

  offer(card: string, { edits }: Patch): void {
    this.forget();
    const cells = edits.length === 1 ? '1 cell' : `${edits.length} cells`;
    const callback = (event: MouseEvent) => {
      // The offer outlives a refusal: the person may take back their own edit, and try again.
      event.preventDefault();
      this.takeBackAndNotify();
    };
    const notification = Notification.info(
      `tfnb changed ${cells} in ${this.panel.title.label}. Undo restores the text only.`,
      { autoClose: false, actions: [{ label: 'Undo', callback }] }
    );
    const changes = edits.map(({ cell, before, after }) => ({ cell, before: after, after: before }));
    this.last = { card, changes, notification };
    this.changed.emit();
  }

  takeBack(): void {
    rewrite(this.panel.content, this.last?.changes ?? []);
    this.forget();
    this.changed.emit();
  }

  /** For callers that have no status line. */
  takeBackAndNotify(): void {
    try {
      this.takeBack();
      Notification.success(UNDONE, { autoClose: NOTICE_MS });
    } catch (error) {
      Notification.warning(explain(error), { autoClose: NOTICE_MS });
    }
  }

  dispose(): void {
    this.forget();
    Signal.clearData(this);
  }

  private forget(): void {
    if (this.last) {
      Notification.dismiss(this.last.notification);
    }
    this.last = null;
  }
}
