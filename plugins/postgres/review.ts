/** Compares a table with the state of its last review. */
import type { Cursor, Review, SilentChange } from '../../sdk/index.js'
import type { Session } from '../../sdk/kit/postgres.js'
import {
  addedColumns,
  columnChanges,
  EVERY_EFFECT,
  formerColumns,
  keyChanges,
  renamedColumns,
} from './column-changes.js'
import { type Catalog, type Definition, readCatalog } from './definition.js'
import { Evidence } from './evidence.js'
import { storageChanges } from './partition-changes.js'
import type { Slots } from './slots.js'
import { firstState, parseState, type State } from './state.js'

interface Reviewing {
  readonly session: Session
  readonly slots: Slots
  /** The partitions in which the stream has shown a change. */
  readonly written: ReadonlySet<number>
}

/** Reviews the tables of one reader's cursors, with one read of the catalog. */
export async function reviewTables(reviewing: Reviewing, cursors: readonly Cursor[]): Promise<Review[]> {
  const publication = reviewing.slots.nameFor(cursors[0]?.reader ?? '')
  const ids = cursors.map(({ table }) => table)
  const catalog = await readCatalog(reviewing.session, publication, ids)
  const lossAt = await reviewing.slots.lossCheck(reviewing.session, cursors[0]?.reader ?? '')
  const reviews: Review[] = []
  for (const cursor of cursors) {
    const slotIsLost = cursor.position !== '' && lossAt(cursor.position) !== undefined
    reviews.push(await reviewTable(reviewing, catalog, cursor, slotIsLost))
  }
  return reviews
}

async function reviewTable(
  { session, slots, written }: Reviewing,
  catalog: Catalog,
  cursor: Cursor,
  slotIsLost: boolean,
): Promise<Review> {
  const publication = slots.nameFor(cursor.reader)
  const now = catalog.tables.get(cursor.table)?.definition
  const before = parseState(cursor.state)
  const evidence = new Evidence(session, before?.horizon ?? catalog.horizon)
  const stillEmpty = (oids: readonly number[]): Promise<number[]> =>
    evidence.withEmptyFiles(oids.filter((oid) => !written.has(oid)))
  const anew = async (definition: Definition): Promise<string> => {
    const partitions = definition.parts.flatMap(({ oid, parent, file }) => (parent && file ? oid : []))
    return JSON.stringify({ ...firstState(definition, catalog), empty: await stillEmpty(partitions) })
  }

  if (!before) {
    const lost = !now?.publication || slotIsLost
    return { state: now ? await anew(now) : '', changes: [], ...(lost && { lost }) }
  }
  // The old state is kept, as a table that gets its name back has missed nothing.
  if (!now) return { state: cursor.state ?? '', changes: [gap('the table was dropped or renamed')], lost: true }
  if (now.oid !== before.definition.oid)
    return { state: await anew(now), changes: [gap('the table was dropped or renamed, and made again')], lost: true }

  const loss = publicationLoss(before.definition, now, publication)
  // A lost slot is reported alone. Given a change too, the hub would take a new start position and repair only that change.
  if (!loss && slotIsLost) return { state: cursor.state ?? '', changes: [], lost: true }
  const { changes, state } = await compare(before, now, { catalog, cursor, evidence })
  const renamed = renamedColumns(before.definition, now)
  return {
    state: JSON.stringify({ ...state, empty: await stillEmpty(state.empty) }),
    changes: [...(loss ? [gap(loss)] : publicationChanges(before.definition, now, publication)), ...changes],
    ...(Object.keys(renamed).length > 0 && { renamed }),
    ...(loss && { lost: true }),
  }
}

const gap = (cause: string): SilentChange => ({ cause, effects: EVERY_EFFECT })

function publicationLoss(
  { publication: old }: Definition,
  { publication }: Definition,
  name: string,
): string | undefined {
  if (!publication) return `the publication ${name} no longer streams all changes of the table`
  return old && old.member !== publication.member
    ? `the table was out of the publication ${name} for a while`
    : undefined
}

/** Options that were changed and put back leave only a new version. So do a new owner, and the option that we add. */
function publicationChanges(
  { publication: old }: Definition,
  { publication }: Definition,
  name: string,
): SilentChange[] {
  if (!old || !publication || old.version === publication.version) return []
  const isExplained = old.owner !== publication.owner || (old.lacksGenerated && !publication.lacksGenerated)
  return isExplained ? [] : [gap(`the publication ${name} was altered`)]
}

async function compare(
  state: State,
  found: Definition,
  { catalog, cursor, evidence }: { catalog: Catalog; cursor: Cursor; evidence: Evidence },
): Promise<{ changes: SilentChange[]; state: State }> {
  const { definition: before } = state
  // While a table has no key it is refused, and its last key is what the next one is compared with.
  const now = found.key.length > 0 ? found : { ...found, key: before.key }
  const [from, until] = [cursor.position, catalog.position]
  const altersColumns = now.columns.some(
    ({ number, version }) => !before.columns.some((old) => old.number === number && old.version === version),
  )
  const storage = await storageChanges(state, now, evidence, altersColumns)
  const filled: number[] = []
  for (const { number, name } of addedColumns(before, now))
    if (await evidence.hasValues(storage.refiled, name)) filled.push(number)
  const ofColumns = [...keyChanges(before, now), ...columnChanges(state, now, { ...storage, filled })]
  const matter = ofColumns.some(({ column }) => column !== undefined) && (await evidence.hasRows(now.parts))
  const lostUnique = !before.unique.some((oid) => now.unique.includes(oid))
  const keylessUntil = lostUnique && !keyChanges(before, now)[0] ? until : state.keylessUntil
  return {
    changes: [...ofColumns.filter(({ column }) => matter || column === undefined), ...storage.changes],
    state: {
      definition: now,
      horizon: catalog.horizon,
      formerColumns: formerColumns(state, now, { from, until, filled }),
      formerPartitions: [
        ...state.formerPartitions.filter((partition) => partition.until > from),
        ...storage.former.map((partition) => ({ ...partition, until })),
      ],
      empty: storage.wereEmpty,
      keylessUntil,
    },
  }
}
