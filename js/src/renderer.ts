/** One card in an output: joins its widget to the controller of the notebook that it stands in. */

import type { IRenderMime } from '@jupyterlab/rendermime';
import type { Widget } from '@lumino/widgets';

import { type Card, isWidgetRow, MIME_TYPE, parseCard } from './card';
import { CardWidget } from './card-widget';
import type { Controller } from './controller';
import { type Actions, cardView } from './view';

export class CardRenderer extends CardWidget implements IRenderMime.IRenderer {
  private isWidgetRow = false;

  constructor(private readonly controllerOf: (widget: Widget) => Controller | null) {
    super('card');
    this.addClass('tfnb-output');
  }

  renderModel(model: IRenderMime.IMimeModel): Promise<void> {
    this.isWidgetRow = isWidgetRow(model.data[MIME_TYPE]);
    this.controller?.loader.connect();
    this.draw(parseCard(model.data[MIME_TYPE]));
    return Promise.resolve();
  }

  protected view(card: Card, actions: Actions): HTMLElement {
    return cardView(card, actions);
  }

  /** A renderer has no parent yet when it first renders. */
  protected override onAfterAttach(): void {
    const controller = this.controller ? null : this.controllerOf(this);
    if (controller) {
      this.follow(controller);
      controller.loader.connect();
    }
    this.sync();
  }

  protected override sync(): void {
    const { rule, status } = this.card;
    // The kernel may not have had the list yet. A stopped cell keeps its card, which holds "Run anyway".
    const isMuted = status !== 'blocked' && !!this.controller?.settings.mutedRules.includes(rule);
    this.node.firstElementChild?.classList.toggle('tfnb-card', !this.isWidgetRow);
    // The parent is the output's row, with its prompt and padding.
    this.parent?.toggleClass('tfnb-hidden', this.isWidgetRow || isMuted);
    this.toggleClass('tfnb-hidden', this.isWidgetRow || isMuted);
    super.sync();
  }
}
