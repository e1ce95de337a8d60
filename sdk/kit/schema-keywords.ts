/** What reading settings and wording their errors both need to know of a schema. */

/** The keywords that the hub reads, in the forms that are understood. */
export interface SchemaKeywords {
  readonly type?: string | readonly string[]
  readonly enum?: readonly unknown[]
  readonly format?: string
  readonly description?: string
  readonly writeOnly?: boolean
  readonly required?: readonly string[]
  readonly items?: SchemaKeywords
  readonly properties?: Readonly<Record<string, SchemaKeywords>>
  readonly additionalProperties?: SchemaKeywords | boolean
  readonly 'x-aliases'?: Readonly<Record<string, string>>
  /** What `null` stands for, where that is not the default. */
  readonly 'x-null'?: unknown
  readonly 'x-shorthand'?: string
  readonly 'x-file-parameters'?: readonly string[]
  readonly 'x-refused'?: Readonly<Record<string, string>>
}

export const typesOf = ({ type = [] }: SchemaKeywords): readonly string[] => (typeof type === 'string' ? [type] : type)

/** Looks a user's key up, and is not misled by one such as `constructor`. */
export function own<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}
