import type { Schema } from '../types.js'

export type Control =
  | 'choice'
  | 'switch'
  | 'secret'
  | 'secrets'
  | 'text'
  | 'number'
  /** Text, or `null` for none at all. */
  | 'nullable'
  /** Text, a number, true, false or null, as the user chooses. */
  | 'scalar'
  | 'list'
  | 'group'
  | 'map'
  /** Constants of any shape, edited as a tree of names and values. */
  | 'tree'

export const typesOf = ({ type }: Schema): readonly string[] => [type ?? []].flat()

/** Chooses the control for a setting. Every schema has one, so nobody has to write JSON. */
export function controlOf(schema: Schema): Control {
  const types = typesOf(schema)
  const has = (type: string): boolean => types.includes(type)
  if (schema.enum) return 'choice'
  if (schema.writeOnly) return has('array') ? 'secrets' : 'secret'
  if (schema.properties) return 'group'
  if (has('array') && schema.items) return 'list'
  if (typeof schema.additionalProperties === 'object') return 'map'
  if (has('object') || has('array') || types.length === 0) return 'tree'
  if (types.every((type) => type === 'integer' || type === 'number')) return 'number'
  if (types.join() === 'boolean') return 'switch'
  if (types.join() === 'string') return 'text'
  return types.toSorted().join() === 'null,string' ? 'nullable' : 'scalar'
}
