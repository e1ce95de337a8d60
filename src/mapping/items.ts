/** Under `each`, the rules read the parent's row with two more columns, `item` and `index`. */
import { type Column, type Row, type Table, tableId, type Value } from '../../sdk/index.js'
import { readerOf, typeOf, writerOf } from './expression/column-values.js'
import { type Datum, isList, kindOf, parseJson, type Type } from './expression/data.js'
import { sourceColumn } from './source-columns.js'

export const [ITEM, INDEX] = ['item', 'index']
export const isItemName = (name: string): boolean => name === ITEM || name === INDEX

interface ItemColumn extends Column {
  /** Its type in an expression. */
  readonly itemType: Type
}

/** Where an item's row keeps the item as it was parsed. Its `item` column has only the text of a JSON item. */
const DATUM = Symbol('item')

export const itemTypeOf = (column: Column): Type | undefined => (column as Partial<ItemColumn>).itemType
export const itemIn = (row: Row): Datum => (row as { [DATUM]?: Datum })[DATUM] ?? null

/** Throws a message for people unless the column can hold a list. SQLite keeps JSON in text columns. */
export function listColumn(source: Table, name: string): Column {
  const column = sourceColumn(source, name)
  const hidden = source.key.find((part) => isItemName(part.toLowerCase()))
  if (hidden) throw new Error(`"each" would hide "${hidden}", which is in the key of ${tableId(source)}. Rename it.`)
  if (column.array || column.type === 'json' || column.type === 'text') return column
  throw new Error(`"each" needs a JSON or array column, and "${column.name}" is of the type ${column.type}.`)
}

/** The table that an entity's rules read. A change's items are whole rows, and `each` checks what a Delete must carry. */
export function withItems(source: Table, list: Column): Table {
  const type = list.array && list.type !== 'json' ? list.type : undefined
  const item: ItemColumn = {
    name: ITEM,
    type: type ?? 'text',
    nullable: false,
    itemType: type ? typeOf({ type }) : 'dyn',
  }
  const index: ItemColumn = { name: INDEX, type: 'integer', nullable: false, itemType: 'int' }
  return {
    ...source,
    columns: [...source.columns.filter(({ name }) => !isItemName(name.toLowerCase())), index, item],
    partialUpdates: false,
    deleteCarries: [...(source.deleteCarries ?? source.key), ITEM, INDEX],
  }
}

/** Returns a function that gives a row for each item, or undefined if the list is NULL or absent. It throws for any other value. */
export function itemReader(list: Column): (parent: Row | undefined) => Row[] | undefined {
  const read = list.array ? readerOf(list) : (value: Value): Datum => parseJson(String(value))
  const write = writerOf({ type: list.array && list.type !== 'json' ? list.type : 'text' })
  return (parent = {}) => {
    const value = Object.hasOwn(parent, list.name) ? (parent[list.name] ?? null) : null
    const items = value === null ? null : read(value)
    if (items === null) return undefined
    if (!isList(items)) throw new Error(`It holds a ${kindOf(items)}, and not a list.`)
    return items.map((item, index) => {
      // If the literal began with the spread, V8 would give each row a shape of its own, which slows all code that reads it.
      const row: Record<string | symbol, unknown> = { [DATUM]: item, ...parent }
      row[ITEM] = write(item)
      row[INDEX] = String(index)
      return row as Row
    })
  }
}
