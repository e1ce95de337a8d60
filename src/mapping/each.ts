/** Maps a change to the rows of its list: for a database as one write that replaces them, and else as a write for each. */
import { type Change, type Row, type Table, tableId, type Write } from '../../sdk/index.js'
import { conjunctsOf, parseExpression } from '../common/expression-syntax.js'
import { list } from './columns.js'
import { failureOf } from './computed.js'
import { beginRow } from './expression/budget.js'
import { compileFilter, failsAny, surelyFails } from './filter.js'
import { INDEX, isItemName, itemReader } from './items.js'
import { compileMapper, type MappedWrite, type Mapper } from './mapper.js'
import type { Each, MatchedMapping } from './match.js'
import { type Failure, filterOrFail, keyText, rowMapper } from './row-mapper.js'
import { removesItems, unknownItemsError } from './validate-each.js'

/** `parentOf` gives the entity whose version the children follow, if there is one. It is first called for a row. */
export function compileEach(
  matched: MatchedMapping,
  each: Each,
  target: Table,
  parentOf: () => Mapper | undefined,
): Mapper {
  const { entity, rules, tests, key } = matched
  const { column, parentKey, replaces } = each
  const base = compileMapper(matched, target)
  const readsItem = ({ inputs }: { readonly inputs: readonly string[] }): boolean => inputs.some(isItemName)
  const [itemTests, parentTests] = [tests.filter(readsItem), tests.filter((test) => !readsItem(test))]
  // In `paid && item.quantity > 0`, an unpaid parent has no children, whether or not its change has the list.
  const parentParts =
    typeof entity.filter === 'string' && itemTests.length > 0
      ? conjunctsOf(parseExpression(entity.filter))
          .map((part) => compileFilter(part, matched.source))
          .filter((part) => !readsItem(part) && !part.readsChange)
      : []
  const inSource = (names: readonly string[]): string[] => [
    ...new Set(names.map((name) => (isItemName(name) ? column.name : name))),
  ]
  const inputs = inSource([...base.inputs, INDEX])
  const selectors = inSource([...base.selectors, INDEX])
  const needed = [...new Set([...inputs, ...selectors])]
  const itemsOf = itemReader(column)
  const mapItem = rowMapper(rules, target).map
  const mapParentKey = rowMapper(
    rules.filter((rule) => parentKey.includes(rule.column.name)),
    target,
  ).map
  const parentKeyText = keyText({ ...base.output, key: parentKey })
  const keptBefore = [...key, ...(target.deleteCarries ?? [])]
  const removes = removesItems(matched)
  const inserts = entity.operations.includes('Insert')
  // The hub has sent every earlier item, so its stored ids tell which are new. An Insert with an id goes as an Update.
  const knowsItems = target.assignsIds === true && entity.snapshot && matched.operations.includes('Insert')

  /** Undefined if the row has no list. With `only`, it is a row that goes, so only those columns must be right. */
  function childrenOf(
    parent: Row | undefined,
    change: Change,
    failure: Failure,
    only?: readonly string[],
  ): Row[] | undefined {
    let subject = `"each: ${column.name}"`
    try {
      const items = itemsOf(parent)
      subject = 'The filter'
      const passing = items?.filter((item) => !failsAny(itemTests, item, change))
      const keys = new Set<string | undefined>()
      return passing?.map((item) => {
        const own: Failure = {}
        const row = mapItem(item, change, own, only)
        const empty = key.find((name) => (row[name] ?? null) === null)
        if (empty !== undefined) own.rejection ??= `"${empty}" is NULL, and is in the key of ${entity.target}.`
        if (key.length > 0 && !only && keys.size === keys.add(base.targetKey(row)).size)
          own.rejection ??= `An earlier item has the same ${list(key)}. Give the entity a "key" that tells them apart.`
        if (own.rejection) failure.rejection ??= `Item ${item[INDEX]} of "${column.name}": ${own.rejection}`
        return row
      })
    } catch (error) {
      failure.rejection ??= failureOf(subject, error)
      return undefined
    }
  }

  function replacement(
    common: Write,
    change: Change,
    given: Change,
    rows: Row[] | undefined,
    failure: Failure,
  ): MappedWrite[] {
    const after = change.after && mapParentKey(change.after, change, failure)
    const before = change.before && mapParentKey(change.before, change, failure)
    const oldKey = before && parentKeyText(before)
    const moves = after !== undefined && oldKey !== undefined && oldKey !== parentKeyText(after)
    if (!rows && !moves && change.op !== 'Delete' && !failure.rejection) return []
    const parent = parentOf()?.versionOf?.(given)
    failure.rejection ??= parent?.rejection
    return [{ ...common, key: parentKey, after, before, children: { key, rows, parent }, ...failure }]
  }

  function requests(common: Write, change: Change, rows: Row[] | undefined, failure: Failure): MappedWrite[] {
    const { op, before, after } = change
    // As with a row, a bad old list must not keep its parent from being corrected.
    const earlier: Failure = op === 'Delete' ? failure : {}
    // Once a list is NULL, no later before-image has its old items. So they are deleted now.
    const hasList = rows !== undefined || (removes && Object.hasOwn(after ?? {}, column.name) && !change.superseded)
    const old =
      op === 'Delete' || (hasList && key.length > 0) ? childrenOf(before, change, earlier, keptBefore) : undefined
    if (removes && op === 'Update' && rows && !Object.hasOwn(before ?? {}, column.name))
      failure.rejection ??= unknownItemsError(matched)
    if (failure.rejection) return [{ ...common, before: before && {}, after: after && {}, ...failure }]
    const known = earlier.rejection ? undefined : old && new Set(old.map(base.targetKey))
    const gone = known && entity.operations.includes('Delete') ? (old ?? []) : []
    const staying = new Set(gone.length > 0 ? rows?.map(base.targetKey) : [])
    const mayBeNew = (row: Row): boolean => (known ? !known.has(base.targetKey(row)) : knowsItems)
    const { id, source, table, position } = common
    const writes: Write[] = []
    const add = (op: Write['op'], after: Row | undefined, before: Row | undefined): void => {
      // A parked change is known by the id of its first write.
      const own = writes.length === 0 ? id : `${id}#${writes.length}`
      writes.push({ id: own, source, table, key, op, position, after, before })
    }
    for (const row of gone) if (!staying.has(base.targetKey(row))) add('Delete', undefined, row)
    for (const row of rows ?? []) add(inserts && mayBeNew(row) ? 'Insert' : op, row, undefined)
    return writes
  }

  return {
    ...base,
    inputs,
    selectors,
    origins: Object.fromEntries(Object.entries(base.origins).map(([name, from]) => [name, inSource(from)])),
    // A target may infer from `copied` that it has every row that a foreign key points to.
    output: { ...base.output, copied: undefined },
    replacesChildren: replaces,
    targetKey: replaces ? parentKeyText : base.targetKey,
    passesUnchanged: () => false,
    stateOf: () => undefined,

    writes(given, id) {
      beginRow()
      const failure: Failure = {}
      const change = filterOrFail(given, parentTests, failure)
      if (!change || !entity.operations.includes(change.op)) return []
      const { op, after, position } = change
      const common: Write = {
        id,
        source: entity.source,
        table: tableId(target),
        key,
        op,
        position: position || undefined,
      }
      const lacking = after ? needed.filter((name) => !Object.hasOwn(after, name)) : []
      const isWhole = lacking.length === 0 || !(change.superseded || each.partialUpdates)
      if (change.superseded && !isWhole && !base.completesLater) return [{ ...common, after: {}, incomplete: true }]
      if (!isWhole && !change.superseded && (after?.[column.name] ?? null) !== null)
        failure.rejection ??= `The Update has "${column.name}" without ${list(lacking)}, which its items need. Send them together.`
      const rows = isWhole ? childrenOf(after, change, failure) : undefined
      if (!replaces) return requests(common, change, rows, failure)
      return replacement(common, change, given, rows ?? (surelyFails(parentParts, after) ? [] : undefined), failure)
    },
  }
}
