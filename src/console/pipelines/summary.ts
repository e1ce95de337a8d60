/** Sums up the statuses of a pipeline's entities. */
import { isWaitingBehind } from '../../runtime/waiting-behind.js'
import type { EntityStatus, PipelineStatus } from '../types.js'

export const POLL_MS = 1000

export const title = ({ source, target }: Pick<EntityStatus, 'source' | 'target'>): string => `${source} → ${target}`

export const total = (entities: readonly EntityStatus[], figure: (entity: EntityStatus) => number): number =>
  entities.reduce((sum, entity) => sum + figure(entity), 0)

/** The age of the oldest undelivered change. It is unknown if any entity's is, as when a source is down. */
export function lagOf(entities: readonly EntityStatus[]): number | undefined {
  const known = entities.flatMap(({ lagSeconds, lag }) => lagSeconds ?? (lag === 0 ? 0 : []))
  return known.length < entities.length ? undefined : Math.max(0, ...known)
}

export function duration(seconds: number | undefined): string {
  if (seconds === undefined) return 'unknown'
  if (seconds < 120) return `${Math.round(seconds)} s`
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`
}

type State = EntityStatus['state'] | 'not followed' | 'needs attention'

/** Lower is more urgent. As a record, it fails to compile if a new state is left out. */
const URGENCY: Readonly<Record<State, number>> = {
  error: 0,
  diverged: 1,
  'not followed': 2,
  paused: 3,
  'needs attention': 4,
  repairing: 5,
  snapshot: 6,
  starting: 7,
  streaming: 8,
}

/** Returns the state, among those of a pipeline's tables, that most needs attention. */
export function stateOf({ source, entities, unfollowed, attention }: PipelineStatus): State | 'no entities' {
  const states: State[] = entities.map(({ state }) => state)
  if (unfollowed) states.push('not followed')
  if (attention.length > 0) states.push('needs attention')
  return source.trouble ? 'error' : (states.sort((a, b) => URGENCY[a] - URGENCY[b])[0] ?? 'no entities')
}

/** Whether an entity is stopped by an error of its own. */
export const isFailing = ({ state, error = '' }: EntityStatus): boolean => state === 'error' && !isWaitingBehind(error)

export const keyText = (key: object | undefined): string =>
  Object.entries(key ?? {})
    .map(([name, value]) => `${name}=${value ?? 'NULL'}`)
    .join(', ')

/** Turns `order=7, line=2` into the admin API's query. A comma that no `name=` follows is part of a value. */
export function keyQuery(text: string): string {
  const parts = text.split(/,\s*(?=[^,=]+=)/).map((part) => part.trim().replace(/\s*=\s*/, '='))
  return String(new URLSearchParams(parts.filter(Boolean).map((part) => ['key', part])))
}
