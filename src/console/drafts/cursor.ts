import { isValues, type Values } from '../types.js'

/** `path` is that of the part that changes. */
type Update = (change: (value: unknown) => unknown, path: string) => void

/** Points at one part of a draft. Controls hold no value of their own: they show a cursor's, and write through it. */
export class Cursor<T = unknown> {
  constructor(
    readonly value: T,
    /** The steps from the draft's root, joined by dots, as the hub's errors give them. */
    readonly path: string,
    private readonly write: Update,
  ) {}

  set(value: T): void {
    this.update(() => value)
  }

  /** `change` gets the value as it is by then, so it is safe to call after a wait. */
  update(change: (value: T) => T): void {
    this.write(change as (value: unknown) => unknown, this.path)
  }

  at<Key extends keyof NonNullable<T> & string>(key: Key): Cursor<NonNullable<T>[Key]> {
    const fields = (value: unknown): Values => (isValues(value) ? value : {})
    const read = (value: unknown): unknown => (Object.hasOwn(fields(value), key) ? fields(value)[key] : undefined)
    return this.view(
      (value) => read(value) as NonNullable<T>[Key],
      (part, whole) => ({ ...fields(whole), [key]: part }) as T,
      key,
    )
  }

  /** A part of this value, or the value in another form. `step` is the part's name in a path. */
  view<Part>(read: (whole: T) => Part, put: (part: Part, whole: T) => T, step?: string | number): Cursor<Part> {
    const path = step === undefined ? this.path : this.path === '' ? String(step) : `${this.path}.${step}`
    return new Cursor(read(this.value), path, (change, changed) =>
      this.write((whole) => put(change(read(whole as T)) as Part, whole as T), changed),
    )
  }

  /** The schema, and not the compiler, says what a generic control's value is. */
  as<Other>(): Cursor<Other> {
    return this as unknown as Cursor<Other>
  }
}

const IDENTITY = Symbol('identity')
let identities = 0

/** An item's key in a list. A copy made with a spread keeps it, so it follows the item through edits and never its place. */
export function identityOf(item: object): number {
  const marked = item as { [IDENTITY]?: number }
  marked[IDENTITY] ??= ++identities
  return marked[IDENTITY]
}

export interface Item<T> {
  readonly key: string | number
  readonly cursor: Cursor<T>
  remove(): void
}

export type List<T> = Cursor<readonly T[] | undefined>

export function itemsOf<T>(list: List<T>, stepOf = (_item: T, index: number): string | number => index): Item<T>[] {
  return (list.value ?? []).map((item, index) => ({
    key: isValues(item) ? identityOf(item) : `at ${index}`,
    cursor: list.view(
      (items = []) => items[index] as T,
      (changed, items = []) => items.with(index, changed),
      stepOf(item, index),
    ),
    remove: () => list.update((items = []) => items.toSpliced(index, 1)),
  }))
}

export function append<T>(list: List<T>, ...added: T[]): void {
  list.update((items = []) => [...items, ...added])
}

/** The properties that tie a text box or a select to a cursor. Empty text leaves the setting out. */
export function bound<T>(cursor: Cursor<T>): { value: string; path: string; onChange(text: string): void } {
  return {
    value: String(cursor.value ?? ''),
    path: cursor.path,
    onChange: (text) => cursor.set((text || undefined) as T),
  }
}
