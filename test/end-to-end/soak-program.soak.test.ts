/** Runs `npm run soak` for a few seconds: once as it is, and once with faults that it must find. */
import { rmSync } from 'node:fs'
import { describe, expect, onTestFinished, test } from 'vitest'
import { lacks } from '../support/basics.js'
import { lacksPostgres } from '../support/postgres.js'
import { launch } from '../support/process.js'

function soak(...args) {
  const running = launch(process.execPath, ['--import', 'tsx', 'soak/run.js', ...args])
  // On SIGTERM it ends its own hubs and server. A run that fails leaves its folder.
  onTestFinished(async () => {
    const { stdout } = await running.kill('SIGTERM')
    const folder = /^Soaking with seed \d+ in (.*)\.$/m.exec(stdout)?.[1]
    if (folder) rmSync(folder, { recursive: true, force: true })
  })
  return running.exited
}

describe.skipIf(lacksPostgres('the soak') || lacks('the soak', 'prlimit'))('the soak', { timeout: 400_000 }, () => {
  test('passes, and stops at the number of kills', async () => {
    const { code, stdout, stderr } = await soak('--kills', '20')
    expect(code, stdout + stderr).toBe(0)
    expect(stdout).toContain('| Kills | 20 |')
  })

  test('finds each planted fault where it was planted', async () => {
    const { code, stdout, stderr } = await soak('--minutes', '0.4', '--rate', '40', '--plant', 'all')
    const found = stdout.match(/^\w+ at .*(?=: \d+$)/gm) ?? []
    expect(found, stdout + stderr).toEqual(
      expect.arrayContaining([
        ...['api', 'sqlite', 'postgres'].flatMap((target) => [
          `lost at steady/sqlite/${target}`,
          `changed at steady/sqlite/${target}`,
        ]),
        'reordered at steady/sqlite/api',
        'reordered at steady/sqlite/postgres',
        'stale at steady/sqlite/sqlite',
        'secret at steady, log',
        'secret at the run, file steady/debug.txt',
        'memory at steady',
        'descriptors at steady',
      ]),
    )
    expect(found.filter((line) => !/steady(?![-\w])/.test(line))).toEqual([])
    expect(code).toBe(1)
  })
})
