import { cpSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import fc from 'fast-check'
import { expect } from 'vitest'
import { filesUnder, sql, tempDir, until } from '../support/basics.js'
import { httpSource, onePipeline, orderEntities, sqliteTarget } from '../support/configs.js'
import { clientsOf, startHub } from '../support/hub.js'
import { launchHub, writeConfig } from '../support/process.js'
import { fuzzer } from './fuzzer.js'

const CONFIG = onePipeline(httpSource(), [sqliteTarget(orderEntities('main.orders'))])
const ROWS = Array.from({ length: 40 }, (_, id) => ({ id, note: `${id} é `.repeat(1 + ((id * 37) % 300)) }))

const damage = fc.record({
  file: fc.nat(),
  place: fc.noBias(fc.nat()),
  how: fc.constantFrom('flip', 'flip', 'zero', 'cut', 'remove'),
  size: fc.integer({ min: 1, max: 255 }),
})

function spoil(dir, { file, place, how, size }) {
  // LevelDB never reads its LOG.
  const paths = filesUnder(join(dir, 'data/agents/p/source/queue'))
    .filter((path) => statSync(path).size > 0 && !/LOG(\.old)?$/.test(path))
    .sort()
  const path = paths[file % paths.length]
  if (how === 'remove') return rmSync(path)
  const bytes = readFileSync(path)
  const at = place % bytes.length
  if (how === 'flip') bytes[at] ^= size
  if (how === 'zero') bytes.fill(0, at, Math.min(bytes.length, at + size))
  writeFileSync(path, how === 'cut' ? bytes.subarray(0, at) : bytes)
}

fuzzer('a damaged queue gives every row or says that it is damaged, and never gives a changed row', async () => {
  let hub = await startHub(CONFIG)
  await hub.drained()
  await hub.hub.pause('p')
  for (const { id, note } of ROWS) {
    // A start moves the rows so far from LevelDB's log into a table file, so that there are both.
    if (id === ROWS.length / 2) hub = await hub.restart()
    await hub.send('POST', `/shop/orders/${id}`, { note })
  }
  await hub.hub.stop()
  const dir = tempDir()

  async function check(chosen) {
    rmSync(dir, { recursive: true })
    cpSync(hub.dir, dir, { recursive: true })
    spoil(dir, chosen)
    const running = launchHub(writeConfig(dir, CONFIG))
    const { admin } = clientsOf(dir, () => undefined)
    const hasEnded = () => running.child.exitCode !== null || running.child.signalCode !== null
    try {
      await until(() => hasEnded() || running.stdout.includes('Running.'))
      if (!hasEnded()) await admin('POST', '/pipelines/p/resume').catch(() => {})
      const outcome = await until(async () => {
        if (hasEnded()) return 'ended'
        const { source, entities } = (await admin('GET', '/pipelines/p')).json
        if (source.trouble || entities.some(({ state }) => state === 'error')) return 'reported'
        return entities.every(({ state, lag }) => state === 'streaming' && lag === 0) && 'green'
      })
      const { stderr } = await running.kill()
      // LevelDB reads a table's blocks unchecked, and some damage there fails one of its own assertions.
      if (outcome === 'ended') expect(stderr).toMatch(/damaged|missing|leveldb.*Assertion/)
      const rows = sql(join(dir, 'target.db'), 'SELECT id, note FROM orders ORDER BY id')
      expect(rows.filter((row) => !isDeepStrictEqual(row, ROWS[row.id]))).toEqual([])
      // Damage to the log's very last entry looks like the write that a crash interrupts, before its 202.
      const needed = stderr.includes('torn last entry') ? ROWS.slice(0, -1) : ROWS
      const missing = needed.map(({ id }) => id).filter((id) => rows[id]?.id !== id)
      if (outcome === 'green') expect(missing, stderr).toEqual([])
    } finally {
      await running.kill()
    }
  }
  return [[3, fc.noShrink(damage), check]]
})
