/** `courier preview`: reads a few source rows and maps them. It changes nothing, and needs no running hub. */

import { type Row, type Table, type TableId, tableId } from '../../sdk/index.js'
import { errorMessage, redactor, suggest } from '../../sdk/kit/index.js'
import { entityMask } from '../common/masking.js'
import { Refusal } from '../common/refusal.js'
import { ConfigError } from '../config/document.js'
import type { Loaded, PipelineSpec } from '../config/setup.js'
import type { ConfigSource } from '../config/source.js'
import type { Stored } from '../config/stored.js'
import { usesTable } from '../config/table-names.js'
import { isBreakDue, takeBreak } from '../mapping/expression/budget.js'
import { previewRow, type RowPreview, rowFromJson } from '../mapping/preview.js'
import { resolveFile } from './check.js'
import { AGENT_TIMEOUT_MS, describeErrors, inspectPipeline, responseWithin } from './inspect.js'
import { noHistory } from './patterns/history.js'
import { matchPatterns } from './patterns/match.js'

export interface PreviewRequest {
  readonly pipeline: string
  readonly target: string
  /** Only the entities with this source or target table. */
  readonly table?: string | undefined
  /** A source row as JSON text, in place of real ones. */
  readonly row?: string | undefined
}

export interface EntityPreview {
  readonly source: TableId
  readonly target: TableId
  readonly rows: readonly RowPreview[]
}

const SHOWN_ROWS = 3
const TRIED_ROWS = 100

const badRequest = (message: string): Refusal => new Refusal('BAD_REQUEST', message)

/** Previews a target as the configuration has it now, whether or not a hub has loaded that. */
export async function previewConfig(
  source: ConfigSource,
  request: PreviewRequest,
  stored?: Stored,
): Promise<EntityPreview[]> {
  const { document, setup, errors } = await resolveFile(source, stored)
  const pipelines = setup.pipelines.filter(({ name }) => name === request.pipeline)
  // Another pipeline's errors, such as its unset secrets, are no reason to refuse.
  if (pipelines.length === 0 && errors.length > 0) throw new ConfigError(describeErrors(errors, document, setup))
  const matched =
    pipelines.length > 0 ? await matchPatterns({ ...setup, pipelines }, noHistory, AGENT_TIMEOUT_MS) : setup
  return previewTarget({ document, setup: matched }, request)
}

export async function previewTarget({ document, setup }: Loaded, request: PreviewRequest): Promise<EntityPreview[]> {
  const pipeline = named('pipeline', setup.pipelines, request.pipeline)
  const target = named('target', pipeline.targets, request.target)
  const { table, row } = request
  const entities = target.entities.filter((entity) => usesTable(entity, table))
  const sources = [...new Set(entities.map(({ source }) => source))]
  if (table !== undefined && entities.length === 0)
    throw badRequest(
      `No entity of "${target.name}" has the table ${table}.${suggest(
        table,
        target.entities.map(({ source }) => source),
      )}`,
    )
  if (row !== undefined && sources.length > 1)
    throw badRequest(`Name the table that the row is of: ${sources.join(', ')}.`)

  const inspection = await inspectPipeline({ ...pipeline, targets: [target] }, AGENT_TIMEOUT_MS)
  const plans = inspection.plans.filter(({ entity }) => entities.includes(entity))
  const faults = [...inspection.errors, ...plans.flatMap(({ errors, awaited }) => awaited ?? errors)]
  if (faults.length > 0) throw new ConfigError(describeErrors(faults, document, setup))
  if (inspection.outages.length > 0)
    throw new Refusal('AGENT_UNAVAILABLE', describeErrors(inspection.outages, document, setup).join('\n'))

  const redact = redactor(setup.secrets)
  const others = pipeline.targets.flatMap((other) => other.entities)
  const previews: EntityPreview[] = []
  for (const { entity, mapping } of plans) {
    const from = inspection.tables?.find((candidate) => tableId(candidate) === entity.source)
    if (!from || !mapping) continue
    const isMasked = entityMask(setup.masking.columns, entity, others)
    const options = { entity, mapper: mapping.mapper, target, isMasked, redact }
    const given = from.operations ?? ['Insert', 'Update', 'Delete']
    const op = given.find((operation) => mapping.mapper.output.operations?.includes(operation)) ?? 'Insert'
    const tried: RowPreview[] = []
    for (const values of row === undefined ? await sampleOf(pipeline, entity.source, redact) : [givenRow(row, from)]) {
      if (isBreakDue()) await takeBreak()
      tried.push(previewRow(options, values, op))
    }
    // A row that the filter stops shows little, so those come last.
    const isStopped = ({ results, error }: RowPreview): number => Number(results.length === 0 && !error)
    const rows = tried.sort((a, b) => isStopped(a) - isStopped(b)).slice(0, SHOWN_ROWS)
    previews.push({ source: entity.source, target: entity.target, rows })
  }
  return previews
}

function named<T extends { readonly name: string }>(what: string, all: readonly T[], name: string): T {
  const found = all.find((candidate) => candidate.name === name)
  if (found) return found
  throw new Refusal(
    'NOT_FOUND',
    `There is no ${what} "${name}".${suggest(
      name,
      all.map((other) => other.name),
    )}`,
  )
}

function givenRow(text: string, source: Table): Row {
  try {
    return rowFromJson(text, source)
  } catch (error) {
    throw badRequest(`The row can't be read. ${errorMessage(error)}`)
  }
}

async function sampleOf({ source }: PipelineSpec, table: TableId, redact: (text: string) => string): Promise<Row[]> {
  const { role, settings, specifier } = source
  if (!role.sample) throw badRequest(`Plugin "${specifier}" has no rows to read. Give one, as in --row '{"id": 1}'.`)
  try {
    return (await responseWithin(AGENT_TIMEOUT_MS, role.sample(settings, table))).slice(0, TRIED_ROWS)
  } catch (error) {
    throw new Refusal('AGENT_UNAVAILABLE', `${table} can't be read: ${redact(errorMessage(error))}`)
  }
}
