/** All that tfnb knows about one notebook panel, and what its cards can ask for. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { JSONExt, type JSONObject } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

import { type Card, type Cause, doesTheSame, MIME_TYPE, parseCard, type Patch, VERSION } from './card';
import { checkChanges, requireCell, rewrite, snapshot } from './cells';
import { Channel } from './channel';
import { Executions } from './executions';
import { KernelState } from './kernel-state';
import { Loader } from './loader';
import { markCauses } from './marks';
import { Outcomes } from './outcomes';
import { storeCard } from './outputs';
import { PatchLog } from './patch-log';
import { attemptAloud, Refusal } from './refusal';
import { reveal } from './reveal';
import { runCells, runPlan, stillToRun } from './run';
import type { Settings } from './settings';
import { Undo } from './undo';

const LOAD_AGAIN = 'Run `%load_ext tfnb` and then the cell for a new card.';
const RUN_AGAIN = 'Run the cell again for a new card.';

export class Controller {
  readonly changed = new Signal<this, void>(this);
  /** How a click is getting on, for every widget that shows the card. */
  readonly said = new Signal<this, { card: string; message: string }>(this);
  readonly channel: Channel;
  readonly executions: Executions;
  readonly loader: Loader;
  readonly state: KernelState;
  readonly log: PatchLog;
  readonly undo: Undo;
  /** The id of the card whose click is being carried out. There is one at a time, so that plans cannot interleave. */
  worker: string | null = null;

  private readonly outcomes: Outcomes;
  private readonly refreshed = new Set<string>();
  private isBatchAnnounced = false;

  constructor(
    readonly panel: NotebookPanel,
    readonly settings: Settings
  ) {
    this.channel = new Channel(panel.sessionContext, () => ({ muted: [...settings.mutedRules] }));
    this.executions = new Executions(panel);
    this.loader = new Loader(panel, this.channel, this.executions, settings);
    this.state = new KernelState(panel, this.channel, this.executions, settings);
    this.log = PatchLog.of(panel);
    this.undo = new Undo(panel, this.log);
    this.outcomes = new Outcomes(panel, this.log, this.executions);

    const relay = () => this.changed.emit();
    this.channel.changed.connect(relay, this);
    this.loader.changed.connect(relay, this);
    this.state.changed.connect(relay, this);
    this.log.changed.connect(relay, this);
    settings.changed.connect(relay, this);
    panel.context.model.contentChanged.connect(() => {
      if (this.log.entries.length) {
        relay();
      }
    }, this);

    const mark = () => markCauses(panel.content, this.state.problems);
    this.state.changed.connect(mark, this);
    // A moved cell has a new widget.
    panel.context.model.cells.changed.connect(() => queueMicrotask(mark), this);
    this.executions.scheduled.connect(() => this.announceBatch(), this);
    this.undo.done.connect(() => this.sendCells(), this);
    settings.changed.connect(() => this.sendCells(), this);
    this.channel.ordered.connect((_, order) => void attemptAloud(() => this.obey(order)), this);
    panel.disposed.connect(() => {
      Signal.clearData(this);
      for (const part of [this.outcomes, this.undo, this.state, this.loader, this.executions, this.channel]) {
        part.dispose();
      }
    }, this);
  }

  reveal(cause: Cause): Promise<void> {
    return reveal(this.panel, cause);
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
  refreshOnce(card: Card): void {
    if (!this.refreshed.has(card.id)) {
      this.refreshed.add(card.id);
      // The card stays as it is, and a click asks again.
      this.refresh(card).catch(() => undefined);
    }
  }

  apply(shown: Card, patch: Patch, run: boolean): Promise<void> {
    return this.exclusively(shown, async say => {
      const notebook = this.panel.content;
      checkChanges(notebook, patch.edits);
      const runs = this.executions.count(shown.cell);
      const card = await this.refresh(shown);
      if (this.executions.count(shown.cell) !== runs) {
        throw new Refusal('Nothing was changed: the cell has run again since the click.');
      }
      checkChanges(notebook, patch.edits);
      if (!card.patches.some(fresh => doesTheSame(fresh, patch))) {
        throw new Refusal('Nothing was changed: the patch or its plan is different now. Read it, then click again.');
      }
      // Refuses while the text is still untouched, if a cell of the plan is missing.
      const rest = stillToRun(this.panel, patch);
      rewrite(notebook, patch.edits);
      const entry = this.outcomes.open(card, patch);
      this.sendCells();
      if (patch.edits.length && !this.loader.isWatched) {
        this.undo.offer(entry);
      }
      if (!run) {
        say(`Applied. ${rest}`);
        return;
      }
      say(patch.restart ? 'Applied. Restarting the kernel…' : 'Applied. Running…');
      const finished = await this.outcomes.during(entry, patch.rerun, () => runPlan(this, patch));
      say(finished ? 'Applied and run.' : 'Applied, but the run stopped before its end.');
    });
  }

  runAnyway(card: Card): Promise<void> {
    return this.exclusively(card, async say => {
      const { id, cell } = card;
      requireCell(this.panel.content, cell);
      const { allowed } = await this.channel.ask(() => ({ type: 'allow', card: id }));
      if (allowed !== true) {
        throw new Refusal(`The kernel no longer knows this card. ${RUN_AGAIN}`);
      }
      say('Running…');
      await runCells(this.panel, [requireCell(this.panel.content, cell)]);
      say('');
    });
  }

  /** Carries out `%tfnb apply` and `%tfnb undo`. */
  private async obey(order: JSONObject): Promise<void> {
    if (order.type === 'undo') {
      this.undo.takeBackAndNotify();
    } else if (order.type === 'apply') {
      const card = parseCard(order.card);
      const patch = card.patches[Number(order.patch)];
      if (patch) {
        await this.apply(card, patch, true);
      }
    }
  }

  private async exclusively(card: Card, work: (say: (message: string) => void) => Promise<void>): Promise<void> {
    const hindrance = this.worker ? 'Nothing was changed: another click has not finished.' : this.whyInert(card);
    if (hindrance !== null) {
      throw new Refusal(hindrance);
    }
    const say = (message: string) => this.said.emit({ card: card.id, message });
    this.worker = card.id;
    this.changed.emit();
    say(this.channel.kernel?.status === 'busy' ? 'Waiting for the kernel, which is busy…' : 'Checking…');
    try {
      await work(say);
    } catch (error) {
      // The caller tells why, where the person is looking.
      say('');
      throw error;
    } finally {
      this.worker = null;
      this.changed.emit();
    }
  }

  /** Has the kernel make the card again for the cells of this moment, and shows it wherever it stands. */
  private async refresh(card: Card): Promise<Card> {
    const notebook = this.panel.content;
    let cells = snapshot(notebook);
    const { bundle } = await this.channel.ask(() => {
      cells = snapshot(notebook);
      return { type: 'refresh', card: card.id, cells };
    });
    if (!bundle || !JSONExt.isObject(bundle) || notebook.isDisposed) {
      throw new Refusal(`Nothing was changed: the kernel no longer knows this card. ${RUN_AGAIN}`);
    }
    if (!JSONExt.deepEqual(cells, snapshot(notebook))) {
      // The person typed while the kernel was planning.
      return this.refresh(card);
    }
    const fresh = parseCard(bundle[MIME_TYPE]);
    storeCard(notebook, card.id, bundle);
    this.state.replace(fresh);
    return fresh;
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
