import { setTimeout } from 'node:timers/promises'
import type { Change, Page, Row } from '../../index.js'
import { insistFixtureShape } from './common-cases.js'
import {
  byId,
  comparable,
  EXACT_ADVICE,
  EXACT_ROWS,
  insist,
  insistEqual,
  NULL_ADVICE,
  NULL_ROWS,
  row,
} from './expectations.js'
import type { Case } from './fixtures.js'
import { idOf, movedTo, type SourceHarness } from './source-harness.js'

/** More than nine, so that positions which are not padded sort wrongly. */
const COUNT = 12
const IDS = Array.from({ length: COUNT }, (_, index) => String(index + 1))
const END = 999
const GIVE_ALL = 'changes() must give every change after the cursors.'

/** The changes that `steps` make after `rows` exist. */
async function changesOf(
  harness: SourceHarness,
  rows: Row[],
  steps: Omit<Change, 'position' | 'table'>[],
): Promise<Change[]> {
  const from = await harness.anchor()
  await harness.insert(rows)
  for (const step of steps) await harness.apply(step)
  await harness.insert([row(END)])
  return (await harness.read(from, END, GIVE_ALL)).slice(0, -1)
}

async function pagesOf(harness: SourceHarness, resumeAt?: string, afterFirst?: () => Promise<void>): Promise<Page[]> {
  insist(harness.source.snapshot, 'The capability "snapshot" is declared, so the source needs a snapshot() method.')
  const pages: Page[] = []
  for await (const page of harness.source.snapshot(
    harness.fixture.tables[0],
    resumeAt,
    AbortSignal.timeout(harness.timeoutMs),
  )) {
    if (pages.push(page) === 1) await afterFirst?.()
  }
  return pages
}

export const sourceCases: Case<SourceHarness>[] = [
  {
    name: 'discovers its tables',
    async run({ host, plugin, fixture }) {
      const tables = await host.discover(plugin, 'source', fixture.settings)
      for (const id of fixture.tables) insistFixtureShape(tables, id)
    },
  },
  {
    name: 'gives changes in one order across tables',
    async run(harness) {
      const from = await harness.anchor()
      await harness.insertAcross(COUNT)
      const stream = harness.stream(from)
      const changes = await stream.until(COUNT, GIVE_ALL)
      const expected = IDS.map((id) => `Insert ${id} in ${harness.fixture.tables[Number(id) % 3 === 0 ? 1 : 0]}`)
      const found = changes.map((change) => `${change.op} ${idOf(change)} in ${change.table}`)
      insistEqual(found, expected, 'Give the changes of all tables once each, in the order in which they happened.')
      let reached = ''
      for (const batch of stream.batches) {
        for (const { position, table } of batch.changes) {
          const after = [reached, from.find((cursor) => cursor.table === table)?.position ?? ''].sort()[1] ?? ''
          insist(
            position > after,
            `The position "${position}" must sort after "${after}" as text. Pad numbers with zeros.`,
          )
          reached = position
        }
        insist(batch.upTo >= reached, `"upTo" must be at or after the batch's last position, "${reached}".`)
        reached = batch.upTo
      }
    },
  },
  {
    name: 'gives the same positions again after a restart',
    async run(harness) {
      const from = await harness.anchor()
      await harness.insertAcross(4)
      const positions = async (advice: string): Promise<string[]> =>
        (await harness.read(from, 4, advice)).map(({ position }) => position)
      const first = await positions(GIVE_ALL)
      await harness.restart()
      const again = await positions(
        'A change that was read but not committed must come again. Forget changes only in commit().',
      )
      insistEqual(
        again,
        first,
        'A change must keep its position. Take it from the source, not from a counter or the clock.',
      )
    },
  },
  {
    name: 'resumes from every position',
    async run(harness) {
      const from = await harness.anchor()
      await harness.insertAcross(6)
      const changes = await harness.read(from, 6, GIVE_ALL)
      const advice = 'changes() must start right after each cursor: not at it, and not later.'
      for (const [index, { position }] of changes.slice(0, -1).entries()) {
        insistEqual((await harness.read(movedTo(from, position), 6, advice)).map(idOf), IDS.slice(index + 1, 6), advice)
      }
    },
  },
  {
    name: 'keeps what a reader that withholds its commit needs',
    async run(harness) {
      const [slow, quick] = [await harness.anchor('slow/main'), await harness.anchor('quick/main')]
      await harness.insertAcross(4)
      const last = (await harness.read(quick, 4, GIVE_ALL)).at(-1)?.position ?? ''
      await harness.commit([...movedTo(quick, last), ...slow])
      await harness.restart()
      const advice =
        'commit() may forget only what is at or before the oldest cursor of a table, whichever reader has it.'
      const found = await harness
        .read(slow, 4, advice)
        .catch((error) => Promise.reject(new Error(advice, { cause: error })))
      insistEqual(found.map(idOf), IDS.slice(0, 4), advice)
    },
  },
  {
    name: 'never starts later than it is asked to',
    async run(harness) {
      const from = await harness.anchor()
      await harness.insertAcross(3)
      await harness.commit(movedTo(from, (await harness.read(from, 3, GIVE_ALL)).at(-1)?.position ?? ''))
      await harness.restart()
      await harness.insert([row(4)])
      const found = await harness.read(from, 4, GIVE_ALL).catch(() => undefined)
      const advice =
        'For a position whose changes are gone, changes() must throw. Starting later loses rows with no error.'
      if (found) insistEqual(found.map(idOf), IDS.slice(0, 4), advice)
    },
  },
  {
    name: 'wakes two idle readers',
    async run(harness) {
      const streams = [
        harness.stream(await harness.anchor('one/main')),
        harness.stream(await harness.anchor('two/main')),
      ]
      const advice =
        'Every reader must get every change, also one that comes while it waits. Keep no reader state in the source.'
      for (const id of [1, 2]) {
        for (const stream of streams) stream.ask()
        await setTimeout(20)
        await harness.insert([row(id)])
        for (const stream of streams) insistEqual((await stream.until(id, advice)).map(idOf), IDS.slice(0, id), advice)
      }
    },
  },
  {
    name: 'ends at once when it is aborted while idle',
    async run(harness) {
      const stream = harness.stream(await harness.anchor())
      await harness.insert([row(1)])
      await stream.until(1, GIVE_ALL)
      stream.ask()
      await setTimeout(100)
      insist(await stream.stop(), 'changes() must end when its signal aborts. Pass the signal to whatever it waits on.')
    },
  },
  {
    name: 'keeps values exact',
    async run(harness) {
      const changes = await changesOf(harness, [...EXACT_ROWS], [])
      insistEqual(
        changes.map(({ after }) => comparable(after)),
        EXACT_ROWS,
        EXACT_ADVICE,
      )
    },
  },
  {
    name: 'tells NULL from empty and from missing',
    async run(harness) {
      insistEqual(
        (await changesOf(harness, [...NULL_ROWS], [])).map(({ after }) => comparable(after)),
        NULL_ROWS,
        NULL_ADVICE,
      )
    },
  },
  {
    name: 'leaves out what a partial Update does not carry',
    needs: 'partialUpdates',
    async run(harness) {
      const after = { id: '1', note: null }
      const changes = await changesOf(harness, [row(1)], [{ op: 'Update', before: row(1), after }])
      insistEqual(comparable(changes[1]?.after), after, NULL_ADVICE)
      const table = insistFixtureShape(
        await harness.host.discover(harness.plugin, 'source', harness.fixture.settings),
        harness.fixture.tables[0],
      )
      insist(
        table.partialUpdates,
        'discover() must set "partialUpdates", or a target would null the columns that are left out.',
      )
    },
  },
  {
    name: 'gives Updates',
    needs: 'updates',
    async run(harness) {
      const after = row(1, { note: 'changed', amount: null })
      const [, update] = await changesOf(harness, [row(1)], [{ op: 'Update', before: row(1), after }])
      insistEqual(
        [update?.op, comparable(update?.after)],
        ['Update', after],
        'An Update must carry the new row in "after".',
      )
    },
  },
  {
    name: 'gives Deletes',
    needs: 'deletes',
    async run(harness) {
      const [, found] = await changesOf(harness, [row(1)], [{ op: 'Delete', before: row(1) }])
      const advice = 'A Delete must carry its key in "before", and have no "after".'
      insistEqual([found?.op, comparable(found?.before).id, found?.after], ['Delete', '1', undefined], advice)
    },
  },
  {
    name: 'gives the old key when a key changes',
    needs: 'keyChanges',
    async run(harness) {
      const changes = await changesOf(harness, [row(1)], [{ op: 'Update', before: row(1), after: row(2) }])
      const advice = 'An Update of the key must carry the old key in "before", or the old row stays in the target.'
      insistEqual(byId(replay([], changes)), [row(2)], advice)
    },
  },
  {
    name: 'ends equal to the source after a snapshot with concurrent writes',
    needs: 'snapshot',
    async run(harness) {
      await harness.open()
      await harness.insert([...EXACT_ROWS, row(5), row(6)])
      const from = await harness.anchor()
      await harness.insert([row(7)])
      const pages = await pagesOf(harness, undefined, () => harness.insert([row(0), row(8)]))
      await harness.insert([row(END)])
      const advice =
        'The snapshot and the changes after the start position must together give every row. Take the start position before any row is read.'
      const rows = replay(
        pages.flatMap((page) => page.rows),
        await harness.read(from, END, advice),
      )
      insistEqual(byId(rows), byId([...EXACT_ROWS, ...[5, 6, 7, 0, 8, END].map((id) => row(id))]), advice)
    },
  },
  {
    name: 'resumes a snapshot after every page',
    needs: 'snapshot',
    async run(harness) {
      await harness.open()
      await harness.insert(IDS.map((id) => row(id)))
      await harness.anchor()
      const pages = await pagesOf(harness)
      await harness.restart()
      const rowsOf = (list: readonly Page[]): Row[] => list.flatMap((page) => page.rows.map(comparable))
      for (const [index, { resumeAt }] of pages.entries()) {
        const advice = 'snapshot() must go on right after the page that gave "resumeAt".'
        insistEqual(rowsOf(await pagesOf(harness, resumeAt)), rowsOf(pages.slice(index + 1)), advice)
      }
    },
  },
]

/** The rows that a target would hold. */
function replay(copied: readonly Row[], changes: readonly Change[]): Iterable<Row> {
  const rows = new Map(copied.map((found) => [String(found.id), found]))
  for (const { before, after } of changes) {
    if (before) rows.delete(String(before.id))
    if (after) rows.set(String(after.id), after)
  }
  return rows.values()
}
