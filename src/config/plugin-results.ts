/** Validates what a plugin's methods return, so that its author's mistake is named here and is no TypeError elsewhere. */
import { type Agent, invalid, type Plan, type Plugin, type Role, type Source, type Target } from '../../sdk/index.js'
import { isRecord } from '../../sdk/kit/index.js'

type Side = 'source' | 'target'

const AGENT_METHODS = { source: ['anchor', 'changes', 'close'], target: ['prepare', 'write', 'close'] } as const

/** The hub compares plugins and roles with `===`, so a plugin gets one wrapper however often it is loaded. */
const wrappers = new WeakMap<Plugin, Plugin>()

/** The same plugin, but `discover`, `open` and `prepare` throw `invalid` for a result that breaks the contract. */
export function withResultChecks(plugin: Plugin): Plugin {
  const { name, source, target } = plugin
  const wrapper =
    wrappers.get(plugin) ??
    overriding(plugin, {
      source: source && checkedRole(name, 'source', source, (agent: Source) => agent),
      target: target && checkedRole(name, 'target', target, (agent: Target) => checkedTarget(name, agent)),
    })
  wrappers.set(plugin, wrapper)
  return wrapper
}

function checkedRole<A extends Agent, R extends Role<A>>(
  plugin: string,
  side: Side,
  role: R,
  wrap: (agent: A) => A,
): R {
  const checked: Pick<Role<A>, 'discover' | 'open'> = {
    async discover(...args) {
      const tables = await role.discover(...args)
      const reason = tablesViolation(tables)
      if (reason) throw violation(plugin, `${side}.discover`, reason)
      return tables
    },
    async open(...args) {
      const agent = await role.open(...args)
      const reason = agentViolation(agent, AGENT_METHODS[side])
      if (!reason) return wrap(agent)
      try {
        await agent.close()
      } catch {
        // The hub never gets this agent, so it is closed here if it can be. The missing method is the error to report.
      }
      throw violation(plugin, `${side}.open`, reason)
    },
  }
  return overriding(role, checked as Partial<R>)
}

function checkedTarget(plugin: string, target: Target): Target {
  function checked(method: string, plan: Plan | undefined): Plan {
    if (plan?.rowResults ? target.receipt : plan?.idSpace !== undefined)
      throw violation(plugin, method, 'must not give "idSpace" without "rowResults", or that beside receipt().')
    if (typeof plan?.maxRows === 'number' && plan.maxRows >= 1) return plan
    throw violation(plugin, method, 'must return a plan with "maxRows" of 1 or more, such as { maxRows: 100 }.')
  }
  return overriding(target, {
    prepare: async (...args) => checked('prepare', await target.prepare(...args)),
    ...(target.prepareAll && {
      async prepareAll(tables, lane) {
        const plans = await target.prepareAll?.(tables, lane)
        return tables.map((_, index) => checked('prepareAll', plans?.[index]))
      },
    }),
  })
}

const violation = (plugin: string, method: string, reason: string): Error =>
  invalid(`Plugin "${plugin}": ${method}() ${reason}`)

function tablesViolation(tables: unknown): string | undefined {
  const shape = '{ schema, name, key, columns }'
  if (!Array.isArray(tables)) return `must return an array of tables, each ${shape}, or [] if there are none.`
  for (const [index, table] of tables.entries()) {
    if (!isRecord(table) || typeof table.schema !== 'string' || typeof table.name !== 'string')
      return `returned a table with no "schema" or no "name", at index ${index}. A table is ${shape}.`
    const returned = `returned the table "${table.schema}.${table.name}"`
    if (!Array.isArray(table.key) || !table.key.every((column) => typeof column === 'string'))
      return `${returned} without a valid "key". Give an array of column names, such as ['id'], or [] if it has no key.`
    if (!Array.isArray(table.columns) || !table.columns.every(isColumn))
      return `${returned} without valid "columns". Give an array of { name, type, nullable }.`
  }
  return undefined
}

const isColumn = (column: unknown): boolean =>
  isRecord(column) && typeof column.name === 'string' && typeof column.type === 'string'

function agentViolation(agent: unknown, methods: readonly string[]): string | undefined {
  if (!isRecord(agent)) return `must return the agent: an object with the methods ${methods.join(', ')}.`
  const missing = methods.filter((method) => typeof agent[method] !== 'function')
  return missing.length > 0 ? `returned an agent that needs these methods: ${missing.join(', ')}.` : undefined
}

/**
 * A view of `original` with some members replaced. The original may be frozen or have private fields, so it is not
 * changed and stays the `this` of its methods. They are bound once, so a call such as `write` runs no code of ours.
 */
function overriding<T extends object>(original: T, replacements: Partial<T>): T {
  const view = { ...replacements }
  for (let owner = original; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(owner))) {
      if (name === 'constructor' || Object.hasOwn(view, name)) continue
      const member =
        typeof value === 'function' ? { value: value.bind(original) } : { get: () => Reflect.get(original, name) }
      Object.defineProperty(view, name, { ...member, enumerable: true })
    }
  }
  return view as T
}
