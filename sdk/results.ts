/** What a target needs when the other side responds row by row, assigns its own ids, or takes several requests for a write. */

export interface PlanMembers {
  /**
   * `write` returns a {@link RowResult} for each change, in order. The hub puts no key twice in such a write, and finishes,
   * retries or parks each row alone. A throw still counts for all of them. Not for a target that has a `receipt` method.
   */
  readonly rowResults?: boolean
  /**
   * The target assigns ids, and this names where they hold, such as an API's URL and resource. The hub stores each
   * `returned` id under this name and the row's key, and gives it back as `Write.assignedId`. It needs `rowResults`.
   */
  readonly idSpace?: string
  /** Names the records that the table's writes can reach. Tables that share a name keep one order for each key. */
  readonly addresses?: readonly string[]
  /** For a target that can't be read back. When it changes, the hub knows that the rows which it has sent are out of date. */
  readonly placement?: Placement
  /** Each write is an action, such as a message, and keeps no record up to date. So the hub never advises sending rows again. */
  readonly repeatsActions?: boolean
}

/** Opaque texts, each of which changes with the settings that it stands for. */
export interface Placement {
  /** Where the records are kept. */
  readonly table: string
  /** By column: where its value goes in a record, and in what form. */
  readonly columns: Readonly<Record<string, string>>
}

/**
 * What became of one change.
 * @example
 * return items.map((item) => (item.ok ? { returned: { id: item.id } } : { error: rejected(item.message) }))
 */
export interface RowResult {
  /** As `write` would throw it. Absent if the row was written. */
  readonly error?: Error | undefined
  /** The record's id. The hub stores it before the checkpoint passes the change. */
  readonly returned?: { readonly id: string } | undefined
  /** The status of the response, for `courier trace`. */
  readonly status?: number | undefined
}

/** What a `write` under any other plan may return. */
export type WriteResult = Pick<RowResult, 'status'>

// biome-ignore lint/suspicious/noConfusingVoidType: Most targets return nothing. Only a plan with `rowResults` gives a list.
export type Written = void | WriteResult | readonly RowResult[]

export interface WriteMembers {
  /** Under `Plan.idSpace`: the stored id. It is null if the row is known to have no record, and absent if nothing is known. */
  readonly assignedId?: string | null | undefined
}

export interface WriteContextMembers {
  /**
   * Call it before each request of a write but the first. It returns when the rate limit allows one more, and throws if the
   * lane stops meanwhile. `retryAfterMs` pauses the whole target first.
   */
  pace?(retryAfterMs?: number): Promise<void>
}

export interface TableMembers<Operation> {
  /** The target's plan for it has an `idSpace`, so a column rule's `idOf` may name it. */
  readonly assignsIds?: boolean
  /** What a target takes from an entity that doesn't list its `operations`. Default: all. */
  readonly defaultOperations?: readonly Operation[]
  /** Set if a target can't tell a Delete from other changes: why, and what to do, for error messages. */
  readonly ambiguousDeletes?: string
}
