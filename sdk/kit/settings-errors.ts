/** Turns the validator's errors into sentences for the person who wrote the settings. */
import type { ErrorObject } from 'ajv'
import type { Fault, Path } from '../index.js'
import { suggest } from './nearest.js'
import { isRecord, own, type SchemaKeywords, typesOf } from './schema-keywords.js'

const TYPE_NAMES: Readonly<Record<string, string>> = {
  string: 'text',
  integer: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map of keys and values',
  null: 'null',
}

/** Messages name keys but quote no value, which might be a secret. */
export function describeError(error: ErrorObject, root: unknown): Fault[] {
  const path = pathOf(error.instancePath, root)
  const shape = error.parentSchema as SchemaKeywords
  const name = path.findLast((step) => typeof step === 'string')
  const subject = name === undefined ? 'This' : typeof path.at(-1) === 'number' ? `Each of "${name}"` : `"${name}"`
  switch (error.keyword) {
    case 'if':
      return []
    case 'additionalProperties': {
      const key: string = error.params.additionalProperty
      const reason = own(shape['x-refused'], key)
      const unknown = `Unknown key "${key}".${suggest(key, Object.keys(shape.properties ?? {}))}`
      return [{ path: [...path, key], message: reason ? `"${key}" is refused: ${reason}` : unknown }]
    }
    case 'required': {
      const key: string = error.params.missingProperty
      const about = own(shape.properties, key)?.description
      return [{ path: [...path, key], message: `"${key}" is missing.${about ? ` ${about}` : ''}` }]
    }
    case 'enum': {
      const reason = own(shape['x-refused'], String(error.data).toUpperCase())
      return [{ path, message: reason ?? `${subject} must be one of ${shape.enum?.join(', ')}.` }]
    }
    case 'type': {
      const types = typesOf(shape)
      const braces = types.includes('string') && isRecord(error.data) ? ' Quote a value that starts with "{".' : ''
      return [{ path, message: `${subject} must be ${types.map((type) => TYPE_NAMES[type]).join(', or ')}.${braces}` }]
    }
    case 'pattern':
      return [{ path, message: `${subject} has a form that isn't allowed. ${shape.description ?? error.message}` }]
    default: {
      const empty = /^min(Length|Items)$/.test(error.keyword) && error.params.limit === 1
      return [{ path, message: `${subject} ${empty ? 'must not be empty' : error.message}.` }]
    }
  }
}

function pathOf(pointer: string, root: unknown): Path {
  let parent = root
  return pointer
    .split('/')
    .slice(1)
    .map((escaped) => {
      const key = escaped.replaceAll('~1', '/').replaceAll('~0', '~')
      const step = Array.isArray(parent) ? Number(key) : key
      parent = (parent as Record<string, unknown>)[key]
      return step
    })
}
