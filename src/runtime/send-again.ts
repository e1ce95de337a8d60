/** Checks a request to send rows again, and tells how far one has got. `TargetControl` hands the result to the lanes. */
import { tableId } from '../../sdk/index.js'
import { errorMessage, parseInstant } from '../../sdk/kit/index.js'
import { parseDuration } from '../common/durations.js'
import { Refusal } from '../common/refusal.js'
import type { EntitySpec } from '../config/setup.js'
import { type ResendRequest, readerName } from './checkpoints.js'
import { subjectOf } from './divergence.js'
import type { Lane } from './lane.js'
import { compileChoice } from './resend.js'
import type { TargetLanes } from './target-lanes.js'
import { targetStatus } from './target-status.js'

export interface ResendProgress {
  readonly done: boolean
  /** How many rows have gone to the lane. Once it is done, each has been delivered or parked. */
  readonly rows: number
  /** How many chosen rows the entity's filter has left out. */
  readonly filtered: number
  /** How many of the entities' rows are parked or held now, for whatever cause. */
  readonly parked: number
  /** Why it was given up. */
  readonly error?: string | undefined
  /** What keeps it from going on just now. */
  readonly waitsFor?: string | undefined
}

const nameOf = ({ pipeline, spec }: TargetLanes): string => `${pipeline.name}/${spec.name}`

export function refuseUnstarted(target: TargetLanes, entities: readonly EntitySpec[]): void {
  const unstarted = entities.find(({ id, lane }) => !target.lane(lane)?.checkpoint[id])
  if (unstarted) throw new Refusal('CONFLICT', `${unstarted.id} has not started yet. "courier status" says why.`)
}

/** Throws unless these entities can send the chosen rows. */
export async function checkResend(
  target: TargetLanes,
  entities: readonly EntitySpec[],
  choice: Pick<ResendRequest, 'key' | 'where'>,
): Promise<void> {
  const { name, source } = target.pipeline
  const agent = await source.agent.get()
  if (!agent.snapshot) {
    const instead = agent.rewind ? ' To replay the changes that "retainHours" has kept, use --since.' : ''
    throw new Refusal('CONFLICT', `The source of "${name}" is not a database, so it can't look rows up.${instead}`)
  }
  const names = [...new Set(entities.map((entity) => entity.source))]
  if (names.length > 1) throw new Refusal('BAD_REQUEST', `Name one source table, such as ${names[0]}.`)
  const idle = entities.find(({ operations }) => !operations.includes('Insert'))
  if (idle)
    throw new Refusal('CONFLICT', `A row is sent again as an Insert, which the "operations" of ${idle.id} leave out.`)
  if (target.paused)
    throw new Refusal('CONFLICT', `"${target.spec.name}" is paused. Run "courier resume ${nameOf(target)}" first.`)
  refuseUnstarted(target, entities)
  const tables = await source.spec.role.discover(source.spec.settings, source.spec.resources)
  const table = tables.find((one) => tableId(one) === names[0])
  if (!table) throw new Refusal('CONFLICT', `${names[0]} doesn't exist in the source.`)
  try {
    compileChoice(choice, table)
  } catch (error) {
    throw new Refusal('BAD_REQUEST', `${choice.key ? '' : '"where": '}${errorMessage(error)}`)
  }
}

/** How far the request with this id has got, wherever its lanes run. */
export async function resendProgress(target: TargetLanes, id: string): Promise<ResendProgress> {
  const { entities: statuses } = await targetStatus(target)
  const parts = target.spec.entities.flatMap((entity) => {
    const saved = target.pipeline.checkpoints.saved.get(readerName(target.spec.name, entity.lane))
    const request = (target.lane(entity.lane)?.checkpoint ?? saved)?.[entity.id]?.resends?.find((one) => one.id === id)
    const status = statuses.find(({ source, target }) => source === entity.source && target === entity.target)
    return request ? { ...request, status } : []
  })
  if (parts.length === 0) throw new Refusal('NOT_FOUND', `"${target.spec.name}" has no resync with this id.`)
  const sum = (count: (part: (typeof parts)[number]) => number): number =>
    parts.reduce((all, part) => all + count(part), 0)
  const stuck = parts.find(({ done, status }) => !done && (status?.state === 'error' || status?.state === 'paused'))
  return {
    done: parts.every(({ done }) => done),
    rows: sum(({ rows }) => rows),
    filtered: sum(({ filtered }) => filtered),
    parked: sum(({ status }) => status?.parked ?? 0),
    error: parts.find(({ error }) => error)?.error,
    waitsFor: stuck && (stuck.status?.error ?? 'Its target is paused.'),
  }
}

/** Reads a time with a zone, or a duration before now, as milliseconds since 1970. */
export function parseSince(text: string): number {
  const ago = parseDuration(text)
  const instant = /(Z|[+-]\d\d:\d\d)$/i.test(text.trim()) ? parseInstant(text.trim()) : undefined
  if (ago !== undefined) return Math.max(0, Date.now() - ago * 1000)
  if (!instant)
    throw new Refusal(
      'BAD_REQUEST',
      '"since" is a time with its zone, such as 2027-01-02T09:30Z or 2027-01-02T10:30+01:00, or a duration, such as 2h.',
    )
  const since = instant.epochSeconds * 1000 + Number(instant.fraction.slice(0, 3).padEnd(3, '0'))
  if (since > Date.now())
    throw new Refusal('BAD_REQUEST', `"since" lies in the future: it is ${new Date().toISOString()} now.`)
  return since
}

/**
 * The chosen entities of a lane, and those that can address the same records. A replay of a POST without the DELETE that
 * followed it would bring the record back.
 */
export function replayedWith(target: TargetLanes, lane: Lane, chosen: readonly EntitySpec[]): EntitySpec[] {
  const { checkpoint, options, failure } = lane
  const own = options.entities.filter((entity) => chosen.some(({ id }) => id === entity.id))
  if (own.length === 0) return []
  const replaced = failure?.replaced && options.entities.find(({ id }) => failure.entities.includes(id))
  if (replaced) {
    const accept = `courier accept ${subjectOf(nameOf(target), replaced.target)}`
    throw new Refusal('CONFLICT', `The target lacks changes that a replay may not bring back. Run "${accept}" first.`)
  }
  if (own.length === options.entities.length) return own
  if (options.entities.some(({ id }) => checkpoint[id]?.keySpace === undefined))
    throw new Refusal(
      'CONFLICT',
      `It isn't known yet which entities share records, since "${target.spec.name}" has not run with all of them. Let it run, or name no table.`,
    )
  const spaces = own.map(({ id }) => checkpoint[id]?.keySpace)
  return options.entities.filter(({ id }) => spaces.includes(checkpoint[id]?.keySpace))
}
