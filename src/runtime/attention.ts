import type { PipelineStatus } from './status.js'

/** Pure. Why a person should look at a pipeline, as sentences. It is empty only while the targets get all that they should. */
export function attentionOf({ name, source, entities, unfollowed = [] }: Omit<PipelineStatus, 'attention'>): string[] {
  const about = (entity: { agent: string; source: string; target: string }): string =>
    `${name}/${entity.agent}, ${entity.source} -> ${entity.target}`
  const parked = new Map<string, number>()
  for (const entity of entities)
    if (entity.parked > 0) parked.set(entity.agent, (parked.get(entity.agent) ?? 0) + entity.parked)
  return [
    ...(source.trouble === undefined ? [] : [`${name}/${source.name}: ${source.trouble}`]),
    ...entities.flatMap((entity) =>
      entity.state === 'error' || entity.state === 'diverged'
        ? `${about(entity)}: ${entity.error ?? entity.state}`
        : [],
    ),
    ...unfollowed.map((table) => `${about(table)}: ${table.reason}`),
    ...[...parked].map(
      ([agent, count]) =>
        `${name}/${agent}: ${count} ${count === 1 ? 'row is' : 'rows are'} parked or held. To see why, run "courier parked list ${name}/${agent}".`,
    ),
  ]
}
