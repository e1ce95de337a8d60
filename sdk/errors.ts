/** Errors are recognised by these fields, never by class, so a plugin may bring its own copy of the SDK. */
export interface AgentError extends Error {
  readonly kind: 'unavailable' | 'rejected' | 'invalid'
  /** Pauses the whole target for this long. */
  readonly retryAfterMs?: number
  /** The target is throttling or timing out: the hub lowers its concurrency. */
  readonly overloaded?: boolean
  /** The row clashes with other rows, as under a unique or foreign key. */
  readonly conflict?: boolean
}

/** The other side can't be reached or can't work just now. Any error without a `kind` means the same. */
export function unavailable(
  message: string,
  details: Pick<AgentError, 'retryAfterMs' | 'overloaded'> = {},
): AgentError {
  return Object.assign(new Error(message), { kind: 'unavailable' as const }, details)
}

/** From `write`: these rows don't fit, and none of them was written. */
export function rejected(message: string, details: Pick<AgentError, 'conflict' | 'retryAfterMs'> = {}): AgentError {
  return Object.assign(new Error(message), { kind: 'rejected' as const }, details)
}

/**
 * From `discover` or `open`: the settings can never work, so the configuration is refused. From `write`: the
 * table is not as it was prepared, so the hub discovers and prepares it again. From an admin route: a 400.
 */
export function invalid(message: string): AgentError {
  return Object.assign(new Error(message), { kind: 'invalid' as const })
}

export function errorKind(error: unknown): AgentError['kind'] {
  const kind = (error as Partial<AgentError> | null | undefined)?.kind
  return kind === 'rejected' || kind === 'invalid' ? kind : 'unavailable'
}
