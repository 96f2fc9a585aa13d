/** Marks the cells that hold the cause of an open problem. The mark is on the widget, so it is never saved. */

import type { Notebook } from '@jupyterlab/notebook';

import type { Card } from './card';
import { codeCells } from './cells';
import { plain } from './dom';

const MARK = 'tfnb-holds-cause';

export function markCauses(notebook: Notebook, problems: readonly Card[]): void {
  for (const cell of notebook.isDisposed ? [] : codeCells(notebook)) {
    const own = problems.filter(({ cause }) => cause.cell === cell.model.id);
    if (own.length) {
      const lines = own.map(({ cause, title }) => `Line ${cause.line}: ${plain(title)}`);
      cell.node.setAttribute('aria-description', `tfnb. ${lines.join('. ')}`);
    } else if (cell.hasClass(MARK)) {
      cell.node.removeAttribute('aria-description');
    }
    cell.toggleClass(MARK, own.length > 0);
  }
}
