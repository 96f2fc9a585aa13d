/** The side panel. It shows one notebook's controller at a time, and keeps no state of its own. */

import { SidePanel } from '@jupyterlab/ui-components';
import { Signal } from '@lumino/signaling';
import { AccordionPanel, SplitPanel, Widget } from '@lumino/widgets';

import type { Card } from '../card';
import type { Controller } from '../controller';
import { element, NO_MATH } from '../dom';
import type { Settings } from '../settings';
import { icon } from './icon';
import { PatchesSection } from './patches';
import { countOf, ProblemsSection } from './problems';
import { RuntimeSection } from './runtime';
import type { Section } from './section';

const NAME = 'tfnb';
/** How the sections share the height, until the person drags a divider. */
const SHARES = [8, 1, 1];

export class Sidebar extends SidePanel {
  controller: Controller | null = null;

  private readonly heading = element('h2', 'heading');
  private readonly problems: ProblemsSection;
  private readonly sections: Section[];

  constructor(settings: Settings) {
    super();
    this.id = 'tfnb-sidebar';
    this.node.classList.add('tfnb-sidebar', ...NO_MATH);
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', NAME);
    this.title.icon = icon;
    this.title.caption = NAME;
    this.header.addWidget(new Widget({ node: this.heading }));
    this.problems = new ProblemsSection(settings);
    this.sections = [this.problems, new PatchesSection(), new RuntimeSection()];
    this.sections.forEach((section, index) => {
      SplitPanel.setStretch(section, SHARES[index] ?? 1);
      this.addWidget(section);
    });
    settings.changed.connect(() => this.update());
  }

  follow(controller: Controller | null): void {
    if (this.controller) {
      Signal.disconnectBetween(this.controller, this);
      Signal.disconnectBetween(this.controller.panel.title, this);
      this.controller.loader.watch(false);
    }
    this.controller = controller;
    controller?.changed.connect(() => this.update(), this);
    controller?.panel.title.changed.connect(() => this.update(), this);
    this.watch(this.isVisible);
    this.onUpdateRequest();
  }

  focusPatch(card: Card): void {
    this.accordion?.expand(0);
    this.onUpdateRequest();
    // After the shell has opened the sidebar, and has moved the focus into it.
    requestAnimationFrame(() => this.problems.focusPatch(card));
  }

  protected override onUpdateRequest(): void {
    const controller = this.controller?.panel.isDisposed ? null : this.controller;
    const count = controller?.state.problems.length ?? 0;
    if (this.title.dataset.problems !== String(count)) {
      this.title.dataset = { ...this.title.dataset, problems: String(count) };
      this.title.caption = count ? `${NAME}: ${countOf(count)}` : NAME;
    }
    if (this.isVisible) {
      const heading = controller ? `${NAME} · ${controller.panel.title.label}` : NAME;
      if (heading !== this.heading.textContent) {
        this.heading.textContent = heading;
      }
      this.sections.forEach(section => section.present(controller));
    }
  }

  protected override onAfterAttach(): void {
    this.watch(this.isVisible);
  }

  protected override onAfterShow(): void {
    // JupyterLab 4.1 stores the sections of a closed sidebar as collapsed, and restores them so.
    if (this.sections.every(section => section.isHidden)) {
      this.sections.forEach((_, index) => this.accordion?.expand(index));
      this.accordion?.setRelativeSizes(SHARES);
    }
    this.watch(true);
  }

  protected override onAfterHide(): void {
    this.watch(false);
  }

  protected override onActivateRequest(): void {
    if (!this.node.contains(document.activeElement)) {
      this.problems.node.focus({ preventScroll: true });
    }
  }

  private get accordion(): AccordionPanel | null {
    return this.content instanceof AccordionPanel ? this.content : null;
  }

  private watch(isVisible: boolean): void {
    this.controller?.loader.watch(isVisible);
    this.update();
  }
}
