import {
  type Agent,
  errorKind,
  type Row,
  type Rows,
  rejected,
  type Table,
  type TableAccess,
  type TableId,
  tableId,
} from '../../sdk/index.js'
import { looksMasked, MASK, suggest } from '../../sdk/kit/index.js'
import { fromJson, type JsonValue, toJson } from '../common/json-values.js'
import { maskMatcher } from '../common/masking.js'
import type { AgentSpec } from '../config/setup.js'
import type { Sealer } from '../store/seal.js'

/** How long a discovery serves, so that a request costs none and a changed table still shows soon. */
const FRESH_MS = 1000

interface Discovery {
  until: number
  readonly tables: Promise<Table[]>
  /** What has been made from it, by the name asked for, with the rows and the masks that it was made for. */
  readonly found: Map<string, { access: TableAccess; rows: Rows; masked: readonly string[] }>
}

/** Gives agents masked access to each other's tables. */
export class TableFinder {
  readonly #discoveries = new WeakMap<AgentSpec, Discovery>()

  constructor(
    private readonly sealer: Sealer,
    private readonly maskedColumns: () => readonly string[],
  ) {}

  async find(spec: AgentSpec, agent: { get(): Promise<Agent> }, name: string): Promise<TableAccess> {
    const { rows } = await agent.get()
    if (!rows) throw new Error(`The agent "${spec.name}" is not a database.`)
    let known = this.#discoveries.get(spec)
    if (!known || known.until < performance.now()) {
      const tables = spec.role.discover(spec.settings, spec.resources)
      known = { until: performance.now() + FRESH_MS, tables, found: new Map() }
      this.#discoveries.set(spec, known)
    }
    const tables = await known.tables
    const [masked, made] = [this.maskedColumns(), known.found.get(name)]
    if (made?.rows === rows && made.masked === masked) return made.access
    const discovery = known
    const failed = (error: unknown): never => {
      if (errorKind(error) === 'invalid') discovery.until = 0
      throw error
    }
    const access = maskedAccess(findTable(spec.name, tables, name), rows, { masked, sealer: this.sealer, failed })
    known.found.set(name, { access, rows, masked })
    return access
  }
}

/** `name` may leave out the schema. Throws unless it names one table, which has a key. */
export function findTable(agent: string, tables: readonly Table[], name: string): Table {
  const [table, another] = tables.filter((candidate) => tableId(candidate) === name || candidate.name === name)
  if (!table) throw new Error(`The agent "${agent}" has no table ${name}.${suggest(name, tables.map(tableId))}`)
  if (another) throw new Error(`Several schemas have a table ${name}. Write it as schema.table.`)
  if (table.key.length === 0) throw new Error(`${tableId(table)} has no primary key.`)
  return table
}

interface AccessContext {
  readonly masked: readonly string[]
  readonly sealer: Sealer
  /** Rethrows a write's error. If the table has changed, the next request discovers it again. */
  failed(error: unknown): never
}

function maskedAccess(table: Table, rows: Rows, context: AccessContext): TableAccess {
  const { masked: maskedColumns, sealer, failed } = context
  const id: TableId = tableId(table)
  const isMasked = maskMatcher(maskedColumns)
  const hidden = table.columns.map(({ name }) => name).filter((name) => isMasked(id, name))
  const shown = <T extends Row | undefined>(row: T): T =>
    row && hidden.length > 0
      ? { ...row, ...Object.fromEntries(hidden.filter((name) => row[name] !== null).map((name) => [name, MASK])) }
      : row
  const unmasked = (row: Row): Row => {
    const name = maskedColumns.length > 0 ? Object.keys(row).find((column) => looksMasked(row[column])) : undefined
    if (name !== undefined)
      throw rejected(
        `"${name}" is a mask, as a read shows in place of personal data. Send the real value, or leave it out.`,
      )
    return row
  }
  const keyAfter = (cursor: string): Row => {
    try {
      const [owner, values] = sealer.unseal<[TableId, JsonValue[]]>(cursor)
      if (owner === id)
        return Object.fromEntries(table.key.map((name, index) => [name, fromJson(values[index] ?? null)]))
    } catch {
      // Refused below, like a cursor of another table.
    }
    throw rejected('"cursor" is not one that this list gave.')
  }

  const once = rows.once?.bind(rows)

  return {
    table,
    once: once && ((request, task) => once(request, (inner) => task(maskedAccess(table, inner, context)))),
    async list(where, limit, cursor) {
      // A filter would let a caller confirm a guess.
      const probed = hidden.find((name) => Object.hasOwn(where, name))
      if (probed) throw rejected(`"${probed}" is masked, so it can't be filtered on.`)
      const found = await rows.select(table, {
        where,
        after: cursor === undefined ? undefined : keyAfter(cursor),
        limit: limit + 1,
      })
      const last = found.length > limit ? found[limit - 1] : undefined
      // Sealed, since the key may be masked.
      const sealed = last && sealer.seal([id, table.key.map((name) => toJson(last[name] ?? null))])
      return {
        rows: found.slice(0, limit).map(shown),
        next: sealed && Buffer.from(sealed, 'base64').toString('base64url'),
      }
    },
    read: async (where) => shown((await rows.select(table, { where, limit: 1 }))[0]),
    insert: async (row) => shown(await rows.insert(table, unmasked(row)).catch(failed)),
    update: async (key, values) => shown(await rows.update(table, key, unmasked(values)).catch(failed)),
    delete: (key) => rows.delete(table, key).catch(failed),
  }
}
