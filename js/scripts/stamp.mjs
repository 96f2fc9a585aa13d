// Records which sources the bundle was built from; tests/test_bundle.py computes the same hash.
// Bundles cannot be compared instead: their module ids depend on the folder they were built in.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';

const inside = (folder, suffix) =>
  readdirSync(folder, { recursive: true })
    .filter(name => name.endsWith(suffix))
    .map(name => `${folder}/${name.replaceAll('\\', '/')}`);

const sources = [...inside('src', '.ts'), ...inside('style', '.css'), ...inside('schema', '.json')];
const files = ['package.json', 'package-lock.json', 'tsconfig.json', ...sources];
const hash = createHash('sha256');
for (const file of files.sort()) {
  hash.update(`${file}\0${readFileSync(file, 'utf8').replaceAll('\r\n', '\n')}\0`);
}
writeFileSync('labextension/sources.sha256', `${hash.digest('hex')}\n`);
