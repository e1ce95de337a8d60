/** The rules that run the user's own logic, `expr` and `call`. Only these can fail for a row. */
import { type Change, type Column, type Row, type Table, tableId, type Value } from '../../sdk/index.js'
import { errorMessage, MASK } from '../../sdk/kit/index.js'
import type { ASTNode } from '../common/expression-syntax.js'
import type { LoadedRule } from '../config/setup.js'
import { type Shape, shapeOf, writerOf } from './expression/column-values.js'
import { compileExpression, type Expression, type Names } from './expression/compile.js'
import { fromPlain } from './expression/data.js'
import { ITEM, itemIn, itemTypeOf } from './items.js'
import type { CompiledRule } from './rule.js'
import { hasBeforeImage, list, sourceColumn } from './source-columns.js'

/** An expression may make text this long, and longer only in proportion to what it reads. */
const FREE_LENGTH = 16_384
const GROWTH = 8

export function expressionOn(source: Table, written: string | ASTNode, asCondition = false): Expression {
  const names: Names = {
    column(name) {
      const column = sourceColumn(source, name)
      const type = itemTypeOf(column)
      return type && column.name === ITEM ? { column, type, read: itemIn } : { column }
    },
    before(column) {
      const { name } = column
      if (itemTypeOf(column)) throw new Error(`"${name}" has no before-image.`)
      const isKey = source.key.includes(name)
      if (!isKey && !hasBeforeImage(source, name)) {
        const remedy = source.deleteRemedy ?? 'Only a database gives one'
        throw new Error(`The changes of ${tableId(source)} have no before-image of "${name}". ${remedy}.`)
      }
      // An Update that leaves the key as it is may come with no before-image.
      return ({ before, after }) => before ?? (isKey ? after : undefined)
    },
  }
  return compileExpression(written, names, asCondition)
}

/** `into` is the target's column, if its table exists. */
export function fromExpression(
  name: string,
  { expr = '', type }: LoadedRule,
  source: Table,
  into?: Column,
): CompiledRule {
  const expression = expressionOn(source, expr)
  const own = shapeOf(expression.type)
  if (own && type && (own.array || own.type !== type))
    throw new Error(`The expression for "${name}" gives a ${expression.type}. Convert it there, and remove "type".`)
  const shape = own ?? shapeFor(type, into)
  const { inputs, earlierInputs, readsChange, evaluate, handlesNull } = expression
  const nullable = !handlesNull && inputs.some((input) => sourceColumn(source, input).nullable)
  const [write, carries] = [writerOf(shape), carrying(source, inputs)]
  const all = [...new Set([...inputs, ...earlierInputs])]
  return {
    column: { name, ...shape, nullable },
    inputs: all,
    plain: false,
    computed: true,
    readsChange,
    read(row, change) {
      if (!carries(row, change)) return undefined
      const value = write(evaluate(row, change))
      const excess = lengthOf(value) - FREE_LENGTH
      if (
        excess > 0 &&
        excess > GROWTH * lengthOf(all.flatMap((input) => [row[input] ?? null, change?.before?.[input] ?? null]))
      )
        throw new Error(`Its result is longer than ${FREE_LENGTH} characters plus ${GROWTH} times its inputs.`)
      return value
    },
  }
}

function lengthOf(value: Value): number {
  if (typeof value === 'string' || value instanceof Uint8Array) return value.length
  return Array.isArray(value) ? value.reduce((sum, item) => sum + lengthOf(item) + 1, 0) : 8
}

export function fromCall(
  name: string,
  { from = name, type, run }: LoadedRule,
  source: Table,
  into?: Column,
): CompiledRule {
  if (!run) throw new Error(`The function for "${name}" has not been loaded.`)
  const inputs = [from].flat().map((input) => sourceColumn(source, input).name)
  const shape = shapeFor(type, into)
  const [write, carries] = [writerOf(shape), carrying(source, inputs)]
  // Other entities read the same row, so the function must not be able to change it.
  const copyOf = (value: Value = null): Value =>
    Array.isArray(value) ? value.map(copyOf) : value instanceof Uint8Array ? Buffer.from(value) : value
  return {
    column: { name, ...shape, nullable: false },
    inputs: [...new Set(inputs)],
    plain: false,
    computed: true,
    readsChange: false,
    read(row, change) {
      if (!carries(row, change)) return undefined
      const result: unknown = call(
        run,
        inputs.map((input) => copyOf(row[input])),
      )
      if (result instanceof Promise) {
        // Left alone, its rejection would end the process.
        result.catch(() => {})
        throw new Error('It returns a promise. Make it synchronous.')
      }
      if (shape.type === 'integer' && typeof result === 'number' && Math.abs(result) > Number.MAX_SAFE_INTEGER)
        throw new Error('It returns a number that is too large to be exact. Return a bigint.')
      return write(fromPlain(result))
    },
  }
}

/** All that follows it in a message is the function's own text. */
const THROWN = 'Its function threw: '

function call(run: NonNullable<LoadedRule['run']>, values: Value[]): unknown {
  try {
    return run(...values)
  } catch (error) {
    throw new Error(THROWN + errorMessage(error))
  }
}

/** A function may quote its input in any form, so what it threw is left out whole if `readsMasked` holds for its column. */
export function withoutThrown(
  message: string,
  columns: readonly string[],
  readsMasked: (column: string) => boolean,
): string {
  if (!message.includes(THROWN)) return message
  return columns.filter(readsMasked).reduce((text, column) => {
    const start = failureOf(`The rule for "${column}"`, THROWN)
    const place = text.indexOf(start)
    return place < 0 ? text : `${text.slice(0, place)}${start}${MASK} (It reads a masked column.)`
  }, message)
}

const shapeFor = (type: Column['type'] | undefined, into: Column | undefined): Shape =>
  type ? { type } : { type: into?.type ?? 'text', ...(into?.array && { array: true }) }

/** Whether a row has all the inputs. A partial Update with only some would leave a stale result, so that one throws. */
function carrying(source: Table, inputs: readonly string[]): (row: Row, change: Change | undefined) => boolean {
  const optional = inputs.filter((input) => !source.key.includes(input))
  return (row, change) => {
    if (inputs.every((input) => Object.hasOwn(row, input))) return true
    const lacking = optional.filter((input) => !Object.hasOwn(row, input))
    if (!source.partialUpdates || change?.op !== 'Update' || lacking.length === optional.length) return false
    throw new Error(`The Update lacks ${list(lacking)}. Send ${list(optional)} together, or none of them.`)
  }
}

/** Why a row is rejected. `subject` names the rule or the filter. */
export const failureOf = (subject: string, error: unknown): string => `${subject} failed: ${errorMessage(error)}`
