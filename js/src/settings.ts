/** The values of schema/plugin.json. */

import type { ISettingRegistry } from '@jupyterlab/settingregistry';
import { Signal } from '@lumino/signaling';

import { texts } from './json';
import { Refusal } from './refusal';

export class Settings {
  readonly changed = new Signal<this, void>(this);
  private stored: ISettingRegistry.ISettings | null = null;

  get autoStart(): boolean {
    return this.stored?.composite.autoStart === true;
  }

  get mutedRules(): readonly string[] {
    return texts(this.stored?.composite.mutedRules);
  }

  /** The defaults hold until then. */
  use(stored: ISettingRegistry.ISettings): void {
    this.stored = stored;
    stored.changed.connect(() => this.changed.emit());
    this.changed.emit();
  }

  setAutoStart(isOn: boolean): Promise<void> {
    return this.set('autoStart', isOn);
  }

  setMuted(rule: string, isMuted: boolean): Promise<void> {
    const others = this.mutedRules.filter(other => other !== rule);
    return this.set('mutedRules', isMuted ? [...others, rule] : others);
  }

  private async set(key: string, value: boolean | string[]): Promise<void> {
    if (!this.stored) {
      throw new Refusal("tfnb's settings could not be loaded, so they cannot be changed.");
    }
    await this.stored.set(key, value);
  }
}
