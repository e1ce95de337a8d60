/** Each way in which the listener refuses a request, with its status. */
export const PROBLEMS = {
  BAD_URL: 400,
  BAD_BODY: 400,
  BAD_VALUES: 400,
  UNAUTHORIZED: 401,
  BAD_SIGNATURE: 401,
  FORBIDDEN: 403,
  NOT_FOUND: 404,
  METHOD_NOT_ALLOWED: 405,
  REQUEST_TIMEOUT: 408,
  ROW_CONFLICT: 409,
  BODY_TOO_LARGE: 413,
  UNSUPPORTED_MEDIA_TYPE: 415,
  IDEMPOTENCY_KEY_REUSED: 422,
  INTERNAL: 500,
  OVERLOADED: 503,
  BACKLOG_FULL: 503,
  STORAGE_UNAVAILABLE: 503,
  TABLE_UNAVAILABLE: 503,
} as const

export interface BindingError {
  readonly binding: string
  /** In a bulk body, the item's place, from 0. */
  readonly item?: number | undefined
  /** In a CSV file, the row's first line and the cell's column, from 1. */
  readonly line?: number | undefined
  readonly column?: number | undefined
  readonly detail: string
}

/** A refusal, thrown to be sent as an RFC 9457 document. Not an Error: refusing must cost no stack trace. */
export class Problem {
  readonly status: number

  constructor(
    readonly code: keyof typeof PROBLEMS,
    readonly detail: string,
    readonly more: {
      readonly errors?: readonly BindingError[]
      readonly allow?: string
      /** The request doesn't even claim to come from the collection's sender. */
      readonly unsigned?: boolean
      /** For the log. */
      readonly cause?: string
    } = {},
  ) {
    this.status = PROBLEMS[code]
  }

  /** The detail as a status may show it. It may quote a value, which must not show where the hub `masks` any. */
  summary(masks: boolean): string {
    const names = [...new Set(this.more.errors?.map(({ binding }) => `"${binding}"`))].join(', ')
    return masks && names
      ? `The values of ${names} don't fit their bindings.`
      : this.detail.slice(0, 500).toWellFormed()
  }
}

export const KEY_REUSED = new Problem(
  'IDEMPOTENCY_KEY_REUSED',
  'This Idempotency-Key has been used for another row. Send a new key with each new row.',
)
