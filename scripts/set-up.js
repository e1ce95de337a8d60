// Lets `npm start` and `npm test` work on a fresh clone: installs and builds whatever is missing or stale.
import { execSync } from 'node:child_process'
import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name))
const isStale = (output, inputs) => inputs.some((input) => changedAt(input) > changedAt(output))

if (isStale('node_modules/.package-lock.json', ['package-lock.json'])) {
  execSync('npm ci --include=dev', { stdio: 'inherit' })
}
if (isStale('dist/hub.d.ts', ['tsup.config.ts', ...['sdk', 'src', 'plugins'].flatMap(filesIn)])) {
  execSync('npm run build', { stdio: 'inherit' })
}
