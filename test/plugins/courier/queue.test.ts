import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { Queue } from '../../../plugins/courier/queue/queue.js'
import { digitsOf, encodeRow, positionOf } from '../../../plugins/courier/queue/rows.js'
import { MemoryHost } from '../../../sdk/testing/index.js'
import { seeded, until } from '../../support/basics.js'
import { clusterAccess } from '../../support/cluster.js'
import { lacksPostgres, usePostgres } from '../../support/postgres.js'

const LIMITS = { maxEndpointBacklogMb: 100, maxBacklogMb: 100, minFreeDiskMb: 0, dedupeWindowHours: 24 }
const rowsOf = (...notes) => notes.map((note) => encodeRow('Insert', JSON.stringify({ note }), false))
const at = (table, sequence = 0, reader = 'r') => ({ reader, table, position: positionOf(sequence) })

/** Reads until there are `count` changes. */
async function read(queue, cursors, count) {
  const all = []
  for await (const { changes, upTo } of queue.storage.changes(cursors, new AbortController().signal)) {
    if (changes.some(({ position }) => position > upTo)) throw new Error('A change came from beyond its batch.')
    if (all.push(...changes) >= count) break
  }
  return all.map(({ table, position, after }) => [table, Number(position), after.note])
}

/** `openOn` opens the queue that belongs to a host. */
function queueSuite(openOn) {
  async function fresh(limits = {}) {
    const host = new MemoryHost()
    const open = await openOn(host)
    const again = async () => {
      const queue = await open({ ...LIMITS, ...limits })
      onTestFinished(() => queue.close())
      return queue
    }
    return { queue: await again(), again, host }
  }

  test('rows come back exactly, in one order across endpoints, however they were grouped', async () => {
    const { queue } = await fresh()
    const random = seeded(1)
    const sent = []
    for (let round = 0; round < 6; round++) {
      const appends = Array.from({ length: 1 + random.below(400) }, async () => {
        const table = random.pick(['s.a', 's.b', 's.é"'])
        const notes = Array.from(
          { length: random.pick([1, 1, 1, 30]) },
          () => `😀\\${'x'.repeat(random.pick([0, 5, 5, 9000]))}`,
        )
        const { sequence, count } = await queue.append(table, rowsOf(...notes))
        return notes.map((note, index) => [table, sequence - count + 1 + index, note])
      })
      sent.push(...(await Promise.all(appends)).flat())
    }
    expect(sent.map(([, sequence]) => sequence)).toEqual(
      [...new Set(sent.map(([, sequence]) => sequence))].sort((a, b) => a - b),
    )
    expect(await read(queue, [at('s.a'), at('s.b'), at('s.é"')], sent.length)).toEqual(sent)

    const [early, late] = [sent[10][1], sent[Math.floor(sent.length / 2)][1]]
    const rest = sent.filter(([table, sequence]) => sequence > { 's.a': late, 's.b': early }[table])
    expect(await read(queue, [at('s.a', late), at('s.b', early)], rest.length)).toEqual(rest)
  })

  test('a sequence tells when its row was accepted, and peeking ends at the newest row', async () => {
    const { queue } = await fresh()
    await queue.append('s.a', rowsOf('1'))
    const earlier = Date.now() + 2
    await until(() => Date.now() > earlier)
    const { sequence } = await queue.append('s.a', rowsOf('2', '3'))
    const [{ since }] = await queue.retention.backlog([at('s.a', sequence - 2)])
    expect(since).toBeGreaterThan(earlier)
    expect(since).toBeLessThanOrEqual(Date.now())
    const notes = []
    for await (const { changes } of queue.peek(at('s.a'), new AbortController().signal))
      notes.push(...changes.map(({ after }) => after.note))
    expect(notes).toEqual(['1', '2', '3'])
  })

  test('retained rows can be read again after a restart, but a new entity starts after them', async () => {
    const { queue, again } = await fresh({ retainHours: 1 })
    const { sequence } = await queue.append('s.a', rowsOf('1', '2'))
    await queue.commit([at('s.a', sequence)])
    const reopened = await again()
    await reopened.retention.expire()
    expect(await reopened.retention.anchor('s.a')).toBe(positionOf(sequence))
    expect(await reopened.retention.backlog([{ ...at('s.a'), position: '' }])).toEqual([{ rows: 0 }])
    expect(await reopened.retention.usage()).toMatchObject([{ rows: 0 }])
    const position = await reopened.retention.rewind(['s.a'], Date.now() - 600_000)
    await reopened.commit([at('s.a', Number(position))])
    expect(await reopened.retention.anchor('s.a')).toBe(positionOf(sequence))
    expect((await read(reopened, [at('s.a', Number(position))], 2)).map((row) => row[2])).toEqual(['1', '2'])
  })

  test('retained rows go after their time, and a replay of them is refused', async () => {
    const { queue } = await fresh({ retainHours: 0.00001 })
    const { sequence } = await queue.append('s.a', rowsOf('delivered'))
    await queue.append('s.a', rowsOf('waits'))
    await queue.commit([at('s.a', sequence)])
    await until(async () => (await queue.storage.usage())[0].rows === 1)
    await expect(queue.retention.rewind(['s.a'], 0)).rejects.toThrow(/has all rows only from .* use --since/)
  })

  test('retained rows make room for new ones, whichever endpoint has them', async () => {
    const { queue } = await fresh({ retainHours: 1, maxBacklogMb: 0.05 })
    for (let round = 0; round < 12; round++) {
      const table = round < 6 ? 's.a' : 's.b'
      const { sequence } = await queue.append(table, rowsOf('x'.repeat(30_000)))
      await queue.commit([at('s.a', sequence), at('s.b', sequence)])
    }
    expect((await queue.storage.usage()).reduce((sum, { rows }) => sum + rows, 0)).toBeLessThanOrEqual(2)
  })

  test('the rows of a removed endpoint are deleted, and no others', async () => {
    const { queue } = await fresh()
    await queue.append('s.a', rowsOf('stays'))
    await queue.append('s.gone', rowsOf('goes'))
    await queue.retention.keepOnly(['s.a'])
    expect((await queue.storage.backlog([at('s.a'), at('s.gone')])).map(({ rows }) => rows)).toEqual([1, 0])
  })

  test('a waiting reader is woken by a row, moves on past other endpoints, and ends on abort', async () => {
    const { queue } = await fresh()
    const stop = new AbortController()
    const batches = []
    const reading = (async () => {
      for await (const batch of queue.storage.changes([at('s.a')], stop.signal)) batches.push(batch)
    })().catch((error) => stop.signal.aborted || Promise.reject(error))
    const other = await queue.append('s.b', rowsOf('other'))
    await until(() => batches.at(-1).upTo >= positionOf(other.sequence))
    const { sequence } = await queue.append('s.a', [encodeRow('Delete', '{"id":"1"}', true)])
    await until(() => batches.at(-1).upTo >= positionOf(sequence))
    stop.abort()
    await reading
    expect(batches.flatMap(({ changes }) => changes)).toEqual([
      { table: 's.a', op: 'Delete', position: positionOf(sequence), before: { id: '1', _seq: String(sequence) } },
    ])
  })

  test('a row stays until every cursor has passed it, and the backlog is counted exactly', async () => {
    const { queue, host } = await fresh()
    const { sequence: third } = await queue.append('s.a', rowsOf('1', '2', '3'))
    const { sequence: fourth } = await queue.append('s.a', rowsOf('4'))
    await queue.append('s.unread', rowsOf('waits'))
    expect(await queue.storage.backlog([at('s.a'), at('s.a', third - 1), at('s.a', fourth), at('s.none')])).toEqual([
      { rows: 4, oldest: positionOf(third - 2) },
      { rows: 2, oldest: positionOf(third) },
      { rows: 0 },
      { rows: 0 },
    ])
    await queue.commit([at('s.a', fourth, 'fast'), at('s.a', third - 2, 'slow')])
    expect(await queue.storage.anchor('s.a')).toBe(positionOf(third - 2))
    expect((await read(queue, [at('s.a', third - 2)], 3)).map(([, , note]) => note)).toEqual(['2', '3', '4'])
    await expect(read(queue, [at('s.a')], 1)).rejects.toThrow(/no longer holds the rows of s.a/)
    host.acceptLoss = true
    expect((await read(queue, [at('s.a')], 1))[0][2]).toBe('2')

    await queue.commit([at('s.a', fourth + 10)])
    const usage = (await queue.storage.usage())
      .filter(({ table }) => table !== 's.none')
      .toSorted((a, b) => a.table.localeCompare(b.table))
    expect(usage).toMatchObject([
      { rows: 0, bytes: 0, confirmed: fourth },
      { table: 's.unread', rows: 1, confirmed: 0 },
    ])
  })

  test('a duplicate gets the first result and adds no row: at once, later, and after a restart', async () => {
    const { queue, again } = await fresh()
    const send = (to, name, content = 'same') => to.append('s.a', rowsOf(name, name), { name, content })
    const [first, twin, other] = await Promise.all([send(queue, 'one'), send(queue, 'one'), send(queue, 'two')])
    expect([twin, first.count, first.differs]).toEqual([first, 2, false])
    await queue.close()
    const reopened = await again()
    const later = await Promise.all([send(reopened, 'three'), send(reopened, 'one'), send(reopened, 'two', 'else')])
    expect(later.slice(1)).toEqual([first, { ...other, differs: true }])
    expect(later[0].sequence).toBeGreaterThan(other.sequence)
    expect(await reopened.storage.backlog([at('s.a')])).toMatchObject([{ rows: 6 }])
  })

  test('each dedupe key of a commit is forgotten after its window', async () => {
    const { queue } = await fresh({ dedupeWindowHours: 0.1 / 3600 })
    const send = async (name) => (await queue.append('s.a', rowsOf('1'), { name, content: undefined })).sequence
    const sendAll = () => Promise.all(['one', 'two', 'three'].map(send))
    const last = Math.max(...(await sendAll()))
    await expect.poll(async () => Math.min(...(await sendAll()))).toBeGreaterThan(last)
  })

  test('a duplicate that comes at any moment of the first one’s commit adds no row', async () => {
    const { queue } = await fresh()
    const sequences = []
    for (let round = 0; round < 60; round++) {
      const key = { name: String(Math.floor(round / 20)), content: undefined }
      sequences.push(queue.append('s.a', rowsOf('1'), key).then(({ sequence }) => sequence))
      await new Promise(setImmediate)
    }
    expect(new Set(await Promise.all(sequences)).size).toBe(3)
  })

  test('a full backlog refuses new rows and still recognises duplicates, until it is confirmed', async () => {
    const { queue } = await fresh({ maxEndpointBacklogMb: 0.01, maxBacklogMb: 0.03 })
    const big = rowsOf('x'.repeat(20_000))
    const first = await queue.append('s.a', big, { name: 'one', content: undefined })
    for (const key of [undefined, { name: 'two', content: undefined }])
      await expect(queue.append('s.a', big, key)).rejects.toMatchObject({
        detail: expect.stringContaining('maxEndpointBacklogMb'),
      })
    expect(await queue.append('s.a', big, { name: 'one', content: undefined })).toEqual(first)
    expect(queue.unavailableReason(['s.a', 's.b'])).toBeUndefined()
    expect(queue.unavailableReason(['s.a'])).toMatch(/"maxEndpointBacklogMb"/)
    await queue.append('s.b', big)
    expect(queue.unavailableReason(['s.c'])).toMatch(/"maxBacklogMb"/)
    await queue.commit([at('s.a', first.sequence)])
    await until(() => queue.append('s.a', rowsOf('small')))
  })

  test('rows that wait behind several groups are stored whole and in order', async () => {
    const { queue } = await fresh()
    const notes = Array.from({ length: 12 }, (_, index) => [
      `${index}\n\ud800é${'x'.repeat(1 << 20)}`,
      `after ${index}`,
    ])
    await Promise.all(notes.map((pair) => queue.append('s.a', rowsOf(...pair))))
    expect((await read(queue, [at('s.a')], 24)).map(([, , note]) => note)).toEqual(notes.flat())
  })

  test('after one failed write the next request is accepted, and a failed trim asks to be called again', async () => {
    const { queue } = await fresh()
    await queue.commit([])
    vi.spyOn(queue.storage, 'append').mockRejectedValueOnce(new Error('The connection was lost.'))
    await expect(queue.append('s.a', rowsOf('1'))).rejects.toMatchObject({ code: 'STORAGE_UNAVAILABLE' })
    expect(queue.unavailableReason(['s.a'])).toMatch(/The connection was lost/)
    const { sequence } = await queue.append('s.a', rowsOf('2'))
    vi.spyOn(queue.storage, 'trim').mockRejectedValueOnce(new Error('The disk is full.'))
    await expect(queue.commit([at('s.a', sequence)])).rejects.toThrow('The disk is full.')
    await until(() => queue.commit([at('s.a', sequence)]).then(() => true))
    expect(await queue.storage.backlog([at('s.a')])).toEqual([{ rows: 0 }])
  })

  test('sequences go on above every cursor, wherever that came from', async () => {
    const { queue } = await fresh()
    const future = (Date.now() + 3_600_000) * 1000
    await queue.commit([at('s.a', future)])
    expect((await queue.append('s.a', rowsOf('1'))).sequence).toBeGreaterThan(future)
  })
}

describe('the queue on one machine', () => queueSuite((host) => (limits) => Queue.open(host, limits)))

describe.skipIf(lacksPostgres("a cluster's queue"))('the queue in a cluster', () => {
  const server = usePostgres({ synchronous_commit: 'off' })
  queueSuite(async (host) => {
    host.cluster = await clusterAccess(await server.database())
    return (limits) => Queue.open(host, limits)
  })

  async function twoNodes() {
    const [database, { id }] = [await server.database(), new MemoryHost()]
    const clusters = [await clusterAccess(database), await clusterAccess(database)]
    const queues = await Promise.all(
      clusters.map((cluster) => Queue.open(Object.assign(new MemoryHost(), { id, cluster }), LIMITS)),
    )
    onTestFinished(() => Promise.all(queues.map((queue) => queue.close())).then(() => {}))
    return { database, queues, cluster: clusters[0] }
  }

  test('a reader never passes a row that another node commits later', async () => {
    const { queues } = await twoNodes()
    const reading = read(queues[0], [at('s.a')], 1600)
    const clients = Array.from({ length: 8 }, async (_, client) => {
      const sequences = []
      while (sequences.length < 200) sequences.push((await queues[client % 2].append('s.a', rowsOf('x'))).sequence)
      return sequences
    })
    const accepted = (await Promise.all(clients)).flat().sort((a, b) => a - b)
    expect((await reading).map(([, sequence]) => sequence)).toEqual(accepted)
  })

  test("commits are synchronous whatever the server's default, and a duplicate commits a write", async () => {
    const { database, queues, cluster } = await twoNodes()
    expect(await cluster.query('SHOW synchronous_commit')).toEqual([['on']])
    const lastWriter = async (queue) => {
      await queue.append('s.a', rowsOf('x'), { name: 'one', content: undefined })
      return Number((await database.query('SELECT xmin FROM _courier.queues'))[0].xmin)
    }
    expect(await lastWriter(queues[0])).toBeLessThan(await lastWriter(queues[1]))
  })

  test('a long backlog is trimmed whole, and destroying the queue leaves nothing', async () => {
    const { database, queues } = await twoNodes()
    const appends = Array.from({ length: 12_000 }, (_, index) =>
      queues[0].append(`s.${index % 2}`, rowsOf('x'), { name: `${index}` }),
    )
    const { sequence } = (await Promise.all(appends)).at(-1)
    await queues[1].commit([at('s.0', sequence)])
    expect(await database.query('SELECT endpoint, count(*) FROM _courier.queue_entries GROUP BY 1')).toEqual([
      { endpoint: 's.1', count: '6000' },
    ])
    await queues[1].storage.destroy()
    for (const table of ['queue_entries', 'queue_tails', 'queue_confirmed', 'queue_repeats'])
      expect(await database.query(`SELECT * FROM _courier.${table}`)).toEqual([])
    await queues[0].append('s.0', rowsOf('after its return'))
    expect((await read(queues[0], [at('s.0')], 1))[0][2]).toBe('after its return')
  })
})

test('a sequence is written as String would write it', () => {
  const sequences = [0, 7, 999_999, 1e6, 1_000_001, 1_798_761_600_999_999, 1_798_761_601_000_000, 1_798_761_601_000_042]
  const all = [...sequences, ...sequences.toReversed(), Number.MAX_SAFE_INTEGER]
  expect(all.map(digitsOf)).toEqual(all.map(String))
})
