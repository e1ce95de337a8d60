/** Each way in which the hub refuses a request, with its HTTP status. */
export const REFUSALS = {
  BAD_REQUEST: 400,
  UNAUTHORIZED: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  CONFLICT: 409,
  OWNED_BY_FILE: 409,
  WOULD_STRAND: 409,
  WOULD_BREAK: 409,
  WOULD_MOVE_SECRETS: 409,
  WOULD_LOCK_OUT: 409,
  STALE: 412,
  TOO_LARGE: 413,
  TOO_MANY_ATTEMPTS: 429,
  AGENT_UNAVAILABLE: 502,
  STORAGE_UNAVAILABLE: 503,
  CLUSTER_UNAVAILABLE: 503,
} as const

export type LossCode = Extract<keyof typeof REFUSALS, `WOULD_${string}`>

/** What a refusal that yields to force says of its losses. */
export interface Losses {
  /** One sentence for each. */
  readonly losses: readonly string[]
  /** As the value of `force`, it agrees to these losses and to no other. */
  readonly consent: string
}

/** A request that can't be met, as opposed to a failure in meeting it. The `WOULD_` ones yield to force. */
export class Refusal extends Error {
  readonly losses: Losses['losses'] | undefined
  readonly consent: Losses['consent'] | undefined

  constructor(
    readonly code: keyof typeof REFUSALS,
    message: string,
    listed?: Partial<Losses>,
  ) {
    super(message)
    this.losses = listed?.losses
    this.consent = listed?.consent
  }
}

/** Whether a request that was refused with this code goes through when it is sent again with `force`. */
export const yieldsToForce = (code: string): boolean => code.startsWith('WOULD_')
