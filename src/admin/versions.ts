import { Refusal } from '../common/refusal.js'
import type { Call } from './route.js'

/** The stored value has secrets in it, so the tag is a keyed hash, against which nobody can test a guess. */
const etagOf = ({ state }: Call, stored: unknown): string => `"${state.sealer.digest(stored).slice(0, 22)}"`

/** A JSON response with the `ETag` of what is stored. */
export const versioned = (call: Call, stored: unknown, shown: unknown, status = 200): Response =>
  Response.json(shown, { status, headers: { etag: etagOf(call, stored) } })

/** Throws if the request has an `If-Match` for another version. Call it within the change, where nothing else can save. */
export function requireCurrent(call: Call, stored: unknown, what: string): void {
  const given = call.request.headers.get('if-match')
  // A proxy that compresses marks the tag as weak, and a shell may take its quotes off.
  const tags = given?.split(',').map((tag) => tag.trim().replace(/^(?:W\/)?"?(.*?)"?$/, '"$1"'))
  if (!tags || given?.trim() === '*' || tags.includes(etagOf(call, stored))) return
  throw new Refusal('STALE', `${what} has changed since it was read. Read it again, and make the change to that.`)
}
