import { setTimeout } from 'node:timers/promises'

/** A table for both ends, which the lane must copy too. `caughtUp` writes to it. */
export const MARKERS = 'CREATE TABLE markers (id integer NOT NULL PRIMARY KEY)'

/** How long a lane may deliver nothing. An error can be brief, such as a slot that a killed hub still holds. */
const PATIENCE_MS = { error: 3000, parked: 15_000, other: 20_000 }
/**
 * A lane can also deliver for ever, as when a snapshot reads the same page again and again. Only so many rows can be parked,
 * and each costs several transactions, so this time starts anew with each.
 */
const DEADLINE_MS = 30_000

/** As `until`, for the status of a lane's entities, but it throws the lane's error soon after the lane stops moving. */
export async function untilLane(hub, pair, condition) {
  let [deadline, mostParked] = [Date.now() + DEADLINE_MS, 0]
  let [seen, since] = ['', 0]
  for (; ; await setTimeout(25)) {
    const entities = await hub.entities(pair.name)
    if (await condition(entities)) return entities
    const failing = entities.filter(({ error }) => error)
    const kind = failing.length > 0 ? 'error' : entities.some(({ parked }) => parked > 0) ? 'parked' : 'other'
    const progress = String(entities.map(({ counts, parked }) => [counts.delivered, parked]))
    if (progress !== seen) [seen, since] = [progress, Date.now()]
    const parked = entities.reduce((sum, entity) => sum + entity.parked, 0)
    if (parked > mostParked) [deadline, mostParked] = [Date.now() + DEADLINE_MS, parked]
    const isBlocked = Date.now() - since > PATIENCE_MS[kind]
    if (!isBlocked && Date.now() < deadline) continue
    const { json } = await hub.admin('GET', `/pipelines/${pair.name}/agents/db/parked`)
    const lines = [
      ...entities.map(({ source, state, lag = 0, counts, parked, error = '' }) =>
        `${source}: ${state}, lag ${lag}, ${counts.delivered} delivered, ${parked} parked. ${error}`.trim(),
      ),
      ...(json?.items ?? []).slice(0, 3).map((item) => `Parked: ${JSON.stringify(item).slice(0, 500)}`),
    ]
    throw new Error(`The lane ${isBlocked ? 'is blocked' : 'never caught up'}.\n${lines.join('\n')}`)
  }
}

/**
 * Waits until the lane has handled all that the source has committed, and its status is green. A PostgreSQL source
 * doesn't count its lag in rows, so a marker row follows the other changes through the stream.
 */
export async function caughtUp(hub, pair, { allowParked = false } = {}) {
  const isGreen = (entities) =>
    entities.every(({ state, lag, parked }) => state === 'streaming' && !lag && (allowParked || parked === 0))
  // A marker that was written during the first copy could overtake the stream.
  await untilLane(hub, pair, isGreen)
  const newest = async (end) => Number((await end.rows('SELECT max(id) AS id FROM markers'))[0].id)
  const marker = (await newest(pair.source)) + 1
  await pair.source.run(`INSERT INTO markers VALUES (${marker})`)
  await untilLane(hub, pair, async () => (await newest(pair.target)) === marker)
  return untilLane(hub, pair, isGreen)
}
