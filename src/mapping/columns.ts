import { hash } from 'node:crypto'
import { type Column, columnValue, type Table, type Value } from '../../sdk/index.js'
import { compareValues, valueBoolean, valueText } from '../../sdk/kit/index.js'
import type { ColumnRule } from '../config/schema.js'
import type { LoadedRule } from '../config/setup.js'
import { fromCall, fromExpression } from './computed.js'
import { itemTypeOf } from './items.js'
import type { CompiledRule } from './rule.js'
import { sourceColumn } from './source-columns.js'

export { findColumn, list, sourceColumn } from './source-columns.js'

const FUNCTIONS: Record<NonNullable<ColumnRule['apply']>[number], (value: Exclude<Value, null>) => string> = {
  trim: (value) => valueText(value).trim(),
  lower: (value) => valueText(value).toLowerCase(),
  upper: (value) => valueText(value).toUpperCase(),
  sha256: (value) => hash('sha256', value instanceof Uint8Array ? value : valueText(value)),
}

/** Throws a message for people when the rule doesn't fit the source. `into` is the target's column, if there is one yet. */
export function compileRule(name: string, rule: LoadedRule, source: Table, into?: Column): CompiledRule {
  let compiled = originOf(name, rule, source, into)
  for (const step of rule.apply ?? []) compiled = applying(compiled, FUNCTIONS[step])
  return rule.ifNull === undefined ? compiled : replacingNull(compiled, rule.ifNull)
}

function originOf(name: string, rule: LoadedRule, source: Table, into: Column | undefined): CompiledRule {
  if (rule.expr !== undefined) return fromExpression(name, rule, source, into)
  if (rule.call !== undefined) return fromCall(name, rule, source, into)
  if (rule.template !== undefined) return fromTemplate(name, rule.template, source)
  if (rule.value !== undefined) return fromConstant(name, rule.value)
  const column = sourceColumn(source, String(rule.from ?? name))
  // As a part of a document, an item takes the type of the column that it goes to.
  return itemTypeOf(column) ? fromExpression(name, { expr: column.name }, source, into) : fromColumn(name, column)
}

function fromColumn(name: string, column: Column): CompiledRule {
  const input = column.name
  return { column: { ...column, name }, inputs: [input], plain: true, read: (row) => columnValue(row, input) }
}

function fromConstant(name: string, constant: string | number | boolean | null): CompiledRule {
  const type = typeof constant === 'boolean' ? 'boolean' : typeof constant === 'number' ? 'decimal' : 'text'
  const value = typeof constant === 'number' ? valueText(constant) : constant
  return { column: { name, type, nullable: value === null }, inputs: [], plain: false, read: () => value }
}

/** A NULL column leaves empty text in its place. */
function fromTemplate(name: string, template: string, source: Table): CompiledRule {
  const parts = template.split(/\{([^{}]+)\}/)
  const inputs = parts.filter((_, index) => index % 2 === 1).map((input) => sourceColumn(source, input).name)
  return {
    column: { name, type: 'text', nullable: false },
    inputs,
    plain: false,
    read(row) {
      let text = parts[0] ?? ''
      for (const [index, input] of inputs.entries()) {
        const value = columnValue(row, input)
        if (value === undefined) return undefined
        text += (value === null ? '' : valueText(value)) + parts[2 * index + 2]
      }
      return text
    },
  }
}

function applying(
  { column, read, ...rule }: CompiledRule,
  step: (value: Exclude<Value, null>) => string,
): CompiledRule {
  return {
    ...rule,
    column: { name: column.name, type: 'text', nullable: column.nullable },
    plain: false,
    read(row, change) {
      const value = read(row, change)
      return value === undefined || value === null ? value : step(value)
    },
  }
}

function replacingNull({ column, read, ...rule }: CompiledRule, written: string | number | boolean): CompiledRule {
  const replacement = typedValue(column, written)
  return {
    ...rule,
    column: { ...column, nullable: false },
    plain: false,
    read(row, change) {
      const value = read(row, change)
      return value === null ? replacement : value
    },
  }
}

/** A value from the configuration, in the form that the column's own values have. */
export function typedValue({ name, type }: Column, written: string | number | boolean): Exclude<Value, null> {
  if (Number.isNaN(compareValues(type, written, written))) {
    throw new Error(`${JSON.stringify(written)} is not a value for the ${type} column "${name}".`)
  }
  if (type === 'float') return Number(written)
  if (type === 'binary') return Buffer.from(String(written), 'base64')
  return type === 'boolean' ? valueBoolean(written) === true : valueText(written)
}
