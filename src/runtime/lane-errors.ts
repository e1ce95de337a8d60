import { errorMessage } from '../../sdk/kit/index.js'
import type { EntitySpec } from '../config/setup.js'
import { subjectOf } from './divergence.js'

/** A lane's failure that one entity is to blame for. */
export class EntityError extends Error {
  constructor(
    readonly entity: string,
    message: string,
  ) {
    super(message)
  }
}

const CAUSES = {
  table: 'the table is gone',
  missing: "the lane's stored position is gone, as from a new or restored database",
  behind: 'its stored position is behind, as after a restore',
  foreign: "its stored position is another lane's",
}

/** The target is not the one that these entities were writing. Only a person can say how to go on. */
export class TargetReplaced extends Error {
  /** `target` is `PIPELINE/TARGET`. */
  constructor(
    readonly entities: readonly EntitySpec[],
    cause: keyof typeof CAUSES,
    { target, canCopy }: { readonly target: string; readonly canCopy: boolean },
  ) {
    const tables = [...new Set(entities.map((entity) => entity.target))]
    const subject = tables.length === 1 ? subjectOf(target, String(tables[0])) : target
    const copy = canCopy ? `To copy them again, run "courier resync ${subject}". ` : ''
    super(
      `The target lacks changes that were delivered to ${tables.join(', ')}: ${CAUSES[cause]}. ` +
        `If it is the wrong database, put the right one back. ${copy}To go on without them, run "courier accept ${subject}".`,
    )
  }
}

/** Returns a handler that rethrows an error as this entity's. */
export const blaming =
  (entity: string) =>
  (error: unknown): never => {
    throw new EntityError(entity, errorMessage(error))
  }
