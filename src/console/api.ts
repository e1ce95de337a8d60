/** The members of the admin API's problem documents that the console reads. */
export interface Problem {
  readonly status?: number
  readonly code?: string
  readonly detail?: string
  /** What forcing the request would lose, and the identifier that consents to just that. */
  readonly losses?: readonly string[]
  readonly consent?: string
}

export class ApiError extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail ?? `The hub returned ${problem.status}.`)
  }
}

export const problemOf = (error: unknown): Problem => (error instanceof ApiError ? error.problem : {})

/** This event is fired on `window` when the session has ended. */
export const SIGNED_OUT = 'courier-signed-out'

/** Calls the admin API, and throws unless it succeeds. Text is sent as it is, and anything else as JSON. */
export async function request(method: string, path: string, body?: object | string, etag?: string): Promise<Response> {
  const init = {
    method,
    headers: { 'x-courier-console': '1', ...(etag && { 'if-match': etag }) },
    body: typeof body === 'object' ? JSON.stringify(body) : body,
  }
  const response = await fetch(`.${path}`, init).catch(() => {
    throw new ApiError({ detail: "The hub can't be reached. Is it running?" })
  })
  if (response.ok) return response
  if (response.status === 401 && !path.startsWith('/session')) dispatchEvent(new Event(SIGNED_OUT))
  throw new ApiError({ ...(await response.json().catch(() => ({}))), status: response.status })
}

/** As `request`, but returns the response's JSON. */
export async function api<T = void>(...given: Parameters<typeof request>): Promise<T> {
  const response = await request(...given)
  return response.status === 204 ? (undefined as T) : response.json()
}

/** Adds to a path the consent to the losses that a refusal has listed, and to no other. */
export function forced(path: string, refusal: Problem | undefined): string {
  return refusal ? `${path}${path.includes('?') ? '&' : '?'}${url`force=${refusal.consent ?? 'true'}`}` : path
}

/** Builds a path or a link from a template, and encodes the values in it. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent))
}

export function go(link: string): void {
  location.hash = link
}
