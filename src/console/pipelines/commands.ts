import { api } from '../api.js'
import { useAction } from '../hooks.js'
import { confirm, type Question } from '../parts/dialog.js'
import type { EntityStatus } from '../types.js'

/** Sends a command to a target, after the question if there is one. */
export type Command = (step: string, body?: object, question?: Question) => void

export function useCommands(path: string, reload: () => void): { command: Command; error: Error | undefined } {
  const { run, error } = useAction()
  const command: Command = async (step, body, question) => {
    if (question && !(await confirm(question))) return
    await run(() => api('POST', `${path}/${step}`, body).finally(reload))
  }
  return { command, error }
}

/** A command names a table, and reaches each entity that reads or writes it. This picks the name that reaches the fewest others. */
export function scopeOf(
  entity: EntityStatus,
  all: readonly EntityStatus[],
): { table: string; reached: EntityStatus[] } {
  const [byTarget, bySource] = [entity.target, entity.source].map((table) => ({
    table,
    reached: all.filter(({ source, target }) => source === table || target === table),
  })) as [ReturnType<typeof scopeOf>, ReturnType<typeof scopeOf>]
  return bySource.reached.length < byTarget.reached.length ? bySource : byTarget
}
