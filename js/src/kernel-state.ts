/** The page's copy of the kernel's open problems and runtime report. */

import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';

import { type Card, parseCard } from './card';
import { snapshot } from './cells';
import type { Channel } from './channel';
import type { Executions } from './executions';
import { list, record, text, texts } from './json';
import type { Settings } from './settings';

export interface Runtime {
  rows: { label: string; text: string }[];
  disagreements: { sentence: string; command: string }[];
}

const DEBOUNCE_MS = 120;

export class KernelState {
  readonly changed = new Signal<this, void>(this);
  /** Null until this kernel has answered. */
  runtime: Runtime | null = null;
  /** By `%tfnb mute` or `%config`. */
  mutedInKernel: readonly string[] = [];

  private cards: Card[] = [];
  private token: string | null = null;
  private timer = 0;
  private isAsking = false;
  private isStale = false;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly channel: Channel,
    executions: Executions,
    private readonly settings: Settings
  ) {
    channel.changed.connect(() => {
      if (channel.token !== this.token) {
        this.token = channel.token;
        this.take({});
        this.update();
      }
    }, this);
    executions.finished.connect((_, { cell }) => {
      // The kernel answers only after the queued cells, which may train for hours.
      this.cards = this.cards.filter(card => card.cell !== cell.model.id);
      this.changed.emit();
      this.update();
    }, this);
    panel.context.model.cells.changed.connect(() => this.update(), this);
    settings.changed.connect(() => {
      this.changed.emit();
      this.update();
    }, this);
  }

  /** Newest first. */
  get problems(): Card[] {
    return this.cards.filter(card => !this.settings.mutedRules.includes(card.rule)).reverse();
  }

  replace(fresh: Card): void {
    this.cards = this.cards.map(card => (card.id === fresh.id ? fresh : card));
    this.changed.emit();
  }

  /** Asks the kernel soon. One request is under way at a time. */
  update(): void {
    this.isStale = this.token !== null;
    window.clearTimeout(this.timer);
    if (this.isStale && !this.isAsking) {
      this.timer = window.setTimeout(() => void this.ask(), DEBOUNCE_MS);
    }
  }

  dispose(): void {
    this.token = null;
    this.update();
    Signal.clearData(this);
  }

  private async ask(): Promise<void> {
    const { token } = this;
    this.isAsking = true;
    try {
      const reply = await this.channel.ask(() => {
        this.isStale = false;
        return { type: 'state', cells: snapshot(this.panel.content) };
      });
      if (token === this.token) {
        // A kernel with an older tfnb replies with nothing.
        this.take({ runtime: {}, ...reply });
      }
    } catch {
      // The channel has noted that the kernel is gone.
    }
    this.isAsking = false;
    if (this.isStale) {
      this.update();
    }
  }

  private take({ runtime, problems, muted }: Record<string, unknown>): void {
    this.runtime = runtime ? parseRuntime(runtime) : null;
    this.cards = list(problems).map(parseCard);
    this.mutedInKernel = texts(muted);
    this.changed.emit();
  }
}

function parseRuntime(value: unknown): Runtime {
  const { rows, disagreements } = record(value);
  return {
    rows: list(rows)
      .map(list)
      .map(([label, value]) => ({ label: text(label), text: text(value) })),
    disagreements: list(disagreements)
      .map(record)
      .map(({ sentence, command }) => ({ sentence: text(sentence), command: text(command) }))
  };
}
