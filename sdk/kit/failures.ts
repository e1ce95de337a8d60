/** An error's message, with those of its causes. */
export function errorMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error)
  const own = error.message || (error instanceof AggregateError ? errorMessage(error.errors[0]) : error.name)
  const cause = error.cause === undefined ? '' : errorMessage(error.cause)
  return own.includes(cause) ? own : `${own}: ${cause}`
}

/** The `code` that Node and drivers give their errors, as text. */
export const errorCode = (error: unknown): string => String((error as { code?: unknown } | undefined)?.code)
