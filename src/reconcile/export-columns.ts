/** An export says what becomes of every column, so that it copies the same ones whether or not the target's tables exist. */

import { type Table, tableId } from '../../sdk/index.js'
import { errorMessage, isRecord, redactor } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'
import { namedEntities } from '../config/patterns.js'
import type { AgentSpec, EntitySpec, PipelineSpec, Setup, TargetSpec } from '../config/setup.js'
import { matchMapping } from '../mapping/match.js'
import { hasRules, matchedOnlyInExisting, uncopiedColumns } from '../mapping/other-columns.js'
import { findTarget } from '../mapping/plan.js'
import { AGENT_TIMEOUT_MS, discoverWithin } from './inspect.js'

/** The settings that say outright what an entity does now. `columns` are added to its own. */
interface Spelled {
  readonly otherColumns: 'match' | 'skip'
  readonly columns?: Record<string, string | null>
}

interface WrittenPipeline {
  readonly targets?: readonly { readonly entities?: readonly Record<string, unknown>[] }[]
}

/** `written` with `otherColumns` on every entity. `asText` keeps a column's name from being read as a reference. */
export async function withOtherColumns<Written extends object>(
  written: Written,
  pipeline: PipelineSpec,
  { secrets }: Setup,
  asText: <T>(value: T) => T,
): Promise<Written> {
  const discover = (agent: AgentSpec): Promise<Table[]> =>
    discoverWithin(agent, AGENT_TIMEOUT_MS).catch((error) => {
      const cause = `The export needs the tables of ${pipeline.name}/${agent.name} to tell which columns are copied: ${redactor(secrets)(errorMessage(error))}`
      throw new Refusal(
        'AGENT_UNAVAILABLE',
        `${cause}\nTry again, or set "otherColumns" on each entity that has "columns".`,
      )
    })
  const spellTarget = async (spec: TargetSpec, index: number): Promise<object | undefined> => {
    const target = (written as WrittenPipeline).targets?.[index]
    if (!target?.entities) return target
    const unclear = spec.role.evolves
      ? namedEntities(spec).filter((entity) => entity.columns && !entity.otherColumns)
      : []
    const [sources = [], tables = []] = await Promise.all(
      unclear.length > 0 ? [pipeline.source, spec].map(discover) : [],
    )
    const entities = target.entities.map((given, place) => {
      const entity = unclear.find(({ path }) => path.at(-1) === place)
      if (!entity) return { ...given, otherColumns: given.otherColumns ?? (given.each ? 'skip' : 'match') }
      const source = sources.find((table) => tableId(table) === entity.source)
      const { otherColumns, columns } = spell(entity, source, findTarget({ spec, tables }, entity.target))
      return { ...given, columns: { ...(isRecord(given.columns) && given.columns), ...asText(columns) }, otherColumns }
    })
    return { ...target, entities }
  }
  if (pipeline.targets.length === 0) return written
  return { ...written, targets: await Promise.all(pipeline.targets.map(spellTarget)) }
}

/** Pure. For an entity of a database target that has `columns` and no `otherColumns`. */
function spell(entity: EntitySpec, source: Table | undefined, target: Table | undefined): Spelled {
  if (!source || !target) return { otherColumns: hasRules(entity) && !target ? 'skip' : 'match' }
  const matched = matchMapping(entity, source, target)
  if (!hasRules(entity)) {
    const columns = Object.fromEntries(uncopiedColumns(matched).map(({ name }) => [name, null]))
    return { otherColumns: 'match', columns }
  }
  const byName = matchedOnlyInExisting(matched).map(({ name }) => [name, name])
  return { otherColumns: 'skip', columns: Object.fromEntries(byName) }
}
