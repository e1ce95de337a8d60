import { Option } from 'commander'
import { type Force, Refusal } from '../index.js'
import { printable } from './output.js'

/** Losses that still grow get a consent with no count, so a few rounds always do unless new ones keep coming. */
const MAX_ROUNDS = 5

export const forceOption = (description: string): Option =>
  new Option('--force [id]', `${description}; with a refusal's id, only for what that listed`)

/** Runs a change with its `--force`. A bare one agrees to each loss by its id, so all that it loses is printed. */
export async function forcing<T>(force: Force | undefined, change: (force?: Force) => Promise<T>): Promise<T> {
  if (force !== true) return change(force)
  let agreed: Refusal | undefined
  for (let round = 1; ; round++) {
    try {
      const result = await change(agreed?.consent)
      for (const loss of agreed?.losses ?? []) console.error(printable(`Forced: ${loss}`))
      return result
    } catch (error) {
      if (!(error instanceof Refusal && error.consent) || round === MAX_ROUNDS) throw error
      agreed = error
    }
  }
}
