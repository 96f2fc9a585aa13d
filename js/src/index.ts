import type { JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { IRenderMimeRegistry } from '@jupyterlab/rendermime';
import type { Widget } from '@lumino/widgets';

import { MIME_TYPE } from './card';
import { Controller } from './controller';
import { CardRenderer } from './renderer';

const UNDO_COMMAND = 'tfnb:undo';
/** Ahead of the ipywidgets renderer, whose rank is -10. */
const RANK = -100;

const controllers = new WeakMap<NotebookPanel, Controller>();

/** The controller of the notebook panel that is, or holds, the widget. */
function controllerOf(widget: Widget | null): Controller | null {
  if (!(widget instanceof NotebookPanel)) {
    return widget && controllerOf(widget.parent);
  }
  const controller = controllers.get(widget) ?? new Controller(widget);
  controllers.set(widget, controller);
  return controller;
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'tfnb:plugin',
  description: "Shows tfnb's cards, and applies their patches.",
  autoStart: true,
  requires: [INotebookTracker, IRenderMimeRegistry],
  optional: [ICommandPalette],
  activate(app, notebooks: INotebookTracker, rendermime: IRenderMimeRegistry, palette: ICommandPalette | null) {
    notebooks.forEach(controllerOf);
    notebooks.widgetAdded.connect((_, panel) => controllerOf(panel));
    // Not safe: a card in an untrusted file could otherwise offer to run code of the file's choosing.
    const factory = { mimeTypes: [MIME_TYPE], safe: false, createRenderer: () => new CardRenderer(controllerOf) };
    rendermime.addFactory(factory, RANK);
    app.commands.addCommand(UNDO_COMMAND, {
      label: 'Undo the Last tfnb Patch',
      caption: 'Restores the text of the patched cells; the kernel keeps what has run',
      describedBy: { args: { type: 'object', properties: {} } },
      isEnabled: () => controllerOf(notebooks.currentWidget)?.undo.isAvailable ?? false,
      execute: () => controllerOf(notebooks.currentWidget)?.undo.takeBackAndNotify()
    });
    palette?.addItem({ command: UNDO_COMMAND, category: 'tfnb' });
  }
};

export default plugin;
