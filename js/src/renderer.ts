/** One card in an output: joins its view to the controller of the notebook that it stands in. */

import { Notification } from '@jupyterlab/apputils';
import type { IRenderMime } from '@jupyterlab/rendermime';
import { JSONExt, type JSONObject } from '@lumino/coreutils';
import { Widget } from '@lumino/widgets';

import { MIME_TYPE, parseCard } from './card';
import { reveal } from './cells';
import { copy } from './clipboard';
import type { Controller, Shown } from './controller';
import { button, element, enable, prose } from './dom';
import { explain } from './refusal';
import { UNDONE } from './undo';
import { type Actions, cardView, NEEDS_KERNEL } from './view';

const NO_NOTEBOOK = 'This card is outside a notebook, so only Copy works.';
const OTHER_CLICK = 'Waiting for the click on another card to finish…';

export class CardRenderer extends Widget implements IRenderMime.IRenderer, Shown {
  card = parseCard(null);

  private model: IRenderMime.IMimeModel | null = null;
  private controller: Controller | null = null;
  private body: HTMLElement = element('div', 'body');
  private readonly status = element('p', 'status');
  private readonly undoButton = button('button', 'Undo', () => this.undo());
  private readonly foot = element('div', 'foot', this.status, this.undoButton);
  /** The row of buttons that was used last. The status stands under it, where the person is looking. */
  private row = 0;
  /** The outcome of the last click. It goes when the card's situation changes. */
  private message = '';
  private situation = '';
  private statusText = '';

  constructor(private readonly controllerOf: (widget: Widget) => Controller | null) {
    super();
    this.addClass('tfnb-output');
    this.status.setAttribute('role', 'status');
    const frame = element('div', 'card', this.body);
    // Keeps MathJax away from dollar signs in the person's code.
    frame.classList.add('tex2jax_ignore', 'mathjax_ignore');
    frame.addEventListener('keydown', event => {
      // The notebook would take Enter for "edit this cell".
      if (event.key === 'Enter' && !event.shiftKey && !event.ctrlKey && !event.metaKey && !event.altKey) {
        event.stopPropagation();
      }
    });
    frame.addEventListener('click', event => this.followClick(event), { capture: true });
    this.node.append(frame);
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.model = model;
    this.card = parseCard(model.data[MIME_TYPE]);
    this.draw();
    this.controller?.connect();
    this.sync();
    return Promise.resolve();
  }

  store(bundle: JSONObject): void {
    // An equal card would only mark the notebook as changed.
    if (!this.isDisposed && this.model && !JSONExt.deepEqual(this.model.data, bundle)) {
      this.model.setData({ data: bundle });
    }
  }

  say(message: string): void {
    this.message = message;
    this.showStatus();
  }

  /** A renderer has no parent yet when it first renders. */
  protected override onAfterAttach(): void {
    if (!this.controller) {
      this.controller = this.controllerOf(this);
      this.controller?.changed.connect(() => this.sync(), this);
      this.controller?.connect();
      this.sync();
    }
  }

  private get whyInert(): string | null {
    return this.controller ? this.controller.whyInert(this.card) : NO_NOTEBOOK;
  }

  private readonly actions: Actions = {
    apply: (patch, run) => void this.attempt(() => this.controller?.apply(this, patch, run)),
    runAnyway: () => void this.attempt(() => this.controller?.runAnyway(this)),
    copy: (text, what) =>
      void this.attempt(async () => {
        await copy(text);
        this.say(`Copied ${what}.`);
      }),
    reveal: cell =>
      void this.attempt(() => {
        if (this.controller) {
          reveal(this.controller.panel.content, cell);
        }
      })
  };

  private undo(): void {
    void this.attempt(() => {
      // The button is about to be hidden.
      this.rows[this.row]?.querySelector('button')?.focus();
      this.controller?.undo.takeBack();
      this.say(UNDONE);
    });
  }

  private async attempt(action: () => Promise<void> | void): Promise<void> {
    try {
      await action();
    } catch (error) {
      if (this.isDisposed) {
        Notification.warning(explain(error), { autoClose: false });
      } else {
        this.say(explain(error));
      }
    }
  }

  /** A refreshed card keeps the keyboard's place, and an open "Why?". */
  private draw(): void {
    const controls = () => [...this.body.querySelectorAll<HTMLElement>('button, summary')];
    const focused = controls().findIndex(control => control === document.activeElement);
    const body = cardView(this.card, this.actions);
    body.querySelector('details')?.toggleAttribute('open', this.body.querySelector('details[open]') !== null);
    this.body.replaceWith(body);
    this.body = body;
    body.append(this.foot);
    (this.rows[this.row] ?? this.rows[0])?.after(this.foot);
    controls()[focused]?.focus({ preventScroll: true });
  }

  private get rows(): Element[] {
    return [...this.body.querySelectorAll('.tfnb-buttons')];
  }

  private followClick({ target }: MouseEvent): void {
    const used = target instanceof Element ? target.closest('button:not([aria-disabled=true])') : null;
    const row = this.rows.findIndex(row => row.contains(used));
    // Undo stays with the patch that it takes back.
    if (row >= 0 && row !== this.row && this.undoButton.hidden) {
      this.row = row;
      this.rows[row]?.after(this.foot);
    }
  }

  private sync(): void {
    const { controller, whyInert } = this;
    const isApplied = controller?.undo.stands(this.card.id) ?? false;
    const buttons = this.body.querySelectorAll<HTMLElement>(`.${NEEDS_KERNEL}`);
    buttons.forEach(node => enable(node, whyInert === null && !isApplied && !controller?.worker));
    this.undoButton.hidden = !isApplied;
    const situation = JSON.stringify([whyInert, isApplied]);
    if (situation !== this.situation && controller?.worker !== this) {
      this.message = '';
    }
    this.situation = situation;
    this.showStatus();
    if (whyInert === null) {
      controller?.refreshOnce(this);
    }
  }

  private showStatus(): void {
    const worker = this.controller?.worker;
    const hindrance = worker === this ? null : (this.whyInert ?? (worker && OTHER_CLICK));
    const hasButtons = this.body.querySelector(`.${NEEDS_KERNEL}`) !== null;
    const text = [this.message, hasButtons && hindrance].filter(Boolean).join(' ');
    // A screen reader reads the line out at every change.
    if (text !== this.statusText) {
      this.statusText = text;
      this.status.replaceChildren(element('span', 'message', ...prose(text)));
    }
  }
}
