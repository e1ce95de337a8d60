import { fieldReader, isJsonObject, type Json, jsonText, plainText, tryParseJson } from '../../http/json.js'
import type { HttpResponse } from '../../http/messages.js'
import { type ResponseClass, ruleFor } from '../../http/response-classes.js'
import { WHOLE_BODY } from '../definitions/common.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'

/** A response, or one result in it, as rules see it. */
export interface Content {
  readonly status: number
  text(): string
  /** Undefined if it isn't JSON. */
  json(): Json | undefined
  /** Why a rule can't trust it, as a clause. With `asJson`, broken JSON counts too. */
  flaw(asJson: boolean): string | undefined
}

/** It decodes and parses the body only when asked, and once. */
export const contentOf = (response: HttpResponse): Content => new ResponseContent(response)

class ResponseContent implements Content {
  readonly status: number
  #parsed: { readonly json: Json | undefined } | undefined

  constructor(private readonly response: HttpResponse) {
    this.status = response.status
  }

  text(): string {
    return this.response.text()
  }

  json(): Json | undefined {
    this.#parsed ??= { json: tryParseJson(this.text()) }
    return this.#parsed.json
  }

  flaw(asJson: boolean): string | undefined {
    const isBroken = asJson && this.json() === undefined && this.#claimsJson()
    return this.response.flaw?.() ?? (isBroken ? 'its JSON is broken' : undefined)
  }

  #claimsJson(): boolean {
    const text = this.text()
    return /^\s*[{[]/.test(text) || (text !== '' && /json/i.test(this.response.header('content-type') ?? ''))
  }
}

/** One result in a batch's response. */
export class ItemContent implements Content {
  constructor(
    readonly status: number,
    private readonly item: Json,
  ) {}

  text(): string {
    return jsonText(this.item)
  }

  json(): Json {
    return this.item
  }

  flaw(): undefined {}
}

/** As `fieldReader`. `$` or no name is the whole value, and a step of `*` is an object's first field. */
export function responseField(name = WHOLE_BODY): (root: Json | undefined) => Json | undefined {
  if (name === WHOLE_BODY) return (root) => root
  const readers = name.split(/(?:^|\.)\*(?:\.|$)/).map((part) => (part === '' ? undefined : fieldReader(part)))
  const [only] = readers
  if (only && readers.length === 1) return (root) => (root === undefined ? root : only(root))
  return (root) =>
    readers.reduce((parent, read, index) => {
      const value = index === 0 ? parent : isJsonObject(parent) ? Object.values(parent)[0] : undefined
      return read && value !== undefined ? read(value) : value
    }, root)
}

/** Pure. The class of a status that none of the endpoint's rules matches. */
export function defaultClass(status: number, isDelete: boolean): ResponseClass {
  const { target, forDelete } = ruleFor(status)
  return (isDelete && forDelete) || target
}

/** The outcome of the first rule that matches, if one does. A body that is cut off or garbled may have said no. */
export function compileRules(
  rules: OutboundEndpoint['answers'],
): (content: Content) => ResponseClass | 'missing' | 'unreadable' | undefined {
  // A rule that names a stored response says nothing of any other.
  const compiled = rules
    .filter(({ response }) => response === undefined)
    .map(({ status, field, equals, contains, outcome }) => ({
      contains,
      statuses: status === undefined ? undefined : [status].flat(),
      find: field === undefined ? undefined : responseField(field),
      wanted: String(equals),
      outcome,
    }))
  return (content) => {
    for (const { statuses, contains, find, wanted, outcome } of compiled) {
      if (statuses && !statuses.includes(content.status)) continue
      if (contains !== undefined && !content.text().includes(contains)) {
        if (outcome !== 'delivered' && content.flaw(false)) return 'unreadable'
        continue
      }
      if (!find) return outcome
      if (content.flaw(true)) return 'unreadable'
      const found = find(content.json())
      if (found !== undefined && plainText(found) === wanted) return outcome
    }
    return undefined
  }
}
