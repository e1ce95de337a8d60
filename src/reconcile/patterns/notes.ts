/** What `check` and `status` say of a table that a pattern matches and that isn't followed. */
import type { Fault } from '../../../sdk/index.js'
import { shellWord } from '../../../sdk/kit/index.js'
import { patternEntity } from '../../config/patterns.js'
import type { EntitySpec, PipelineSpec, TargetSpec, UnfollowedTable } from '../../config/setup.js'
import { describeWriter, type Writer } from '../../config/shared-tables.js'

type Place = Pick<Writer, 'pipeline' | 'target'>

export function note({ source, target }: EntitySpec, cause: UnfollowedTable['cause'], reason: string): UnfollowedTable {
  const canExclude = cause !== 'unreachable' && cause !== 'gone'
  return { source, target, cause, reason: canExclude ? `${reason} To go without it, add it to "exclude".` : reason }
}

export const twinNote = (entity: EntitySpec, twin: string, clause: string): UnfollowedTable =>
  note(entity, 'refused', `It has the columns of ${twin}, which ${clause}. To copy it, give it an entity too.`)

/** `isBack` means that the source has a table of that name again. */
export function goneNote({ pipeline, target }: Place, entity: EntitySpec, isBack: boolean): UnfollowedTable {
  const accept = `run "courier accept ${pipeline.name}/${target.name} ${shellWord(entity.source)}"`
  const drop = target.role.addColumns ? `Drop or rename that table in "${target.name}"` : undefined
  const [cause, keeping] = isBack
    ? [
        `It was dropped and made again, and the target's ${entity.target} holds the old table's rows.`,
        'copy the new rows over them',
      ]
    : [
        `It was dropped or renamed. The target's ${entity.target} keeps its rows, and may lack its last changes.`,
        'keep it as it is',
      ]
  return note(entity, 'gone', `${cause} ${drop ? `${drop}, or to` : 'To'} ${keeping}, ${accept}.`)
}

export function parkedNote({ pipeline, target }: Place, entity: EntitySpec): UnfollowedTable {
  const remedy = `Put the table back, or discard them: "courier parked list ${pipeline.name}/${target.name}" shows them.`
  return note(entity, 'gone', `It was dropped or renamed, and its lane waits since it has parked rows. ${remedy}`)
}

/** Why a table that has yet to start can't share its target table with these, if it can't. */
export function clashNote(
  entity: EntitySpec,
  target: TargetSpec,
  others: readonly Writer[],
): UnfollowedTable | undefined {
  const twin = others.find((other) => other.target === target)
  const mirror = others.find((other) => [other.entity, entity].some(({ extraRows }) => extraRows === 'delete'))
  const rival = twin ?? mirror
  if (!rival) return undefined
  const harm = mirror ? '"extraRows: delete" would delete rows of the other' : 'their rows could overwrite each other'
  const reason = `${describeWriter(rival)} maps to ${entity.target} too, and ${harm}. Give it an entity of its own, with another "target".`
  return note(entity, 'refused', reason)
}

/** The tables that are not followed, and the patterns that match nothing, each at its pattern. */
export function patternWarnings({ source, targets }: PipelineSpec): Fault[] {
  return targets.flatMap((target) => {
    const { patterns = [], entities, matches } = target
    if (!matches || matches.unfollowed.some(({ cause }) => cause === 'unreachable')) return []
    const unfollowed = matches.unfollowed.map(({ source: table, reason }) => ({
      path: patternEntity(target, table)?.path ?? target.path,
      message: `${table} is not followed: ${reason}`,
    }))
    const used = new Set([...entities, ...unfollowed].map(({ path }) => path))
    const later = source.role.evolves ? ' One that is created later will be picked up.' : ''
    const idle = patterns
      .filter(({ path }) => !used.has(path))
      .map(({ path, source: glob }) => ({
        path,
        message: `"${glob}" matches no table of "${source.name}", other than those that are excluded, mapped already or written by this pipeline.${later}`,
      }))
    return [...unfollowed, ...idle]
  })
}
