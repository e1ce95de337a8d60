import { invalid, rejected } from '../../sdk/index.js'
import { errorCode, errorMessage } from '../../sdk/kit/index.js'

/** A failed write as the hub understands it. The server's `detail` is left out, since it quotes whole rows. */
export function classified(error: unknown): unknown {
  const code = errorCode(error)
  // Bad data, a broken constraint, a key that is too long, and an exception from a trigger.
  if (/^(21|22|23|54000|428C9|P0001)/.test(code))
    return rejected(errorMessage(error), { conflict: /^23(505|503|P01|001)/.test(code) })
  return /^(42P01|42703|42804|42P10|42883|3F000)$/.test(code) ? invalid(errorMessage(error)) : error
}
