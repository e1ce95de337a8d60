import {
  type AgentError,
  type Column,
  errorKind,
  type Host,
  type KeyedRequest,
  type PreflightContext,
  type Row,
  type Table,
  type TableAccess,
} from '../../../sdk/index.js'
import { compareValues, errorMessage, suggest, valueText } from '../../../sdk/kit/index.js'
import { isJsonObject } from '../../http/json.js'
import { placeholdersOf, wireName } from '../definitions/common.js'
import { type InboundEndpoint, pathOf, responseFieldsOf, sqlOperationOf } from '../definitions/inbound.js'
import { QueueRefusal } from '../queue/limits.js'
import { compileBind } from './bind.js'
import { KEY_REUSED, Problem } from './problem.js'
import type { InboundRequest } from './request.js'
import { compileRowJson, fromJson, fromText } from './sql-values.js'

export interface SqlResponse {
  readonly status: number
  readonly json?: string
}

/**
 * Throws a Problem for a request that is refused. `keyed` is for a write with an Idempotency-Key. Where the agent can't store
 * that with the row, `keepAfter` runs the write and stores it.
 */
export type RunSql = (
  request: InboundRequest,
  host: Host,
  keyed?: KeyedRequest & { keepAfter(write: () => Promise<SqlResponse>): Promise<SqlResponse> },
) => Promise<SqlResponse>

/** The placeholders of the path that no binding reads. Each names a column. */
const unboundPlaceholders = (endpoint: InboundEndpoint): string[] =>
  placeholdersOf(pathOf(endpoint)).filter(
    (placeholder) => !endpoint.bindings.some((bound) => bound.location === 'PATH' && wireName(bound) === placeholder),
  )

/** Returns why each request to this SQL endpoint would fail, if its table shows that. */
export function preflightSql(endpoint: InboundEndpoint, context: Pick<PreflightContext, 'table'>): string[] {
  try {
    const table = endpoint.table && context.table(endpoint.table.agent, endpoint.table.name)
    if (!table) return []
    const address = [...unboundPlaceholders(endpoint), ...endpoint.bindings.map(({ name }) => name)]
    for (const name of [...address, ...(responseFieldsOf(endpoint) ?? []).map((field) => field.name)])
      definedColumn(table, name)
    if (!['LIST', 'CREATE'].includes(sqlOperationOf(endpoint))) insistKey(table, address)
    return []
  } catch (error) {
    return [`endpoint "${endpoint.name}": ${errorMessage(error)}`]
  }
}

function insistKey({ key }: Table, address: readonly string[]): void {
  if (!key.every((column) => address.includes(column)))
    throw new Error(`Its path must hold the table's key: ${key.join(', ')}.`)
}

/** An endpoint that runs at once against a database agent, and queues nothing. */
export function compileSql(endpoint: InboundEndpoint, { agent, name }: NonNullable<InboundEndpoint['table']>): RunSql {
  const operation = sqlOperationOf(endpoint)
  const { maxRows = 200 } = endpoint
  const responseFields = responseFieldsOf(endpoint)
  const bind = compileBind({ ...endpoint, httpVerb: 'POST', operation: 'CREATE', bodyType: 'NONE' })
  const placeholders = placeholdersOf(pathOf(endpoint))
  const unbound = unboundPlaceholders(endpoint)

  const parameters = [
    ...endpoint.bindings.filter(({ location }) => location === 'QUERY').map(wireName),
    'limit',
    'cursor',
  ]

  /** It lasts until the table is discovered again. */
  let writer: { table: Table; rowJson(row: Row): string } | undefined

  async function run(request: InboundRequest, access: TableAccess): Promise<SqlResponse> {
    const { table } = access
    const given = [
      ...unbound.map(
        (placeholder) => [placeholder, request.pathValues[placeholders.indexOf(placeholder)] ?? ''] as const,
      ),
      ...Object.entries(bind(request, false)[0]?.row ?? {}).flatMap(([column, value]) =>
        value === null ? [] : [[column, valueText(value)] as const],
      ),
    ]
    const address = Object.fromEntries(
      given.map(([column, text]) => [column, fromText(definedColumn(table, column), text)]),
    )
    if (writer?.table !== table) {
      const shown = responseFields?.map((field) => definedColumn(table, field.name)) ?? table.columns
      writer = { table, rowJson: compileRowJson(shown) }
    }
    const { rowJson } = writer
    const found = (row: Row | undefined, status = 200): SqlResponse => {
      if (!row) throw new Problem('NOT_FOUND', 'There is no such row.')
      return { status, json: rowJson(row) }
    }

    if (operation === 'LIST') {
      refuseUnknownFilters(request, table, parameters)
      const { rows, next = null } = await access.list(address, limitOf(request, maxRows), parameter(request, 'cursor'))
      return {
        status: 200,
        json: `{"items":[${rows.map(rowJson)}],"next":${JSON.stringify(next)}}`,
      }
    }
    if (operation === 'CREATE')
      return found(await access.insert({ ...bodyRow(request, table, address), ...address }), 201)
    insistKey(table, Object.keys(address))
    if (operation === 'READ') return found(await access.read(address))
    if (operation === 'DELETE') return (await access.delete(address)) ? { status: 204 } : found(undefined)
    const values = bodyRow(request, table, address)
    return found(await (Object.keys(values).length > 0 ? access.update(address, values) : access.read(address)))
  }

  const attempt: RunSql = async (request, host, keyed) => {
    const access = await host.table(agent, name)
    if (!keyed) return run(request, access)
    if (!access.once) return keyed.keepAfter(() => run(request, access))
    const first = await access.once(keyed, async (inner) => JSON.stringify(await run(request, inner)))
    if (first.content !== keyed.content) throw KEY_REUSED
    return JSON.parse(first.response)
  }

  return async (...call) => {
    try {
      // A write to a table that has just changed is rolled back, and its values are then checked against the new one.
      return await attempt(...call).catch((error) =>
        errorKind(error) === 'invalid' ? attempt(...call) : Promise.reject(error),
      )
    } catch (error) {
      if (error instanceof Problem || error instanceof QueueRefusal) throw error
      if (errorKind(error) === 'rejected')
        throw new Problem((error as AgentError).conflict ? 'ROW_CONFLICT' : 'BAD_VALUES', errorMessage(error))
      // The cause may name hosts and paths, so it is for the operator alone.
      throw new Problem('TABLE_UNAVAILABLE', "The table can't be reached just now.", {
        cause: `endpoint "${endpoint.name}": ${errorMessage(error)}`,
      })
    }
  }
}

function definedColumn(table: Table, name: string): Column {
  const column = table.columns.find((candidate) => candidate.name === name)
  if (column) return column
  throw new Error(
    `${table.name} has no column "${name}".${suggest(
      name,
      table.columns.map((candidate) => candidate.name),
    )}`,
  )
}

/** A caller who meant to filter must not get every row instead. Other parameters, such as a cache buster, pass. */
function refuseUnknownFilters({ query }: InboundRequest, { columns }: Table, parameters: readonly string[]): void {
  const likely = new Set([...parameters, ...columns.map(({ name }) => name)].map((name) => name.toLowerCase()))
  const unknown = query.names.find((name) => likely.has(name.toLowerCase()) && !parameters.includes(name))
  if (unknown) throw new Problem('BAD_VALUES', `This list takes no "${unknown}". It takes: ${parameters.join(', ')}.`)
}

function parameter(request: InboundRequest, name: string): string | undefined {
  const text = request.query.get(name)
  if (typeof text === 'object') throw new Problem('BAD_VALUES', `"${name}": ${text.message}`)
  return text || undefined
}

function limitOf(request: InboundRequest, maxRows: number): number {
  const limit = Number(parameter(request, 'limit') ?? maxRows)
  if (Number.isInteger(limit) && limit >= 1 && limit <= maxRows) return limit
  throw new Problem('BAD_VALUES', `"limit" must be a whole number from 1 to ${maxRows} ("maxRows").`)
}

/** The body's columns, less those that repeat the path, as a row that was read and is sent back does. */
function bodyRow({ json }: InboundRequest, table: Table, address: Row): Row {
  if (!isJsonObject(json)) throw new Problem('BAD_BODY', 'The body is not a JSON object.')
  const entries = Object.entries(json).flatMap(([name, given]) => {
    const column = table.columns.find((candidate) => candidate.name === name)
    if (!column) throw new Problem('BAD_VALUES', `There is no column "${name.slice(0, 100).toWellFormed()}".`)
    const value = fromJson(column, given)
    const inPath = Object.hasOwn(address, name) ? address[name] : undefined
    if (inPath === undefined) return [[name, value]]
    if (value !== null && inPath !== null && compareValues(column.type, value, inPath) === 0) return []
    throw new Problem('BAD_VALUES', `"${name}" differs between the path and the body.`)
  })
  return Object.fromEntries(entries)
}
