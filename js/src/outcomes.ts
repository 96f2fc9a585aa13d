/** Judges what came of each applied patch, from the runs that follow it. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import type { Card, Patch } from './card';
import { findCell } from './cells';
import type { Executions, Run } from './executions';
import { cardsOf, type CellError, errorOf } from './outputs';
import type { PatchLog } from './patch-log';
import type { Entry, Outcome } from './patch-store';

const DIED: CellError = { name: 'The kernel died', message: '' };
const INTERRUPTS = ['KeyboardInterrupt', 'CancelledError'];
const DIGEST_LENGTH = 400;

/** TensorFlow's messages begin alike, and number their layers and ops anew at each run. */
const digest = ({ name, message }: CellError) => `${name}: ${message.replace(/_?\d+/g, '').slice(-DIGEST_LENGTH)}`;

export class Outcomes {
  private plan: { entry: Entry; cells: readonly string[] } | null = null;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly log: PatchLog,
    executions: Executions
  ) {
    executions.finished.connect((_, run) => this.judge(run), this);
  }

  /** Logs a patch that has just been applied. */
  open({ id, cell, rule, title, status }: Card, { title: patchTitle, edits }: Patch): Entry {
    const failed = findCell(this.panel.content, cell);
    const error = (failed && errorOf(failed)) ?? (status === 'failed' ? DIED : null);
    const entry: Entry = {
      card: id,
      title: patchTitle,
      edits,
      time: Date.now(),
      fault: { cell, rule, title, error: error ? digest(error) : '' },
      outcome: 'pending',
      stop: { cell: '', error: '' }
    };
    this.log.add(entry);
    return entry;
  }

  /** While the plan runs, an error in any of its cells counts. */
  async during(entry: Entry, cells: readonly string[], run: () => Promise<boolean>): Promise<boolean> {
    this.plan = { entry, cells };
    try {
      return await run();
    } finally {
      this.plan = null;
    }
  }

  dispose(): void {
    Signal.clearData(this);
  }

  private judge(run: Run): void {
    const { id } = run.cell.model;
    const error = run.end === 'died' ? DIED : errorOf(run.cell);
    if (error && INTERRUPTS.includes(error.name)) {
      return;
    }
    const own = this.log.entries.filter(entry => entry.fault.cell === id && this.log.side(entry) !== 'before');
    // After "Apply only", the same error may just mean that the patched cell had yet to run.
    const open = new Set(own.filter(({ outcome }, age) => outcome === 'pending' || (outcome === 'same' && age === 0)));
    if (run.end !== 'ok' && this.plan?.cells.includes(id)) {
      open.add(this.plan.entry);
    }
    for (const entry of open) {
      const outcome = verdict(entry, run, error);
      this.log.amend(entry, { outcome, stop: { cell: outcome === 'fixed' ? '' : id, error: error?.name ?? '' } });
    }
  }
}

function verdict({ fault }: Entry, { cell, end }: Run, error: CellError | null): Outcome {
  const cards = cardsOf(cell);
  if (cards.some(card => card.rule === fault.rule && card.title === fault.title)) {
    return 'same';
  }
  // A magic such as `%%time` may show an error, and still report success.
  if (end === 'ok' && !error) {
    return 'fixed';
  }
  const isExplained = cards.some(card => card.status === 'failed' || card.status === 'blocked');
  return !isExplained && error && digest(error) === fault.error ? 'same' : 'different';
}
