/** All that tfnb knows about one notebook panel, and what its cards can ask for. */

import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import { JSONExt, type JSONObject } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

import { type Card, doesTheSame, MIME_TYPE, parseCard, type Patch, VERSION } from './card';
import { checkChanges, requireCell, rewrite, snapshot } from './cells';
import { Channel } from './channel';
import { Refusal } from './refusal';
import { runCells, runPlan, stillToRun } from './run';
import { Undo } from './undo';

/** A card where it stands in an output. */
export interface Shown {
  readonly card: Card;
  readonly isDisposed: boolean;
  store(bundle: JSONObject): void;
  say(message: string): void;
}

const LOADS_TFNB = /load_ext\s+tfnb\b/;
const LOAD_AGAIN = 'Run `%load_ext tfnb` and then the cell for a new card.';
const RUN_AGAIN = 'Run the cell again for a new card.';

export class Controller {
  readonly changed = new Signal<this, void>(this);
  readonly undo: Undo;
  /** The card whose click is being carried out. There is one at a time, so that plans cannot interleave. */
  worker: Shown | null = null;

  private readonly channel: Channel;
  private readonly refreshed = new Set<string>();
  private isBatchAnnounced = false;

  constructor(readonly panel: NotebookPanel) {
    this.channel = new Channel(panel.sessionContext);
    this.undo = new Undo(panel);
    this.channel.changed.connect(() => this.changed.emit(), this);
    this.undo.changed.connect(() => {
      this.sendCells();
      this.changed.emit();
    }, this);
    panel.context.model.contentChanged.connect(() => {
      if (this.undo.isAvailable) {
        this.changed.emit();
      }
    }, this);
    NotebookActions.executionScheduled.connect((_, { notebook }) => {
      if (notebook === panel.content) {
        this.announceBatch();
      }
    }, this);
    NotebookActions.executed.connect((_, { notebook, cell }) => {
      const { type, sharedModel } = cell.model;
      if (notebook === panel.content && type === 'code' && LOADS_TFNB.test(sharedModel.getSource())) {
        this.connect();
      }
    }, this);
    panel.disposed.connect(() => {
      Signal.clearData(this);
      this.undo.dispose();
      this.channel.dispose();
    }, this);
  }

  connect(): void {
    void this.channel.open();
  }

  /** Why the card cannot act on this notebook; null if it is live. */
  whyInert(card: Card): string | null {
    const { kernel, token, isOpening } = this.channel;
    if (card.version !== VERSION) {
      return 'This card is from another version of tfnb, so only Copy works.';
    }
    if (!kernel) {
      return 'The notebook has no kernel, so only Copy works.';
    }
    if (card.token === token) {
      return null;
    }
    if (isOpening) {
      return 'Waiting for the kernel…';
    }
    if (!kernel.handleComms) {
      return 'Another notebook or console holds the connection to this kernel, so only Copy works.';
    }
    const [event, advice] = token === null ? ['unloaded', LOAD_AGAIN] : ['reloaded', RUN_AGAIN];
    return `This card is from an earlier kernel, or tfnb has been ${event}, so only Copy works. ${advice}`;
  }

  /** The kernel may have made the card from the saved file, which lacks what was typed since. */
  refreshOnce(shown: Shown): void {
    if (!this.refreshed.has(shown.card.id)) {
      this.refreshed.add(shown.card.id);
      // The card stays as it is, and a click asks again.
      this.refresh(shown).catch(() => undefined);
    }
  }

  apply(shown: Shown, patch: Patch, run: boolean): Promise<void> {
    return this.exclusively(shown, async () => {
      const notebook = this.panel.content;
      checkChanges(notebook, patch.edits);
      const card = await this.refresh(shown);
      if (shown.isDisposed) {
        return;
      }
      checkChanges(notebook, patch.edits);
      if (!card.patches.some(fresh => doesTheSame(fresh, patch))) {
        throw new Refusal('Nothing was changed: the patch or its plan is different now. Read it, then click again.');
      }
      // Refuses while the text is still untouched, if a cell of the plan is missing.
      const rest = stillToRun(this.panel, patch);
      if (patch.edits.length) {
        rewrite(notebook, patch.edits);
        this.undo.offer(card.id, patch);
      }
      if (!run) {
        shown.say(`Applied. ${rest}`);
        return;
      }
      shown.say(patch.restart ? 'Applied. Restarting the kernel…' : 'Applied. Running…');
      const finished = await runPlan(this.panel, this.channel, patch);
      shown.say(finished ? 'Applied and run.' : 'Applied, but the run stopped before its end.');
    });
  }

  runAnyway(shown: Shown): Promise<void> {
    return this.exclusively(shown, async () => {
      const { id, cell } = shown.card;
      requireCell(this.panel.content, cell);
      const { allowed } = await this.channel.ask(() => ({ type: 'allow', card: id }));
      if (allowed !== true) {
        throw new Refusal(`The kernel no longer knows this card. ${RUN_AGAIN}`);
      }
      await runCells(this.panel, [requireCell(this.panel.content, cell)]);
    });
  }

  private async exclusively(shown: Shown, work: () => Promise<void>): Promise<void> {
    if (this.worker || this.whyInert(shown.card) !== null) {
      return;
    }
    this.worker = shown;
    this.changed.emit();
    shown.say(this.channel.kernel?.status === 'busy' ? 'Waiting for the kernel, which is busy…' : 'Checking…');
    try {
      await work();
    } finally {
      this.worker = null;
      this.changed.emit();
    }
  }

  /** Has the kernel make the card again for the cells of this moment, and stores it. */
  private async refresh(shown: Shown): Promise<Card> {
    let cells = snapshot(this.panel.content);
    const { bundle } = await this.channel.ask(() => {
      cells = snapshot(this.panel.content);
      return { type: 'refresh', card: shown.card.id, cells };
    });
    if (!bundle || !JSONExt.isObject(bundle)) {
      throw new Refusal(`Nothing was changed: the kernel no longer knows this card. ${RUN_AGAIN}`);
    }
    if (!shown.isDisposed && !JSONExt.deepEqual(cells, snapshot(this.panel.content))) {
      // The person typed while the kernel was planning.
      return this.refresh(shown);
    }
    shown.store(bundle);
    return parseCard(bundle[MIME_TYPE]);
  }

  /** Run All schedules all of its cells in one go; the first of them speaks for the rest. */
  private announceBatch(): void {
    if (!this.isBatchAnnounced) {
      this.isBatchAnnounced = true;
      queueMicrotask(() => (this.isBatchAnnounced = false));
      this.sendCells();
    }
  }

  private sendCells(): void {
    if (this.channel.token !== null) {
      this.channel.send({ type: 'cells', cells: snapshot(this.panel.content) });
    }
  }
}
