/** The cards and errors in a cell's outputs. It reads the models, so it also sees cells that are out of view. */

import type { CodeCell } from '@jupyterlab/cells';
import type { Notebook } from '@jupyterlab/notebook';
import type { IOutputModel } from '@jupyterlab/rendermime';
import { JSONExt, type JSONObject } from '@lumino/coreutils';

import { type Card, MIME_TYPE, parseCard } from './card';
import { codeCells } from './cells';
import { text } from './json';

export interface CellError {
  name: string;
  message: string;
}

function outputsOf({ model: { outputs } }: CodeCell): IOutputModel[] {
  return Array.from({ length: outputs.length }, (_, index) => outputs.get(index));
}

const cardOutputs = (cell: CodeCell) => outputsOf(cell).filter(output => MIME_TYPE in output.data);

export function cardsOf(cell: CodeCell): Card[] {
  return cardOutputs(cell).map(output => parseCard(output.data[MIME_TYPE]));
}

export function errorOf(cell: CodeCell): CellError | null {
  const error = outputsOf(cell).findLast(output => output.type === 'error')?.toJSON();
  return error ? { name: text(error.ename), message: text(error.evalue) } : null;
}

export function storeCard(notebook: Notebook, id: string, bundle: JSONObject): void {
  for (const output of codeCells(notebook).flatMap(cardOutputs)) {
    // An equal card would only mark the notebook as changed.
    if (parseCard(output.data[MIME_TYPE]).id === id && !JSONExt.deepEqual(output.data, bundle)) {
      output.setData({ data: bundle });
    }
  }
}
