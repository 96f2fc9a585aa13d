/** The section with the open problems, or with the way to start tfnb. */

import { Panel } from '@lumino/widgets';

import type { Card } from '../card';
import { button, type Child, element, paragraph } from '../dom';
import type { Settings } from '../settings';
import { Problem } from './problem';
import { Section } from './section';
import { startView } from './start';

export class ProblemsSection extends Section {
  private readonly notice = this.addPart();
  private readonly list = new Panel();
  private readonly items = new Map<string, Problem>();
  private readonly muted;

  constructor(private readonly settings: Settings) {
    super('Problems');
    this.notice.node.setAttribute('aria-live', 'polite');
    this.list.node.setAttribute('role', 'list');
    this.addWidget(this.list);
    this.muted = this.addPart();
  }

  focusPatch(card: Card): void {
    this.items.get(card.id)?.focusPatch();
  }

  protected draw(): void {
    const hadFocus = this.node.contains(document.activeElement);
    const problems = this.controller?.state.problems ?? [];
    this.title.label = problems.length ? `Problems (${problems.length})` : 'Problems';
    this.drawNotice(problems.length);
    this.drawList(problems);
    this.drawMuted();
    if (hadFocus && !this.node.contains(document.activeElement)) {
      // A solved problem has taken the focused button with it.
      this.node.focus({ preventScroll: true });
    }
  }

  private drawNotice(count: number): void {
    const { controller, settings } = this;
    const found = controller?.loader.presence ?? 'no-notebook';
    const presence = found === 'running' && !controller?.state.runtime ? 'waiting' : found;
    if (presence === 'running') {
      const summary = count ? paragraph('unseen', countOf(count)) : paragraph('empty', 'No problems found.');
      this.notice.draw(count, () => [summary]);
      return;
    }
    const situation = { presence, failure: controller?.loader.failure, autoStart: settings.autoStart } as const;
    const start = () => this.attempt(() => this.controller?.loader.load());
    const setAutoStart = (isOn: boolean) => this.attempt(() => settings.setAutoStart(isOn));
    this.notice.draw(situation, () => startView(situation, start, setAutoStart));
  }

  private drawList(problems: Card[]): void {
    const { controller, items } = this;
    for (const [id, item] of items) {
      if (!item.belongsTo(controller) || !problems.some(card => card.id === id)) {
        item.dispose();
        items.delete(id);
      }
    }
    if (!controller) {
      return;
    }
    problems.forEach((card, index) => {
      const item = items.get(card.id) ?? new Problem(controller, rule => this.setMuted(rule, true));
      items.set(card.id, item);
      item.present(card, index === 0);
      this.list.insertWidget(index, item);
    });
  }

  private drawMuted(): void {
    const own = this.settings.mutedRules;
    const inKernel = this.controller?.state.mutedInKernel.filter(rule => !own.includes(rule)) ?? [];
    const row = (rule: string, end: Child) => element('div', 'row', element('span', 'rule', rule), end);
    const unmute = (rule: string) => {
      const node = button('link', 'Unmute', () => this.setMuted(rule, false));
      node.setAttribute('aria-label', `Unmute ${rule}`);
      return node;
    };
    this.muted.draw([own, inKernel], () => [
      own.length + inKernel.length > 0 &&
        element(
          'div',
          'muted',
          paragraph('note', 'Muted rules'),
          ...own.map(rule => row(rule, unmute(rule))),
          ...inKernel.map(rule => row(rule, element('span', 'note', 'in the kernel')))
        )
    ]);
  }

  private setMuted(rule: string, isMuted: boolean): void {
    this.attempt(() => this.settings.setMuted(rule, isMuted));
  }
}

export const countOf = (count: number): string => `${count} problem${count === 1 ? '' : 's'}`;
