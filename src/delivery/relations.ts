import { tableId } from '../../sdk/index.js'
import type { EntitySpec } from '../config/setup.js'
import { idReferences } from '../mapping/id-of.js'
import type { PreparedEntity } from './job.js'

/** Pure. A lane's entities with their key spaces and their parents. Parents come first, so that they are copied first. */
export function relate(
  prepared: ReadonlyMap<string, PreparedEntity>,
  entities: readonly EntitySpec[],
): Map<string, PreparedEntity> {
  const all = [...prepared.values()]
  const spaces = keySpaces(all)
  const related = new Map<string, PreparedEntity>()
  const visited = new Set<PreparedEntity>()
  const visit = (own: PreparedEntity): void => {
    if (visited.has(own)) return
    visited.add(own)
    const spec = entities.find(({ id }) => id === own.entity)
    const parents = (spec ? idReferences(spec, own.mapper.output) : []).map(({ column, table }) => {
      const writers = all.filter(({ mapper }) => tableId(mapper.output) === table)
      const [parent] = writers
      if (parent?.plan.idSpace === undefined)
        throw new Error(`${own.entity} needs the ids of ${table}, which has none.`)
      writers.forEach(visit)
      return { column, table, idSpace: parent.plan.idSpace, keySpace: spaces.get(parent) ?? '', mapper: parent.mapper }
    })
    related.set(own.entity, { keySpace: spaces.get(own), parents: parents.length > 0 ? parents : undefined, ...own })
  }
  all.forEach(visit)
  return related
}

/**
 * Groups the entities that can address the same record: those that share a source table, a target table or an address. The
 * first group's name is empty, which spares most lanes a prefix for each key.
 */
function keySpaces(all: readonly PreparedEntity[]): Map<PreparedEntity, string> {
  const leaders = new Map<string, string>()
  const leaderOf = (name: string): string => {
    let leader = name
    while (leaders.has(leader)) leader = leaders.get(leader) as string
    return leader
  }
  const join = (a: string, b: string): void => {
    if (leaderOf(a) !== leaderOf(b)) leaders.set(leaderOf(b), leaderOf(a))
  }
  const nameOf = ({ mapper }: PreparedEntity): string => `target ${tableId(mapper.output).toLowerCase()}`
  for (const entity of all) {
    join(nameOf(entity), `source ${entity.mapper.source}`)
    for (const address of entity.plan.addresses ?? []) join(nameOf(entity), `address ${address}`)
  }

  // POST /deleteOrder changes what another endpoint creates, and nothing says which. So it stays in order with all of them.
  const creators = all.filter(({ mapper }) => mapper.output.operations?.includes('Insert') ?? true)
  const created = new Set(creators.map((entity) => leaderOf(nameOf(entity))))
  for (const entity of all.filter((one) => one.plan.addresses && !created.has(leaderOf(nameOf(one))))) {
    for (const other of all)
      if (other.mapper.output.schema === entity.mapper.output.schema) join(nameOf(entity), nameOf(other))
  }

  const groups = [...new Set(all.map((entity) => leaderOf(nameOf(entity))))]
  const names = new Map(groups.map((leader, index) => [leader, index === 0 ? '' : `\u0002${index}\0`]))
  return new Map(all.map((entity) => [entity, names.get(leaderOf(nameOf(entity))) ?? '']))
}
