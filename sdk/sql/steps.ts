import { type Row, rejected } from '../index.js'
import { allEnded } from '../kit/index.js'
import type { Destination } from './destination.js'
import type { Dialect, Result, Statement, Stored, Transaction } from './dialect.js'
import { quoteName, quoteNames } from './names.js'
import { BIGINT } from './own-tables.js'

/** Changes that one statement applies. They are alike in kind and columns, and no key comes twice. */
export interface SetStep {
  /** An `update` creates no row. */
  readonly kind: 'upsert' | 'update' | 'delete'
  readonly destination: Destination
  readonly key: readonly string[]
  readonly columns: readonly string[]
  readonly rows: Row[]
  /** For folded rows: whether the source inserted them, so that the table is not expected to have them. */
  readonly inserts?: boolean
  /** How many changes each row stands for. Default: one. */
  readonly weight?: number
}

/** Changes one row's key in place, since a Delete would cascade, or lose the columns that the change doesn't carry. */
interface MoveStep {
  readonly kind: 'move'
  readonly from: Row
  /** Holds the new row, and applies if no row has the old key. */
  readonly otherwise: SetStep
}

export type Step = SetStep | MoveStep

/** A bulk load takes a second round trip, so an INSERT is faster for fewer rows. */
export const MIN_LOAD_ROWS = 100

/** `"a" = x` for each column and its value. */
export const pairs = (columns: readonly string[], values: readonly string[], alias = ''): string[] =>
  columns.map((column, index) => `${alias}${quoteName(column)} = ${values[index]}`)

export const matches = (key: readonly string[], values: readonly string[], alias = 't.'): string =>
  pairs(key, values, alias).join(' AND ')

/** The rows of an INSERT. */
export const insertedRows: Statement = (values, from) => (from ? `SELECT ${values} FROM ${from}` : `VALUES (${values})`)

/**
 * Applies the steps, and returns how many of their changes found no row. With `loads`, an insert of a row that exists may be a conflict.
 * Tables that fold can't tell each other's order, so their small steps share their round trips.
 */
export async function applySteps(
  dialect: Dialect,
  transaction: Transaction,
  steps: readonly Step[],
  loads: boolean,
): Promise<number> {
  let unapplied = 0
  const inOrder = async (own: readonly Step[]): Promise<void> => {
    for (const step of own) {
      const count = await applyStep(dialect, transaction, step, loads)
      unapplied += count
    }
  }
  const waiting = new Map<Destination, Step[]>()
  const flush = async (): Promise<void> => {
    const all = [...waiting.values()]
    waiting.clear()
    if (all.length > 1 && transaction.together) await transaction.together(() => allEnded(all.map(inOrder)))
    else await inOrder(all.flat())
  }
  for (const step of steps) {
    if (step.kind === 'move' || !step.destination.folds || (loads && step.rows.length >= MIN_LOAD_ROWS)) {
      await flush()
      await inOrder([step])
    } else if (!waiting.get(step.destination)?.push(step)) waiting.set(step.destination, [step])
  }
  await flush()
  return unapplied
}

export async function applyStep(
  dialect: Dialect,
  transaction: Transaction,
  step: Step,
  loads = false,
): Promise<number> {
  if (step.kind === 'move') return (await move(transaction, step)) ? 0 : applyStep(dialect, transaction, step.otherwise)
  const { kind, destination, key, columns, rows, weight = 1 } = step
  if (kind === 'update') return weight * (rows.length - (await update(transaction, step)).count)
  if (kind === 'delete') {
    await run(transaction, step, key, (values, from) => {
      return `DELETE FROM ${destination.sqlName} AS t ${from ? `USING ${from}` : ''} WHERE ${matches(key, values)}`
    })
    return 0
  }
  // A database's Update nearly always finds its row, and a plain UPDATE is the cheaper statement.
  const expectsRows =
    step.inserts === false &&
    destination.fromDatabase &&
    key.length > 0 &&
    destination.fixed.every((name) => key.includes(name))
  if (expectsRows && (await update(transaction, step)).count === rows.length) return 0
  const isLoaded = loads && step.inserts && rows.length >= MIN_LOAD_ROWS
  await upsert(dialect, transaction, step, rows.map(destination.encoder(columns)), isLoaded)
  return 0
}

type Layout = Pick<SetStep, 'destination' | 'key' | 'columns'>

export async function upsert(
  dialect: Dialect,
  transaction: Transaction,
  layout: Layout,
  rows: readonly Stored[][],
  loads = false,
): Promise<void> {
  const { destination, key, columns } = layout
  const parameters = columns.map((name) => destination.column(name))
  if (loads && (await transaction.load?.(destination.description.table, parameters, rows))) return
  const fixed = columns.filter((name) => destination.fixed.includes(name) && !key.includes(name))
  const { count } = await transaction.run(parameters, rows, upsertSql(dialect, layout, fixed))
  if (fixed.length === 0 || count === rows.length) return
  const remedy = `ALTER TABLE ${destination.sqlName} ALTER ${quoteName(String(fixed[0]))} SET GENERATED BY DEFAULT;`
  throw rejected(`An UPDATE can't set "${fixed[0]}", since it is GENERATED ALWAYS AS IDENTITY. Run ${remedy}`)
}

/** For each stored row whose key equals that of one of `addresses`, returns that one's index and then the row's `columns`. */
export async function selectByKey(
  transaction: Transaction,
  { destination, key, columns }: Layout,
  addresses: readonly Row[],
  locking = '',
): Promise<Result['rows']> {
  const encode = destination.encoder(key)
  const { rows } = await transaction.run(
    [BIGINT, ...key.map((name) => destination.column(name))],
    addresses.map((address, place) => [place, ...encode(address)]),
    ([place, ...values], from) =>
      `SELECT ${place}, ${columns.map((name) => `t.${quoteName(name)}`)} FROM ${destination.sqlName} AS t ${from ? `, ${from}` : ''}
       WHERE ${matches(key, values)} ${locking}`,
  )
  return rows
}

/** Locks the rows that have the keys of `addresses`, and returns their `columns` in the same order. */
export async function readRows(
  { shared }: Dialect,
  transaction: Transaction,
  layout: Layout,
  addresses: readonly Row[],
): Promise<(Map<string, Stored> | undefined)[]> {
  const rows = await selectByKey(transaction, layout, addresses, shared ? 'FOR NO KEY UPDATE OF t' : '')
  const found: (Map<string, Stored> | undefined)[] = addresses.map(() => undefined)
  for (const [place, ...stored] of rows)
    found[Number(place)] = new Map(layout.columns.map((name, index) => [name, stored[index] ?? null]))
  return found
}

function run(
  transaction: Transaction,
  { destination, rows }: SetStep,
  names: readonly string[],
  statement: Statement,
): Promise<Result> {
  const parameters = names.map((name) => destination.column(name))
  return transaction.run(parameters, rows.map(destination.encoder(names)), statement)
}

/** A row whose `fixed` columns would change is left as it is, and isn't counted. */
function upsertSql(
  { overriding = '' }: Dialect,
  { destination, key, columns }: Layout,
  fixed: readonly string[],
): Statement {
  const excluded = (names: readonly string[]): string[] => names.map((name) => `excluded.${quoteName(name)}`)
  const others = columns.filter((name) => !key.includes(name) && !fixed.includes(name))
  const set = others.length === 0 && fixed.length > 0 ? key : others
  const condition = fixed.length > 0 ? `WHERE ${matches(fixed, excluded(fixed))}` : ''
  const action = set.length > 0 ? `UPDATE SET ${pairs(set, excluded(set))} ${condition}` : 'NOTHING'
  const conflict = key.length > 0 ? `ON CONFLICT (${quoteNames(key)}) DO ${action}` : ''
  return (values, from) =>
    `INSERT INTO ${destination.sqlName} AS t (${quoteNames(columns)}) ${overriding} ${insertedRows(values, from)} ${conflict}`
}

/** A database's partial Update is always followed by a whole row, so a column that can't be set may wait for that. */
const settable = ({ destination, columns }: SetStep): readonly string[] =>
  destination.fromDatabase ? columns.filter((name) => !destination.fixed.includes(name)) : columns

function update(transaction: Transaction, step: SetStep): Promise<Result> {
  const { destination, key } = step
  const set = settable(step).filter((name) => !key.includes(name))
  return run(transaction, step, [...set, ...key], (values, from) => {
    const where = matches(key, values.slice(set.length))
    if (set.length === 0) return `SELECT 1 FROM ${destination.sqlName} AS t ${from ? `, ${from}` : ''} WHERE ${where}`
    return `UPDATE ${destination.sqlName} AS t SET ${pairs(set, values)} ${from ? `FROM ${from}` : ''} WHERE ${where}`
  })
}

/** Returns whether a row had the old key. */
async function move(transaction: Transaction, { from, otherwise }: MoveStep): Promise<boolean> {
  const { destination, key, columns, rows } = otherwise
  const { sqlName } = destination
  const [row = {}] = rows
  const parameters = (...names: (readonly string[])[]): ReturnType<Destination['column']>[] =>
    names.flat().map((name) => destination.column(name))
  const [oldKey, newKey] = [destination.encoder(key)(from), destination.encoder(key)(row)]
  const part = (values: readonly string[], place: number): string[] => values.slice(place * key.length)

  // A snapshot can copy a moving row under both its keys, and then the old one must go.
  await transaction.run(parameters(key, key, key), [[...oldKey, ...newKey, ...oldKey]], (values) => {
    const taken = `${matches(key, part(values, 1), 'o.')} AND NOT (${matches(key, part(values, 2), 'o.')})`
    return `DELETE FROM ${sqlName} AS t WHERE ${matches(key, values)} AND EXISTS (SELECT 1 FROM ${sqlName} AS o WHERE ${taken})`
  })
  const { count } = await transaction.run(
    parameters(columns, key),
    [[...destination.encoder(columns)(row), ...oldKey]],
    (values) =>
      `UPDATE ${sqlName} AS t SET ${pairs(columns, values)} WHERE ${matches(key, values.slice(columns.length))}`,
  )
  return count > 0
}
