/** The one model behind every editor. A draft belongs to the link of its item, and not to the form that shows it. */
import { yieldsToForce } from '../../common/refusal.js'
import { api, forced, type Problem, problemOf, request } from '../api.js'
import { Shared } from '../hooks.js'
import { Cursor } from './cursor.js'
import { type FieldError, fieldErrorsIn, isUnder } from './field-errors.js'
import { isSame, merge } from './merge.js'
import { unfinishedIn } from './unfinished.js'

export interface Loaded<T> {
  readonly value: T
  /** Names the stored version, so that a save can't erase a later one. */
  readonly etag?: string | undefined
}

export interface DraftSource<T> {
  /** The location's hash while the item is open. */
  readonly link: string
  /** What the hub's errors call such an item: `pipeline`, or a kind of resource. */
  readonly kind: string
  /** Names the draft on other pages. */
  readonly title: string
  load(): Promise<Loaded<T>>
}

/** Sends a save with the draft's version, and with the user's consent if that was given. The body defaults to the draft. */
export type Send = <Result>(method: string, path: string, body?: object) => Promise<Result>

/** Stores the draft. It returns a link to leave the editor for, or nothing to stay. */
export type Save<T> = (send: Send, value: T) => Promise<string | undefined>

/** What the last save led to. */
export interface Outcome {
  readonly errors?: readonly FieldError[]
  /** The hub wants consent to losses. Any edit withdraws this, since the consent would be for another form. */
  readonly refusal?: Problem
  /** Someone else has saved the item since it was loaded. */
  readonly stale?: boolean
  readonly saved?: boolean
}

const drafts = new Map<string, Draft<unknown>>()

/** It is set again after each change to any draft. */
export const allDrafts = new Shared(drafts)

export async function loadStored<T>(path: string): Promise<Loaded<T>> {
  const response = await request('GET', path)
  return { value: await response.json(), etag: response.headers.get('etag') ?? undefined }
}

export class Draft<T> {
  value: T
  outcome: Outcome = {}
  busy = false

  private constructor(
    readonly source: DraftSource<T>,
    private stored: Loaded<T>,
  ) {
    this.value = stored.value
  }

  /** Returns the item's unsaved draft, or else a new one of what is stored now. */
  static async open<T>(source: DraftSource<T>): Promise<Draft<T>> {
    const kept = drafts.get(source.link)
    return kept?.dirty ? (kept as Draft<T>) : new Draft(source, await source.load())
  }

  /** The value as it was loaded. */
  get base(): T {
    return this.stored.value
  }

  get dirty(): boolean {
    return !isSame(this.value, this.base) || unfinishedIn(this.value).length > 0
  }

  get cursor(): Cursor<T> {
    return new Cursor(this.value, '', (change, path) => {
      // What is typed during a save would be on screen under "Saved", and not be stored.
      if (this.busy) return this.#changed()
      const errors = this.outcome.errors?.filter((error) => !isUnder(error.path, path) && !isUnder(path, error.path))
      this.#show(change(this.value) as T, { errors, stale: this.outcome.stale })
    })
  }

  /** With `consenting`, the save may cause the losses that the last refusal has listed. */
  async save(save: Save<T>, consenting = false): Promise<string | undefined> {
    const { value, outcome } = this
    if (this.busy) return undefined
    const errors = unfinishedIn(value)
    if (errors.length > 0) return void this.#show(value, { errors })
    const send: Send = (method, path, body = value as object) =>
      api(method, forced(path, consenting ? outcome.refusal : undefined), body, this.stored.etag)
    return this.#whileBusy(async () => {
      const link = await save(send, value)
      this.stored = link ? { value } : await this.source.load()
      this.#show(this.base, { saved: true })
      return link
    })
  }

  /** Loads the stored item again. With `keepingMine`, the draft's changes go on top of it, and are still to be saved. */
  async reload(keepingMine: boolean): Promise<void> {
    await this.#whileBusy(async () => {
      const [base, clashes] = [this.base, [] as string[]]
      this.stored = await this.source.load()
      const value = keepingMine ? (merge(base, this.value, this.base, clashes) as T) : this.base
      const message = 'You both changed this. Their version is shown, so make your change again.'
      this.#show(value, { errors: clashes.map((path) => ({ path, message })) })
    })
  }

  discard(): void {
    this.#show(this.base, {})
  }

  async #whileBusy<Result>(task: () => Promise<Result>): Promise<Result | undefined> {
    this.busy = true
    this.#show(this.value, {})
    try {
      return await task()
    } catch (error) {
      const problem = problemOf(error)
      if (problem.status === 412) this.outcome = { stale: true }
      else if (yieldsToForce(problem.code ?? '')) this.outcome = { refusal: problem }
      else this.outcome = { errors: fieldErrorsIn((error as Error).message, this.source.kind, this.value) }
      return undefined
    } finally {
      this.busy = false
      this.#changed()
    }
  }

  #show(value: T, outcome: Outcome): void {
    this.value = value
    this.outcome = outcome
    this.#changed()
  }

  #changed(): void {
    if (this.dirty) drafts.set(this.source.link, this as Draft<unknown>)
    else if (drafts.get(this.source.link) === this) drafts.delete(this.source.link)
    allDrafts.set(drafts)
  }
}
