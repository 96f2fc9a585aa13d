import { Notification } from '@jupyterlab/apputils';

export const NOTICE_MS = 8000;

/** A reason, written for the person, why a click does not go ahead. */
export class Refusal extends Error {}

export function explain(error: unknown): string {
  if (error instanceof Refusal) {
    return error.message;
  }
  console.error(error);
  return `tfnb could not finish: ${error instanceof Error ? error.message : String(error)}`;
}

/** For callers that have no status line. */
export async function attemptAloud(action: () => Promise<void> | void): Promise<void> {
  try {
    await action();
  } catch (error) {
    Notification.warning(explain(error), { autoClose: NOTICE_MS });
  }
}
