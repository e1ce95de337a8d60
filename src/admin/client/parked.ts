import type { ParkedPage } from '../../runtime/parked-rows.js'
import type { GivenKey } from '../../runtime/row-keys.js'
import { agentPath, type Connection, withQuery } from './connection.js'

/** A row's key: a value for each of its columns. Give a number beyond 2^53 as text or a bigint. */
export type RowKey = Readonly<Record<string, string | number | bigint | boolean>>

export interface ParkedOptions {
  /** Only the rows of this source or target table. */
  readonly table?: string | undefined
  readonly key?: RowKey | undefined
  readonly offset?: number | undefined
  /** From 1 to 1000. Default: 100. */
  readonly limit?: number | undefined
}

export const keyAsText = (key: RowKey | undefined): GivenKey | undefined =>
  key && Object.fromEntries(Object.entries(key).map(([name, value]) => [name, String(value)]))

export const keyPairs = (key: RowKey = {}): string[] => Object.entries(key).map(([name, value]) => `${name}=${value}`)

/** A target's parked rows. Each method but `list` returns how many rows it has acted on. */
export class Parked {
  constructor(private readonly admin: Connection) {}

  /** Returns a page of the parked and held rows, in the order of their replay. */
  list(pipeline: string, target: string, { key, ...options }: ParkedOptions = {}): Promise<ParkedPage> {
    return this.admin.call(
      'GET',
      withQuery(`${agentPath(pipeline, target)}/parked`, { ...options, key: keyPairs(key) }),
    )
  }

  /** Parks the rejected row that blocks each lane now. With `force`, also one that fails in another way. */
  add(pipeline: string, target: string, { force }: { force?: boolean | undefined } = {}): Promise<number> {
    return this.#act(withQuery(`${agentPath(pipeline, target)}/parked`, { force: force || undefined }))
  }

  /** Sends all parked rows again, or those named, with the rows held behind them. `latest` sends only each key's newest state. */
  replay(
    pipeline: string,
    target: string,
    options: { ids?: readonly number[] | undefined; latest?: boolean | undefined } = {},
  ): Promise<number> {
    return this.#act(`${agentPath(pipeline, target)}/parked/replay`, options)
  }

  /** Drops these rows for good. The rows held behind them are sent. */
  discard(pipeline: string, target: string, ids: readonly number[]): Promise<number> {
    return this.#act(`${agentPath(pipeline, target)}/parked/discard`, { ids })
  }

  async #act(path: string, body?: object): Promise<number> {
    return (await this.admin.call<{ rows: number }>('POST', path, body)).rows
  }
}
