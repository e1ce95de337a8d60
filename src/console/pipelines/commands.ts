import { api } from '../api.js'
import { useAction } from '../hooks.js'
import { confirm, type Question } from '../parts/dialog.js'
import type { EntityStatus } from '../types.js'

/** Sends a command to a target, after the question if there is one. */
export type Command = (step: string, body?: object, question?: Question) => void

/** The hub parks a row that was not rejected only with force, and ends its refusal with the command for that. */
const PARK_BY_FORCE = / If this one row is the cause, run "courier parked add .*/s

async function send(path: string, body: object | undefined): Promise<void> {
  try {
    await api('POST', path, body)
  } catch (error) {
    const { message } = error as Error
    if (!PARK_BY_FORCE.test(message)) throw error
    const warning = message.replace(PARK_BY_FORCE, '\n\nPark it only if this one row is the cause.')
    if (await confirm({ title: 'Park a row that was not rejected?', body: warning, action: 'Park anyway' }))
      await api('POST', `${path}?force=true`, body)
  }
}

export function useCommands(path: string, reload: () => void): { command: Command; error: Error | undefined } {
  const { run, error } = useAction()
  const command: Command = async (step, body, question) => {
    if (question && !(await confirm(question))) return
    await run(() => send(`${path}/${step}`, body).finally(reload))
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
