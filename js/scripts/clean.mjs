// tsc leaves the output of deleted sources behind, and the bundle is committed.
import { rmSync } from 'node:fs';

for (const folder of ['lib', 'labextension']) {
  rmSync(folder, { recursive: true, force: true });
}
