/** Takes back a patch as a whole. Ctrl+Z works on one cell only, and the re-run clears the card. */

import { Notification } from '@jupyterlab/apputils';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { rewrite } from './cells';
import type { PatchLog } from './patch-log';
import type { Entry } from './patch-store';
import { attemptAloud, NOTICE_MS, Refusal } from './refusal';

export const UNDONE = 'Undone. Only the text is restored; the kernel keeps what has run.';

export class Undo {
  readonly done = new Signal<this, void>(this);
  private offered: { entry: Entry; notification: string } | null = null;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly log: PatchLog
  ) {
    log.changed.connect(() => {
      if (this.offered && !log.entries.includes(this.offered.entry)) {
        this.withdraw();
      }
    }, this);
  }

  /** The newest patch that changed text, and has not been taken back by hand. */
  get last(): Entry | undefined {
    return this.log.entries.find(entry => entry.edits.length && this.log.side(entry) !== 'before');
  }

  /** The card's patch, if it still stands in the cells. */
  standing(card: string): Entry | undefined {
    return this.log.entries.find(entry => entry.card === card && entry.edits.length && this.log.side(entry) === 'after');
  }

  /** In a notification, for when the sidebar is not there to offer it. */
  offer(entry: Entry): void {
    this.withdraw();
    const cells = entry.edits.length === 1 ? '1 cell' : `${entry.edits.length} cells`;
    const callback = (event: MouseEvent) => {
      // The offer outlives a refusal: the person may take back their own edit, and try again.
      event.preventDefault();
      this.takeBackAndNotify(entry);
    };
    const notification = Notification.info(
      `tfnb changed ${cells} in ${this.panel.title.label}. Undo restores the text only.`,
      { autoClose: false, actions: [{ label: 'Undo', callback }] }
    );
    this.offered = { entry, notification };
  }

  takeBack(entry: Entry | undefined): void {
    if (!entry) {
      throw new Refusal('There is no tfnb patch to undo in this notebook.');
    }
    const changes = entry.edits.map(({ cell, before, after }) => ({ cell, before: after, after: before }));
    rewrite(this.panel.content, changes);
    this.log.remove(entry);
    this.done.emit();
  }

  takeBackAndNotify(entry = this.last): void {
    void attemptAloud(() => {
      this.takeBack(entry);
      Notification.success(UNDONE, { autoClose: NOTICE_MS });
    });
  }

  dispose(): void {
    this.withdraw();
    Signal.clearData(this);
  }

  private withdraw(): void {
    if (this.offered) {
      Notification.dismiss(this.offered.notification);
    }
    this.offered = null;
  }
}
