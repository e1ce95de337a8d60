import { Option } from 'commander'
import { type Force, Refusal } from '../index.js'
import { printable } from './output.js'

/** A loss that keeps growing gets a consent with no count, so a few rounds are enough unless new losses keep coming. */
const MAX_ROUNDS = 5

export const forceOption = (description: string): Option =>
  new Option('--force [id]', `${description}; with the id that a refusal printed, agree only to what it listed`)

/** Runs a change with its `--force`. With no id, it takes the id from the refusal and tries again, so that it can print each loss. */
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
