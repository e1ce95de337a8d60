import { setTimeout } from 'node:timers/promises'
import { type Command, InvalidArgumentError } from 'commander'
import {
  describeDuration,
  describeKey,
  type EntityStatus,
  type NodeStatus,
  type PipelineStatus,
  parseDuration,
} from '../index.js'
import { hubOf } from './admin.js'
import { command } from './command.js'
import { print, printable, table } from './output.js'

interface Options {
  readonly watch?: boolean
  readonly check?: boolean
  readonly maxLag?: number
  readonly json?: boolean
}

export function addStatus(program: Command): void {
  command(
    program,
    'status',
    'show the state, lag and errors of each table mapping (entity)',
    'courier status --check --max-lag 5m',
  )
    .option('--watch', 'show it again every second')
    .option(
      '--check',
      'exit with 1 if delivery is failing, a target has diverged, a table is not followed or rows are parked',
    )
    .option(
      '--max-lag <duration>',
      'as --check, and also when a change has waited longer than this, such as 5m',
      parseLimit,
    )
    .option('--json', 'print JSON')
    .action(async ({ watch, check, maxLag, json }: Options, self) => {
      for (const hub = hubOf(self); ; await setTimeout(1000)) {
        const [pipelines, nodes] = [await hub.pipelines(), await hub.nodes()]
        if (watch && !json) console.clear()
        print(pipelines, json, () => describe(pipelines, nodes))
        const late = maxLag === undefined ? [] : pipelines.flatMap((pipeline) => lateness(pipeline, maxLag))
        for (const line of late) console.error(printable(line))
        const isUnwell = pipelines.some(({ attention }) => attention.length > 0) || nodes.some(({ trouble }) => trouble)
        if (late.length > 0 || (isUnwell && (check || maxLag !== undefined))) process.exitCode = 1
        if (!watch || process.exitCode) return
      }
    })
}

function parseLimit(text: string): number {
  const seconds = parseDuration(text)
  if (seconds === undefined) throw new InvalidArgumentError('Write it with a unit, such as 90s, 5m or 1h30m.')
  return seconds
}

/** A lag that can't be measured may be any size, so it fails too. */
function lateness({ name, entities }: PipelineStatus, limit: number): string[] {
  return entities.flatMap(({ agent, source, target, state, lagSeconds }) => {
    const about = `${name}/${agent}, ${source} -> ${target}`
    if (lagSeconds === undefined) return state === 'starting' ? [] : `${about}: The source can't tell its lag now.`
    return lagSeconds > limit
      ? `${about}: A change has waited for ${describeDuration(lagSeconds)}, which is past --max-lag.`
      : []
  })
}

function describe(pipelines: readonly PipelineStatus[], nodes: readonly NodeStatus[]): string {
  const all = pipelines.flatMap(({ name, entities }) =>
    entities.map((entity) => ({
      ...entity,
      owner: `${name}/${entity.agent}`,
      title: `${entity.source} -> ${entity.target}`,
    })),
  )
  const rows = all.map((entity) => [
    entity.owner,
    entity.title,
    stateOf(entity),
    entity.lag ?? (entity.lagBytes === undefined ? '-' : `${Math.ceil(entity.lagBytes / 1024)} KiB`),
    entity.lagSeconds === undefined ? '-' : describeDuration(entity.lagSeconds),
    entity.counts.delivered,
    entity.parked,
    ...(nodes.length > 0 ? [entity.node ?? '-'] : []),
  ])
  const unfollowed = pipelines.flatMap(({ name, unfollowed = [] }) =>
    unfollowed.map(({ agent, source, target }) => ({
      owner: `${name}/${agent}`,
      title: `${source} -> ${target}`,
    })),
  )
  rows.push(
    ...unfollowed.map(({ owner, title }) => [
      owner,
      title,
      'not followed',
      '-',
      '-',
      '-',
      '-',
      ...(nodes.length > 0 ? ['-'] : []),
    ]),
  )
  const notes = pipelines.flatMap(({ name, source, attention }) => [
    ...new Set([
      ...(source.notes ?? []).map(({ about, text }) => `${name}/${source.name}: ${about}: ${text}`),
      ...attention,
    ]),
  ])
  const failing = all.flatMap(({ owner, title, failing: row }) =>
    row?.key ? `${owner}, ${title}: The failing row has ${describeKey(row.key)}.` : [],
  )
  const overview =
    rows.length > 0
      ? table(
          ['TARGET', 'ENTITY', 'STATE', 'LAG', 'AGE', 'DELIVERED', 'PARKED', ...(nodes.length > 0 ? ['NODE'] : [])],
          rows,
        )
      : 'There are no entities. Accepted rows wait in their queue until one is added.'
  const members = nodes.map(({ name, self, lanes, trouble }) => [
    self ? `${name} (this one)` : name,
    lanes,
    trouble ?? 'accepting',
  ])
  return [
    overview,
    ...(nodes.length > 0 ? [table(['NODE', 'LANES', 'STATE'], members)] : []),
    ...[...notes, ...failing].map(printable),
  ].join('\n\n')
}

function stateOf({ state, snapshot }: EntityStatus): string {
  if (state !== 'snapshot' || !snapshot) return state
  const { rows, total, secondsLeft } = snapshot
  const left = secondsLeft === undefined ? '' : `, about ${describeDuration(secondsLeft)} left`
  return `snapshot ${rows}${total === undefined ? '' : ` of ${Math.max(total, rows)}`}${left}`
}
