import { existsSync, statSync } from 'node:fs'
import { isBuiltin } from 'node:module'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { resolve } from 'import-meta-resolve'
import { API_VERSION, type Plugin } from '../../sdk/index.js'
import { errorMessage, isRecord } from '../../sdk/kit/index.js'
import { withResultChecks } from './plugin-results.js'

/** Loaded by module name like any other plugin, and only when a configuration names them. */
export const BUILT_IN: ReadonlyMap<string, string> = new Map([
  ['courier', 'courier-agent'],
  ['sqlite', 'courier-agent/sqlite'],
  ['postgres', 'courier-agent/postgres'],
  ['http-writer', 'courier-agent/writer'],
])

/** The plugin that `name` stands for: one of `given`, a built-in one, an npm package or a relative path. */
export async function loadPlugin(name: string, given: readonly Plugin[], baseDir: string): Promise<Plugin> {
  const plugin: unknown = given.find((candidate) => candidate.name === name) ?? (await importPlugin(name, baseDir))
  const reason = contractViolation(plugin)
  if (reason) throw new Error(`Plugin "${name}" ${reason}`)
  return withResultChecks(plugin as Plugin)
}

async function importPlugin(name: string, baseDir: string): Promise<unknown> {
  let specifier = BUILT_IN.get(name.toLowerCase())
  const builtIn = `${[...BUILT_IN.keys()].join(', ')}. HTTP in either direction is "courier"`
  if (!specifier && isBuiltin(name))
    throw new Error(`Plugin "${name}" is a module of Node.js, and not a plugin. These are built in: ${builtIn}.`)
  try {
    specifier ??= resolve(name, pathToFileURL(join(baseDir, '/')).href)
  } catch (error) {
    if (existsSync(join(baseDir, name)) && statSync(join(baseDir, name)).isFile())
      throw new Error(`Plugin "${name}" was not found as a package. For the file of that name, write "./${name}".`)
    const remedy = `Install it beside the configuration, or use one that is built in: ${builtIn}`
    throw new Error(`Plugin "${name}" was not found. ${remedy}. (${errorMessage(error)})`)
  }
  if (specifier.startsWith('file:') && statSync(new URL(specifier), { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`Plugin "${name}" is a folder. Name its main file, such as index.js.`)
  try {
    return (await import(specifier)).default
  } catch (error) {
    throw new Error(`Plugin "${name}" failed to load: ${errorMessage(error)}`)
  }
}

function contractViolation(plugin: unknown): string | undefined {
  if (!isRecord(plugin) || typeof plugin.name !== 'string') {
    return 'must have a plugin as its default export: export default definePlugin({ name, apiVersion, source, target }).'
  }
  if (plugin.apiVersion === undefined) return `has no apiVersion. Add "apiVersion: ${API_VERSION}" beside its name.`
  if (plugin.apiVersion !== API_VERSION) {
    return `has apiVersion ${JSON.stringify(plugin.apiVersion)}, and this hub has ${API_VERSION}. Install releases that match.`
  }
  if (!plugin.source && !plugin.target) return 'offers neither a "source" nor a "target".'
  for (const side of ['source', 'target']) {
    const role = plugin[side]
    if (!role) continue
    if (!isRecord(role) || !isRecord(role.settings)) return `needs a JSON Schema in "${side}.settings".`
    const missing = ['discover', 'open'].find((method) => typeof role[method] !== 'function')
    if (missing) return `needs a function in "${side}.${missing}".`
  }
  return undefined
}
