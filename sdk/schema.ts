import type { FromSchema, JSONSchema } from 'json-schema-to-ts'

/**
 * A JSON Schema (draft 7) that validates, types and documents settings. Two standard keywords carry
 * extra meaning: `writeOnly: true` marks a secret, and `format: 'path'` a path that the hub makes absolute.
 */
export type JsonSchema = Exclude<JSONSchema, boolean> & SchemaSpellings

/** The hub's own keywords. Other spellings are rewritten before a value is validated. */
export interface SchemaSpellings {
  /** Another name for a property, or for an enumerated value, and the one that it stands for. */
  readonly 'x-aliases'?: Readonly<Record<string, string>>
  /** The property that a bare value stands for. */
  readonly 'x-shorthand'?: string
  /** What `null` stands for. Default: an optional property that doesn't take null counts as left out. */
  readonly 'x-null'?: unknown
  /** Properties or enumerated values that people may try, each with the reason that it is refused. */
  readonly 'x-refused'?: Readonly<Record<string, string>>
  /** On a URL or host list that secrets are sent to. When its origin changes, they must be entered again. */
  readonly 'x-destination'?: boolean
  /** On a URL: the query parameters that name files. The hub confines them as it does a `path`. */
  readonly 'x-file-parameters'?: readonly string[]
}

/** The type of the settings that a schema admits, with defaults filled in. */
export type SettingsOf<Schema extends JsonSchema> = FromSchema<Schema>

export type Path = readonly (string | number)[]

/** A validation error. The message says what is wrong and how to fix it, and quotes no secret. */
export interface Fault {
  readonly path: Path
  readonly message: string
}
