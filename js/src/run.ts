/** Carries out a patch's re-run plan. */

import type { CodeCell } from '@jupyterlab/cells';
import { NotebookActions, type NotebookPanel } from '@jupyterlab/notebook';
import type { Kernel } from '@jupyterlab/services';

import { MIME_TYPE, type Patch } from './card';
import { findCell, labelOf, requireCell, textOf } from './cells';
import type { Channel } from './channel';
import type { Executions } from './executions';
import type { Loader } from './loader';
import { Refusal } from './refusal';

interface Stage {
  panel: NotebookPanel;
  channel: Channel;
  loader: Loader;
  executions: Executions;
}

/** Whether all of it ran. It stops at the first error, which then stands under its cell. */
export async function runPlan(stage: Stage, patch: Patch): Promise<boolean> {
  const { panel, channel, executions } = stage;
  const notebook = panel.content;
  const planned = new Map(patch.rerun.map(id => [id, textOf(requireCell(notebook, id))]));
  // A restart or an earlier cell can take long, and the person may edit or undo meanwhile.
  const unchanged = (id: string) => {
    const cell = findCell(notebook, id);
    if (!cell || textOf(cell) !== planned.get(id)) {
      throw new Refusal('tfnb stopped running cells, because one of them has changed since the click.');
    }
    return cell;
  };
  const run = async (ids: string[]) => !ids.length || runCells(panel, ids.map(unchanged));

  if (patch.restart) {
    await restart(stage);
  }
  const { rerun, resume } = patch;
  const at = resume ? rerun.indexOf(resume.cell) : -1;
  if (!resume || at < 0) {
    return run(rerun);
  }
  const runRest = (cell: CodeCell) => executions.follow(cell, runFrom(kernelOf(channel), cell, resume.line));
  return (await run(rerun.slice(0, at))) && (await runRest(unchanged(resume.cell))) && run(rerun.slice(at + 1));
}

export function runCells(panel: NotebookPanel, cells: CodeCell[]): Promise<boolean> {
  return NotebookActions.runCells(panel.content, cells, panel.sessionContext);
}

/** What the person has to do after "Apply only". */
export function stillToRun(panel: NotebookPanel, { rerun, resume, restart }: Patch): string {
  const labels = rerun.map(id => {
    const label = labelOf(requireCell(panel.content, id));
    return resume?.cell === id ? `${label} (only from line ${resume.line})` : label;
  });
  if (!labels.length) {
    return restart ? 'The kernel still has to be restarted.' : 'No cell has to run again.';
  }
  const cells = `cell${labels.length > 1 ? 's' : ''} ${new Intl.ListFormat('en-GB').format(labels)}`;
  return restart ? `Restart the kernel, then run ${cells}.` : `Still to run: ${cells}.`;
}

function kernelOf(channel: Channel): Kernel.IKernelConnection {
  if (!channel.kernel) {
    throw new Refusal('tfnb stopped running cells, because the kernel is gone.');
  }
  return channel.kernel;
}

async function restart({ panel, channel, loader }: Stage): Promise<void> {
  const oldToken = channel.token;
  await panel.sessionContext.restartKernel();
  // If this fails, the plan still runs: its own cells may be what makes tfnb importable.
  await loader.load();
  // `restartKernel` swallows its errors.
  if (!channel.kernel || channel.token === oldToken) {
    throw new Refusal('The patch is applied, but the kernel did not restart. No cell was run.');
  }
}

/** Runs the end of a cell, and keeps what its beginning printed: that may be hours of training log. */
async function runFrom(kernel: Kernel.IKernelConnection, cell: CodeCell, line: number): Promise<boolean> {
  const { model } = cell;
  const code = textOf(cell).split('\n').slice(line - 1).join('\n');
  const kept = model.outputs.toJSON().filter((_, index) => {
    const output = model.outputs.get(index);
    return output.type !== 'error' && !(MIME_TYPE in output.data);
  });
  const future = kernel.requestExecute({ code, stop_on_error: true }, false, { cellId: model.id });
  // Handing over the future clears the outputs.
  cell.outputArea.future = future;
  model.outputs.fromJSON(kept);
  model.executionCount = null;
  model.executionState = 'running';
  try {
    const { content } = await future.done;
    // An aborted request has no count.
    model.executionCount = content.execution_count ?? null;
    return content.status === 'ok';
  } catch {
    // The kernel restarted, or the cell was run again or deleted.
    return false;
  } finally {
    if (!cell.isDisposed && cell.outputArea.future === future) {
      model.executionState = 'idle';
    }
  }
}
