/** The count of problems in a notebook's toolbar, while the sidebar is closed. Notebook 7 has no tab to show it on. */

import { ToolbarButton } from '@jupyterlab/ui-components';
import { Panel, type Widget } from '@lumino/widgets';

import type { Controller } from '../controller';
import { icon } from './icon';
import { countOf } from './problems';

export function problemsButton(controller: Controller | null, onClick: () => void): Widget {
  // A button's label is fixed, so each count gets a new one.
  const holder = new Panel();
  let shown = 0;
  holder.addClass('tfnb-count');
  holder.hide();
  controller?.changed.connect(() => {
    const count = controller.loader.isWatched ? 0 : controller.state.problems.length;
    if (count !== shown) {
      shown = count;
      holder.widgets[0]?.dispose();
      holder.addWidget(new ToolbarButton({ icon, label: countOf(count), tooltip: `tfnb: ${countOf(count)}`, onClick }));
      holder.setHidden(count === 0);
    }
  }, holder);
  return holder;
}
