import type { Vault, Write } from '../../../sdk/index.js'
import type { HttpResponse } from '../../http/messages.js'
import { ReceivedResponse } from '../../http/response.js'
import type { Sent } from './outcomes.js'

/** A successful response that didn't say what became of its rows. */
export interface UnreadResponse {
  /** What a rule calls it. */
  readonly name: string
  /** The request and the response as they are shown. They were redacted at once, since a later run knows other tokens. */
  readonly description: string
  readonly sent: Sent
  /** The name of each of its rows that is still stopped, and null for the others. */
  readonly waiting: readonly (string | null)[]
  readonly status: number
  readonly headers: string
  readonly text: string
  readonly flaw: string | undefined
  /** The limit under which it was cut off, if it was. */
  readonly cutAtKb: number | undefined
}

export const nameOf = ({ op, id, source }: Write): string => `${op} ${source} ${id}`

/**
 * An endpoint's unread responses. A row that has one is never sent again on a guess, even after a restart: its response is
 * read again under the current settings. They are in the vault, since a response may echo a secret.
 */
export class UnreadResponses {
  readonly #byRow = new Map<string, UnreadResponse>()

  private constructor(
    private readonly vault: Vault,
    private readonly name: string,
  ) {}

  static async load(vault: Vault, endpoint: string): Promise<UnreadResponses> {
    const unread = new UnreadResponses(vault, `courier/unread/${endpoint}`)
    for (const stored of (await vault.read<UnreadResponse[]>(unread.name)) ?? []) unread.#index(stored)
    return unread
  }

  get isEmpty(): boolean {
    return this.#byRow.size === 0
  }

  find(write: Write): UnreadResponse | undefined {
    return this.#byRow.get(nameOf(write))
  }

  /** If storing fails, the rows stay stopped for as long as the process runs. */
  async keep(response: UnreadResponse): Promise<void> {
    this.#index(response)
    await this.vault
      .update<UnreadResponse[]>(this.name, (all = []) => [...without(all, response.waiting), response])
      .catch(() => {})
  }

  /** If storing fails, what is left over names changes that are done, and stops nothing else. */
  async forget(names: readonly string[]): Promise<void> {
    for (const name of names) this.#byRow.delete(name)
    await this.vault.update<UnreadResponse[]>(this.name, (all = []) => without(all, names)).catch(() => {})
  }

  #index(response: UnreadResponse): void {
    for (const name of response.waiting) if (name !== null) this.#byRow.set(name, response)
  }
}

function without(all: readonly UnreadResponse[], names: readonly (string | null)[]): UnreadResponse[] {
  const gone = new Set(names)
  return all
    .map((one) => ({ ...one, waiting: one.waiting.map((name) => (gone.has(name) ? null : name)) }))
    .filter(({ waiting }) => waiting.some((name) => name !== null))
}

export function responseOf({ status, headers, text, flaw }: UnreadResponse): HttpResponse {
  return new ReceivedResponse(status, headers, text, flaw)
}
