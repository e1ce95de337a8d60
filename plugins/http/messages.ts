export interface HttpRequest {
  /** Scheme, host and port. Nothing in `path` can change it. */
  readonly origin: string
  readonly method: string
  /** Sent as it is, with its query. */
  readonly path: string
  /** Names and values in turn. */
  readonly headers: readonly string[]
  readonly body?: string | undefined
  /** The client never sends it again by itself. If it dies on a reused connection, the error's code is `DIED_ON_REUSE`. */
  readonly once?: boolean | undefined
  /** Of a 2xx response with no body only the status will be read, so another thread need not pass on the rest. */
  readonly statusOnly?: boolean | undefined
}

export interface HttpResponse {
  readonly status: number
  header(lowerCaseName: string): string | undefined
  /** At most the client's `maxResponseBytes` of it. */
  text(): string
  /** Why `text` is not the whole body, as a clause. */
  flaw?(): string | undefined
  /** The headers' names and values, each on a line of its own. */
  headerLines?(): string
}
