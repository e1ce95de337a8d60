import { spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { appendFileSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { crc32 } from 'node:zlib'
import { ClassicLevel } from 'classic-level'
import { expect, test } from 'vitest'
import { filesUnder, lacks, sql, tempDir, until } from '../support/basics.js'
import { httpSource, onePipeline, orderEntities, sqliteTarget } from '../support/configs.js'
import { call, startHub } from '../support/hub.js'
import { courier, launchHub, runHub, writeConfig } from '../support/process.js'

const CONFIG = onePipeline(httpSource(), [sqliteTarget(orderEntities('main.orders'))])
const QUEUE = 'data/agents/p/source/queue'
const noteOf = (id) => `<${id}>${randomBytes(500).toString('hex')}`
const stored = (dir) => new Map(sql(join(dir, 'target.db'), 'SELECT * FROM orders').map(({ id, note }) => [id, note]))
const fileIn = (dir, folder, ending) => filesUnder(join(dir, folder)).find((path) => path.endsWith(ending))

/** A stopped hub whose queue holds 100 undelivered rows, each from a write of its own. */
async function withBacklog({ inTables = false } = {}) {
  const hub = await startHub(CONFIG)
  await hub.drained()
  await hub.hub.pause('p')
  const rows = new Map()
  const sequences = []
  for (let id = 0; id < 100; id++) {
    rows.set(id, noteOf(id))
    sequences.push((await hub.send('POST', `/shop/orders/${id}`, { note: rows.get(id) })).json.sequence)
  }
  await hub.hub.stop()
  // Opening moves the log's entries into a table file.
  if (inTables) await (await hub.restart()).hub.stop()
  const deliver = async (options = {}) => {
    const running = await hub.restart(CONFIG, options)
    await running.hub.resume('p')
    return running
  }
  return { ...hub, rows, sequences, deliver }
}

function flip(path, offset) {
  const bytes = readFileSync(path)
  bytes[offset(bytes)] ^= 0x40
  writeFileSync(path, bytes)
}

const limitFiles = ({ child }, bytes) =>
  expect(spawnSync('prlimit', ['--pid', child.pid, `--fsize=${bytes}:unlimited`]).status).toBe(0)
const largestFile = (dir) => filesUnder(join(dir, QUEUE)).sort((a, b) => statSync(b).size - statSync(a).size)[0]
const inRow = (id) => (bytes) => bytes.indexOf(`<${id}>`) + 100

test.each([
  [
    'a flipped byte in the middle of the log',
    false,
    (dir) => flip(fileIn(dir, QUEUE, '.log'), inRow(40)),
    /after sequence \d{16}, up to \d{16}/,
  ],
  [
    'a flipped byte near the end of the log',
    false,
    (dir) => flip(fileIn(dir, QUEUE, '.log'), inRow(98)),
    /last writes.*after sequence \d{16}/,
  ],
  ['a missing log', false, (dir) => rmSync(fileIn(dir, QUEUE, '.log')), /lost up to 100 of its last writes/],
  [
    'a flipped byte in a table',
    true,
    (dir) => flip(largestFile(dir), (bytes) => bytes.length >> 1),
    /after sequence \d{16}/,
  ],
  [
    'a table that is cut short',
    true,
    (dir) => truncateSync(largestFile(dir), statSync(largestFile(dir)).size >> 1),
    /The queue is damaged/,
  ],
  ['a missing table', true, (dir) => rmSync(largestFile(dir)), /missing or damaged files/],
  ['a missing CURRENT', true, (dir) => rmSync(join(dir, QUEUE, 'CURRENT')), /missing or damaged files/],
])('%s stops the source, across restarts, until a person accepts the loss', async (what, inTables, damage, report) => {
  const backlog = await withBacklog({ inTables })
  const { dir, rows } = backlog
  damage(dir)
  for (const _start of ['first', 'second']) {
    const hub = await backlog.deliver()
    expect(await hub.failing(/--accept-loss/)).toMatch(report)
    expect([
      (await hub.send('POST', '/shop/orders/500', {})).status,
      (await hub.admin('GET', '/healthz')).status,
    ]).toEqual([503, 503])
    await hub.hub.stop()
  }

  let hub = await backlog.deliver({ acceptLoss: true })
  expect(hub.logs.join()).toContain('Going on as told')
  await hub.drained()
  hub = await hub.restart()
  rows.set(500, 'after')
  await hub.send('POST', '/shop/orders/500', { note: 'after' })
  await hub.drained()
  expect(stored(dir).get(500)).toBe('after')
  for (const [id, note] of stored(dir)) expect(note).toBe(rows.get(id))
  expect(stored(dir).size).toBeGreaterThan(what.startsWith('a flipped') ? 60 : what.endsWith('CURRENT') ? 100 : 0)
})

test.each([
  ['cut short', (path) => truncateSync(path, statSync(path).size - 200), 99],
  ['followed by a scrap', (path) => appendFileSync(path, randomBytes(5)), 100],
])('a last entry that is %s, as by a crash, costs no other row', async (_what, tear, left) => {
  const { dir, rows, deliver } = await withBacklog()
  tear(fileIn(dir, QUEUE, '.log'))
  const hub = await deliver()
  await hub.drained()
  expect(stored(dir)).toEqual(new Map([...rows].slice(0, left)))
  expect(hub.logs.join().includes('torn last entry')).toBe(left < 100)
})

test.each([
  [QUEUE, /queue is missing.*--accept-loss/],
  ['data/store', /store is missing.*--accept-loss/],
  ['data/master.key', /master key is missing/],
])('without %s the hub refuses to start', async (part, message) => {
  const { dir, restart } = await withBacklog()
  rmSync(join(dir, part), { recursive: true })
  await expect(restart()).rejects.toThrow(message)
})

test('a lost store costs no queued row, once that is accepted', async () => {
  const { dir, rows, restart } = await withBacklog()
  rmSync(join(dir, 'data/store'), { recursive: true })
  await (await restart(CONFIG, { acceptLoss: true })).drained()
  expect(stored(dir)).toEqual(rows)
})

test('a damaged store, a wrong key and an unknown format are refused, and nothing is overwritten', async () => {
  const { dir, restart, rows, deliver } = await withBacklog()
  await expect(restart(CONFIG, { env: { COURIER_MASTER_KEY: 'another' } })).rejects.toThrow(
    'COURIER_MASTER_KEY is not the master key',
  )
  const format = async (value = undefined) => {
    const level = new ClassicLevel(join(dir, QUEUE), { valueEncoding: 'buffer' })
    const old = await level.get('~format')
    await level.put('~format', value)
    await level.close()
    return old
  }
  const future = Buffer.from('....2')
  future.writeUInt32BE(crc32('2', crc32('~format')))
  const original = await format(future)
  await expect(restart(CONFIG, { acceptLoss: true })).rejects.toThrow('has format 2, and this release reads 1')
  await format(original)
  const hub = await deliver()
  await hub.drained()
  expect(stored(dir)).toEqual(rows)
  await hub.hub.stop()
  flip(fileIn(dir, 'data/store', '.log'), () => 20)
  await expect(restart()).rejects.toThrow(/store has lost/)
})

test('a second process on the same folder is refused, and the first goes on', async () => {
  const hub = await runHub(writeConfig(tempDir(), CONFIG))
  expect(await launchHub(hub.dir).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('in use by another hub'),
  })
  expect((await hub.send('POST', '/shop/orders/1', {})).status).toBe(202)
  await hub.drained()
})

test.skipIf(lacks('the full disk', 'prlimit'))(
  'a full disk gives 503, acceptance resumes, and every 202 is there after a crash',
  async () => {
    let hub = await runHub(writeConfig(tempDir(), CONFIG))
    await hub.drained()
    await hub.admin('POST', '/pipelines/p/pause')
    const accepted = new Map()
    let id = 0
    const post = async () => {
      const [own, note] = [++id, noteOf(id)]
      const { status, headers } = await hub.send('POST', `/shop/orders/${own}`, { note })
      if (status === 202) accepted.set(own, note)
      else expect([status, headers.has('retry-after')]).toEqual([503, true])
      return status
    }
    const burst = () => Promise.all(Array.from({ length: 8 }, post))

    for (const round of [1, 2]) {
      limitFiles(hub, statSync(fileIn(hub.dir, QUEUE, '.log')).size + 50_000 * round)
      await until(async () => (await burst()).includes(503))
      // Now not even the recovery of the log fits. If it has just been recovered, only a write shows that.
      limitFiles(hub, 100)
      await until(async () => (await burst()).includes(503))
      await expect.poll(async () => (await call(`${hub.url}/healthz`, { method: 'GET' })).status).toBe(503)
      await burst()
      limitFiles(hub, 'unlimited')
      await until(async () => (await post()) === 202)
      for (let more = 0; more < 10; more++) expect(await burst()).toEqual(Array(8).fill(202))
    }
    await hub.kill()
    hub = await runHub(hub.dir)
    await hub.admin('POST', '/pipelines/p/resume')
    await hub.drained()
    const found = stored(hub.dir)
    expect([...accepted].filter(([key, note]) => found.get(key) !== note)).toEqual([])
  },
)

test.skipIf(lacks('the full store', 'prlimit'))(
  'a change that the store has no room for gets 503, has no effect, and works once there is room',
  async () => {
    const hub = await runHub(writeConfig(tempDir(), CONFIG))
    await hub.drained()
    const add = () => hub.admin('POST', '/users', { name: 'ada', role: 'VIEWER' })
    limitFiles(hub, 100)
    // The second try has to open the store again first.
    for (const _try of ['first', 'second'])
      expect(await add()).toMatchObject({ status: 503, json: { code: 'STORAGE_UNAVAILABLE' } })
    limitFiles(hub, 'unlimited')
    expect((await add()).status).toBe(204)
  },
)

test.skipIf(lacks('the order of fsync and 202', 'strace'))(
  'each 202 follows a finished fdatasync of the queue',
  async () => {
    const dir = writeConfig(tempDir(), onePipeline(httpSource()))
    const trace = join(dir, 'trace')
    const slowDisk = [
      'strace',
      '-f',
      '-D',
      '-y',
      '--seccomp-bpf',
      '-e',
      'trace=fdatasync,write,writev',
      '-e',
      'inject=fdatasync:delay_enter=20000',
      '-o',
      trace,
    ]
    const hub = await runHub(dir, { wrap: slowDisk })
    for (let id = 0; id < 5; id++) await hub.send('POST', `/shop/orders/${id}`, {})
    await Promise.all(Array.from({ length: 100 }, (_, id) => hub.send('POST', `/shop/orders/${id}`, {})))
    await hub.kill('SIGTERM')
    const lines = readFileSync(trace, 'utf8').split('\n')
    const events = lines
      .slice(lines.findIndex((line) => line.includes('listens on') || line.includes('Admin API')))
      .flatMap((line) => (/fdatasync.*= 0/.test(line) ? 'S' : line.includes('HTTP/1.1 202') ? 'A' : []))
      .join('')
    expect(events).toMatch(/^(SA){5}(S+A+)+$/)
    expect(events.split('A')).toHaveLength(106)
    expect(events.split('S').length).toBeLessThan(60)
  },
)

test("an endpoint's space goes back to the file system while another's rows still wait", async () => {
  const hub = await startHub(onePipeline(httpSource(), [sqliteTarget(orderEntities('main.orders').slice(0, 1))]))
  const sizeOf = (path) => statSync(path, { throwIfNoEntry: false })?.size ?? 0
  const queueMb = () => filesUnder(join(hub.dir, QUEUE)).reduce((sum, path) => sum + sizeOf(path), 0) / 2 ** 20
  await hub.hub.pause('p')
  for (let id = 0; id < 40; id++) {
    await hub.send('PUT', `/shop/orders/${id}`, { note: 'waits' })
    await hub.send('POST', `/shop/orders/${id}`, { note: randomBytes(400_000).toString('base64') })
  }
  expect(queueMb()).toBeGreaterThan(19)
  await hub.hub.resume('p')
  await expect.poll(queueMb).toBeLessThan(1)
  expect((await hub.admin('GET', '/metrics')).text).toMatch(/http_source_queue_lag\{.*shop.replace.*\} 40/)
})

test('a backup taken under load restores every row accepted before it, with its tokens', async () => {
  let hub = await runHub(writeConfig(tempDir(), CONFIG))
  const { dir } = hub
  await hub.admin('POST', '/pipelines/p/pause')
  let [accepted, loading] = [0, true]
  const load = (async () => {
    for (; loading; accepted++) await hub.send('POST', `/shop/orders/${accepted}`, { note: 'x' })
  })()
  const before = await until(() => accepted > 50 && accepted)
  expect(await courier(dir, 'backup', 'live.backup')).toMatchObject({ code: 0 })
  loading = false
  await load
  await hub.kill()
  expect(await courier(dir, 'backup', 'stopped.backup')).toMatchObject({ code: 0 })
  expect(statSync(join(dir, 'live.backup')).mode & 0o777).toBe(0o600)
  expect(await courier(dir, 'restore', 'live.backup')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('is not empty'),
  })

  rmSync(join(dir, 'data'), { recursive: true })
  truncateSync(join(dir, 'stopped.backup'), statSync(join(dir, 'stopped.backup')).size - 5)
  expect(await courier(dir, 'restore', 'stopped.backup')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("can't be restored"),
  })
  expect((await courier(dir, 'restore', 'courier.yaml')).stderr).toContain('It is not a backup')
  expect(await courier(dir, 'restore', 'live.backup')).toMatchObject({ code: 0 })
  hub = await runHub(dir)
  expect((await hub.send('DELETE', '/shop/orders/0')).status).toBe(202)
  await hub.admin('POST', '/pipelines/p/resume')
  await hub.drained()
  const ids = [...stored(dir).keys()].sort((a, b) => a - b)
  expect(ids.length).toBeGreaterThanOrEqual(before - 1)
  expect(ids).toEqual(ids.map((_, index) => index + 1))
})
