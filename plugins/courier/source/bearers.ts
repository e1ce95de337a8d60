import type { IncomingMessage } from 'node:http'
import type { Verdict } from '../../../sdk/index.js'
import type { InboundCollection } from '../definitions/inbound.js'
import { mayCall } from './callers.js'
import { Problem } from './problem.js'
import { isRead } from './request.js'
import type { Writer } from './writer.js'

const MAX_KEPT = 10_000

const isCurrent = (verdict: Verdict | undefined): verdict is Verdict => {
  const lease = verdict?.allowed && verdict.lease
  return !!lease && Atomics.load(lease.revision, 0) === lease.seen && Date.now() < lease.until
}

function callerOf(verdict: Verdict, method: string | undefined, collection: InboundCollection): string {
  if (!verdict.allowed) throw new Problem(verdict.status === 401 ? 'UNAUTHORIZED' : 'FORBIDDEN', verdict.reason)
  if (!isRead(method) && !verdict.mayWrite) throw new Problem('FORBIDDEN', "The token's owner may only read.")
  if (!mayCall(collection, verdict)) throw new Problem('FORBIDDEN', 'The token may not call this collection.')
  return verdict.tokenIds[0] ?? ''
}

/** Checks bearer tokens. A result is cached while its lease lasts, which saves a hash and, in a listener thread, a message to the hub. */
export class Bearers {
  /** By the whole header. */
  readonly #kept = new Map<string, Verdict>()

  constructor(private readonly writer: Pick<Writer, 'authorize'>) {}

  /** Returns the caller's name, which keeps its dedupe keys apart from other callers', or throws a Problem. */
  authenticate({ headers, method }: IncomingMessage, collection: InboundCollection): string | Promise<string> {
    const { authorization = '' } = headers
    const kept = this.#kept.get(authorization)
    if (isCurrent(kept)) return callerOf(kept, method, collection)
    const token = /^Bearer +(\S+)$/i.exec(authorization)?.[1]
    if (!token) throw new Problem('UNAUTHORIZED', 'Send a token, as "Authorization: Bearer <token>".')
    const decide = (verdict: Verdict): string => {
      if (this.#kept.size >= MAX_KEPT) this.#kept.clear()
      if (verdict.allowed) this.#kept.set(authorization, verdict)
      else this.#kept.delete(authorization)
      return callerOf(verdict, method, collection)
    }
    const verdict = this.writer.authorize(token)
    return verdict instanceof Promise ? verdict.then(decide) : decide(verdict)
  }
}
