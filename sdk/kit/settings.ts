import { resolve } from 'node:path'
import { Ajv, type ValidateFunction } from 'ajv'
import type { Fault, JsonSchema, Path } from '../index.js'
import { isRecord, own, type SchemaKeywords, typesOf } from './schema-keywords.js'
import { describeError } from './settings-errors.js'

export interface ReadSettings {
  /** Fits the schema only if there are no errors. */
  readonly value: unknown
  readonly errors: Fault[]
  /** The values marked `writeOnly`. */
  readonly secrets: string[]
  /** The files that the settings name, each with the place of its setting. */
  readonly files: NamedFile[]
}

export interface NamedFile {
  readonly path: Path
  readonly file: string
}

const MAX_DEPTH = 64
const ANY: SchemaKeywords = {}
const validators = new WeakMap<object, ValidateFunction>()

/**
 * Reads settings as people write them: other spellings, enumerated values in any case, numbers as text and
 * paths relative to `baseDir`. Then validates them and fills in defaults. `input` is left as it is.
 */
export function readSettings(schema: JsonSchema, input: unknown, baseDir: string): ReadSettings {
  const { value, errors, ...found } = respell(schema, input, baseDir)
  const validate = validatorOf(schema)
  if (!validate(value)) errors.push(...(validate.errors ?? []).flatMap((error) => describeError(error, value)))
  const places = new Set<string>()
  const firstAtItsPlace = ({ path }: Fault): boolean => places.size < places.add(path.join('/')).size
  return { value, errors: errors.filter(firstAtItsPlace), ...found }
}

/** The first half of `readSettings`: returns a copy in the schema's own spellings. Without `baseDir`, paths stay relative. */
export function respell(schema: JsonSchema, input: unknown, baseDir?: string): ReadSettings {
  const errors: Fault[] = []
  const secrets: string[] = []
  const files: NamedFile[] = []

  /** The place of the value at hand. It is copied only where it is kept, since an API's description has a million values. */
  const path: Path[number][] = []

  function normalizeAt(step: Path[number], shape: SchemaKeywords, given: unknown): unknown {
    path.push(step)
    const value = normalize(shape, given)
    path.pop()
    return value
  }

  function normalize(shape: SchemaKeywords, given: unknown): unknown {
    if (path.length > MAX_DEPTH)
      return void errors.push({ path: [...path], message: `It nests deeper than ${MAX_DEPTH} levels.` })
    const bare = shape['x-shorthand']
    const value = bare && given !== null && !isRecord(given) ? { [bare]: given } : given
    if (Array.isArray(value)) return value.map((item, index) => normalizeAt(index, shape.items ?? ANY, item))
    if (isRecord(value)) return normalizeObject(shape, value)
    const scalar = normalizeScalar(shape, value)
    if (typeof scalar !== 'string') return scalar
    if (shape.writeOnly) secrets.push(scalar)
    const parameters = shape['x-file-parameters']
    if (parameters) files.push(...filesInUrl(scalar, parameters).map((file) => ({ path: [...path], file })))
    if (shape.format !== 'path' || scalar === '') return scalar
    const file = baseDir === undefined ? scalar : resolve(baseDir, scalar)
    files.push({ path: [...path], file })
    return file
  }

  function normalizeObject(shape: SchemaKeywords, value: Record<string, unknown>): unknown {
    let result: Record<string, unknown> = {}
    const rest = typeof shape.additionalProperties === 'object' ? shape.additionalProperties : ANY
    for (const written of Object.keys(value)) {
      const given = value[written]
      if (given === undefined) continue
      const key = own(shape['x-aliases'], written) ?? written
      const inner = own(shape.properties, key) ?? rest
      const item = given === null ? (inner['x-null'] ?? null) : given
      if (item === null && nullIsAbsent(inner, inner !== rest && !shape.required?.includes(key))) continue
      if (Object.hasOwn(result, key))
        errors.push({ path: [...path, written], message: `"${key}" is given twice, under two spellings.` })
      // An assignment to this key would set the prototype.
      if (key === '__proto__') result = { ...result, [key]: null }
      result[key] = normalizeAt(written, inner, item)
    }
    return result
  }

  return { value: normalize(schema as SchemaKeywords, input), errors, secrets, files }
}

/** As in libpq, a `+` is not a space, and `system` names the machine's root certificates. */
function filesInUrl(url: string, parameters: readonly string[]): string[] {
  return parameters.flatMap((name) =>
    new URLSearchParams(
      url
        .trim()
        .replace(/^[^?]*\??/, '')
        .replaceAll('+', '%2B'),
    )
      .getAll(name)
      .filter((file) => file !== '' && `${name}=${file}` !== 'sslrootcert=system'),
  )
}

const takesNull = (shape: SchemaKeywords): boolean =>
  shape.enum ? shape.enum.includes(null) : shape.type === undefined || typesOf(shape).includes('null')

/** A key with nothing after it, in YAML, is an empty list or map. Any other optional key then counts as left out. */
const nullIsAbsent = (shape: SchemaKeywords, isOptional: boolean): boolean =>
  typesOf(shape)[0] === 'array' || shape.type === 'object' || (isOptional && !takesNull(shape))

function normalizeScalar(shape: SchemaKeywords, value: unknown): unknown {
  const types = typesOf(shape)
  if (typeof value === 'number' || typeof value === 'boolean') {
    const admitted = types.includes(typeof value) || (typeof value === 'number' && types.includes('integer'))
    return types.includes('string') && !admitted ? String(value) : value
  }
  if (typeof value !== 'string') return value
  if (shape.enum ? !shape['x-aliases'] && shape.enum.includes(value) : types.includes('string')) return value
  const lower = value.trim().toLowerCase()
  if (shape.enum) {
    const alias = Object.entries(shape['x-aliases'] ?? {}).find(([name]) => name.toLowerCase() === lower)
    return alias?.[1] ?? shape.enum.find((option) => String(option).toLowerCase() === lower) ?? value
  }
  if (types.includes('boolean') && (lower === 'true' || lower === 'false')) return lower === 'true'
  const numeric = types.includes('number') || types.includes('integer')
  return numeric && lower !== '' && Number.isFinite(Number(lower)) ? Number(lower) : value
}

/** One compiler serves all schemas, since each would first compile the schema of schemas. */
let compiler: Ajv | undefined

function validatorOf(schema: JsonSchema): ValidateFunction {
  const known = validators.get(schema)
  if (known) return known
  const options = { allErrors: true, useDefaults: true, verbose: true, strict: false, validateFormats: false }
  // Optimizing a validator takes longer than all its runs.
  compiler ??= new Ajv({ ...options, ownProperties: true, code: { optimize: false } })
  try {
    const validate = compiler.compile(schema)
    validators.set(schema, validate)
    return validate
  } finally {
    // Two plugins may give their schemas the same `$id`.
    compiler.removeSchema()
  }
}
