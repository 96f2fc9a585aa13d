/** The section with the kernel's accelerator and versions. */

import { refreshIcon, ToolbarButton } from '@jupyterlab/ui-components';

import { copy } from '../clipboard';
import { type Child, element, paragraph, prose } from '../dom';
import type { Runtime } from '../kernel-state';
import { commandView } from '../view';
import { Section } from './section';

export class RuntimeSection extends Section {
  private readonly part = this.addPart();
  private readonly refresh = new ToolbarButton({
    icon: refreshIcon,
    tooltip: 'Ask the kernel again',
    onClick: () => this.controller?.state.update()
  });

  constructor() {
    super('Runtime');
    this.toolbar.addItem('refresh', this.refresh);
  }

  protected draw(): void {
    const runtime = this.controller?.state.runtime ?? null;
    this.refresh.enabled = runtime !== null;
    this.part.draw(runtime, () => (runtime ? this.view(runtime) : [paragraph('empty', 'Shown while tfnb is running.')]));
  }

  private view({ rows, disagreements }: Runtime): Child[] {
    const actions = { copy: (text: string, what: string) => this.attempt(() => copy(text), `Copied ${what}.`) };
    const pairs = rows.flatMap(({ label, text }) => [element('dt', 'label', label), element('dd', 'fact', ...prose(text))]);
    return [
      ...disagreements.map(({ sentence, command }) =>
        element('div', 'disagreement', paragraph('detail', sentence), command !== '' && commandView(command, actions))
      ),
      element('dl', 'facts', ...pairs)
    ];
  }
}
