/** The card's JSON, as tfnb/card/contract.py writes it. Notebooks store it, so any key may be absent or odd. */

import { list, record, text, texts } from './json';

export const MIME_TYPE = 'application/vnd.tfnb.finding+json';
export const VERSION = 1;

export interface DiffRow {
  sign: '+' | '-';
  line: number;
  text: string;
}

export interface Edit {
  cell: string;
  before: string;
  after: string;
  label: string;
  diff: DiffRow[];
}

export interface Patch {
  title: string;
  edits: Edit[];
  safety: string;
  effect: string;
  rerun: string[];
  resume: { cell: string; line: number } | null;
  restart: boolean;
  plan: string;
  warnings: string[];
}

export interface Cause {
  cell: string;
  line: number;
  /** What the line held when the card was made. */
  text: string;
  sentence: string;
}

export interface Card {
  version: unknown;
  id: string;
  token: string;
  cell: string;
  rule: string;
  title: string;
  status: string;
  details: string[];
  cause: Cause;
  why: string;
  /** Lines for a fixed-width font, such as a model's layers. */
  figure: string[];
  /** For the person to copy and run. */
  commands: string[];
  patches: Patch[];
  /** Changes that no page can make, such as those to a `.py` file. */
  manual: Patch[];
}

const lineNumber = (value: unknown) => (typeof value === 'number' && value >= 1 ? value : 1);

/** The kernel's row of ipywidgets buttons, for hosts without this extension. */
export function isWidgetRow(value: unknown): boolean {
  const raw = record(value);
  return raw.buttons === true && !('rule' in raw);
}

export function parseCard(value: unknown): Card {
  const raw = record(value);
  const cause = record(raw.cause);
  return {
    version: raw.version,
    id: text(raw.id),
    token: text(raw.token),
    cell: text(raw.cell),
    rule: text(raw.rule),
    title: text(raw.title) || 'A finding of tfnb',
    status: text(raw.status),
    details: texts(raw.details),
    cause: {
      cell: text(cause.cell),
      line: lineNumber(cause.line),
      text: text(cause.text),
      sentence: text(cause.sentence)
    },
    why: text(raw.why),
    figure: texts(raw.figure),
    commands: texts(raw.commands),
    patches: list(raw.patches).map(parsePatch),
    manual: list(raw.manual).map(parsePatch)
  };
}

function parsePatch(value: unknown): Patch {
  const raw = record(value);
  const resume = record(raw.resume);
  return {
    title: text(raw.title),
    edits: list(raw.edits).map(parseEdit),
    safety: text(raw.safety),
    effect: text(raw.effect),
    rerun: texts(raw.rerun),
    resume: raw.resume ? { cell: text(resume.cell), line: lineNumber(resume.line) } : null,
    restart: raw.restart === true,
    plan: text(raw.plan),
    warnings: texts(raw.warnings)
  };
}

export function parseEdit(value: unknown, index: number): Edit {
  const raw = record(value);
  const [before, after] = [text(raw.before), text(raw.after)];
  const diff = list(raw.diff).map(parseRow);
  const label = text(raw.label) || `change ${index + 1}`;
  return { cell: text(raw.cell), before, after, label, diff: diff.length ? diff : coarseDiff(before, after) };
}

function parseRow(value: unknown): DiffRow {
  const raw = record(value);
  return { sign: raw.sign === '-' ? '-' : '+', line: lineNumber(raw.line), text: text(raw.text) };
}

/** For a card without `diff`: everything from the first changed line to the last. */
function coarseDiff(before: string, after: string): DiffRow[] {
  const [old, fixed] = [before.split('\n'), after.split('\n')];
  let start = 0;
  while (start < old.length && old[start] === fixed[start]) {
    start++;
  }
  while (old.length > start && fixed.length > start && old.at(-1) === fixed.at(-1)) {
    old.pop();
    fixed.pop();
  }
  const rows = (sign: DiffRow['sign'], lines: string[]) =>
    lines.slice(start).map((line, index) => ({ sign, line: start + index + 1, text: line }));
  return [...rows('-', old), ...rows('+', fixed)];
}

/** Whether consent to one patch covers the other. Titles and labels change with the prompt numbers. */
export function doesTheSame(one: Patch, other: Patch): boolean {
  const deeds = ({ edits, rerun, resume, restart, warnings }: Patch) =>
    JSON.stringify([edits.map(edit => [edit.cell, edit.before, edit.after]), rerun, resume, restart, warnings]);
  return deeds(one) === deeds(other);
}
