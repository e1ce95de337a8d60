import { resolve } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { type Fault, type JsonSchema, type Path, type Plugin, tableId } from '../../sdk/index.js'
import { errorMessage, isLoopback, isRecord, readSettings, suggest } from '../../sdk/kit/index.js'
import { RuleLoader } from './column-rules.js'
import type { ConfigDocument } from './document.js'
import { patternErrors } from './patterns.js'
import { BUILT_IN, loadPlugin } from './plugins.js'
import {
  type DeclaredToken,
  type EntityConfig,
  type HubConfig,
  hubSchema,
  type PipelineConfig,
  pipelineSchema,
  tokensSchema,
} from './schema.js'
import type { AgentSpec, EntitySpec, PipelineSpec, PlacedResource, Setup, SourceSpec, TargetSpec } from './setup.js'
import { mirrorRefusal, sharingErrors, withSharing } from './shared-tables.js'
import { lessTakenOver, NOTHING_STORED, STORED, type Stored } from './stored.js'
import { isPattern, tableName } from './table-names.js'

export const isUnder = (path: Path, parent: Path): boolean => parent.every((step, index) => path[index] === step)

/**
 * Validates a document against the hub's and the plugins' schemas, gathering every error. The setup holds
 * the pipelines that have none, so that later checks can add their errors to the same report. With `isDraft`, the stored
 * pipelines are only previewed, so they may hold definitions that are yet to be saved.
 */
export async function resolveSetup(
  document: ConfigDocument,
  plugins: readonly Plugin[],
  stored: Stored = NOTHING_STORED,
  isDraft = false,
): Promise<{ setup: Setup; errors: Fault[] }> {
  const resolver = new Resolver(document, plugins, isDraft)
  return { setup: await resolver.setup(stored), errors: resolver.errors }
}

class Resolver {
  readonly errors: Fault[]
  readonly #secrets: string[] = []
  readonly #plugins = new Map<string, Plugin>()
  readonly #resources = new Map<Plugin, PlacedResource[]>()
  /** The same, by kind and id. */
  readonly #declared = new Map<Plugin, Map<string, PlacedResource>>()
  readonly #rules: RuleLoader
  #inCluster = false

  constructor(
    private readonly document: ConfigDocument,
    private readonly given: readonly Plugin[],
    private readonly isDraft: boolean,
  ) {
    this.errors = [...document.errors]
    this.#rules = new RuleLoader(document.baseDir, this.errors)
  }

  async setup(earlier: Stored): Promise<Setup> {
    const read = this.#read<HubConfig>(hubSchema, this.document.value, [])
    const config = isRecord(read) ? read : this.#read<HubConfig>(hubSchema, {}, [])
    const { admin } = config
    this.#inCluster = config.cluster !== undefined
    if (this.#isValid(['admin']) && !admin.tls && !admin.allowPlainHttp && !isLoopback(admin.host)) {
      const remedy = 'Add "tls", or set "allowPlainHttp: true" behind a proxy that has it.'
      this.#report(['admin', 'host'], `Beyond loopback, admin tokens would travel in the clear. ${remedy}`)
    }
    for (const name of [...BUILT_IN.keys(), ...this.given.map((plugin) => plugin.name)]) await this.#plugin(name, [])
    const pipelines: PipelineSpec[] = []
    const written = records(config.pipelines)
    for (const [index, given] of written) pipelines.push(...(await this.#pipeline(given, ['pipelines', index])))
    if (this.#isValid(['resources'])) await this.#standalone(config.resources, ['resources'])

    const stored = lessTakenOver(
      earlier,
      written.map(([, { name }]) => String(name)),
      this.#plugins,
      this.#resources,
    )
    await this.#standalone(stored.resources, [STORED, 'resources'])
    for (const given of stored.pipelines)
      pipelines.push(...(await this.#pipeline(given, [STORED, 'pipelines', given.name])))

    this.#refuseDuplicates(written.map(([index, { name }]) => [name, ['pipelines', index, 'name']]))
    this.#refuseDuplicates(
      pipelines.flatMap(({ source }) => source.tokens.map(({ outputFile }) => [outputFile, source.path] as const)),
      'token file',
    )
    this.errors.push(...sharingErrors(pipelines))
    const dataDir = resolve(this.document.baseDir, String(config.dataDir))
    return {
      ...config,
      dataDir,
      pipelines: withSharing(pipelines),
      plugins: this.#plugins,
      resources: this.#resources,
      stored,
      secrets: this.#secrets,
    }
  }

  /** Loading a module runs its code, so the admin API may name only what the configuration has loaded. */
  async #plugin(name: string, path: Path): Promise<Plugin | undefined> {
    try {
      if (path[0] === STORED && !this.#plugins.has(name)) {
        throw new Error(`Plugin "${name}" is neither built in nor named in the configuration file.`)
      }
      const plugin = this.#plugins.get(name) ?? (await loadPlugin(name, this.given, this.document.baseDir))
      this.#plugins.set(name, plugin)
      if (!this.#resources.has(plugin)) this.#resources.set(plugin, [])
      return plugin
    } catch (error) {
      return void this.#report(path, errorMessage(error))
    }
  }

  async #standalone(byPlugin: Stored['resources'], root: Path): Promise<void> {
    for (const [name, byKind] of Object.entries(byPlugin)) {
      const plugin = await this.#plugin(name, [...root, name])
      for (const [kind, values] of plugin ? Object.entries(byKind) : []) {
        const kinds = new Map(Object.entries(plugin?.resources ?? {}))
        const described = kinds.get(kind)
        if (!plugin || !described) {
          this.#report(
            [...root, name, kind],
            `Plugin "${name}" has no resources of the kind "${kind}".${suggest(kind, [...kinds.keys()])}`,
          )
          continue
        }
        for (const [index, given] of values.entries()) {
          const path = [...root, name, kind, root[0] === STORED ? described.idOf(given) : index]
          const before = this.errors.length
          const value = this.#read(described.schema, given, path)
          if (this.errors.length === before) this.#declare(plugin, { kind, id: described.idOf(value), value, path })
        }
      }
    }
  }

  async #pipeline(given: unknown, path: Path): Promise<PipelineSpec[]> {
    const config = this.#read<PipelineConfig>(pipelineSchema, given, path)
    const sourcePath = [...path, 'source']
    const source = isRecord(config.source)
      ? await this.#agent('source', config.name, config.source, sourcePath)
      : undefined
    const targets: TargetSpec[] = []
    for (const [index, target] of records(config.targets)) {
      const targetPath = [...path, 'targets', index]
      const agent = await this.#agent('target', config.name, target, targetPath)
      if (!agent || !this.#isValid(targetPath)) continue
      const all: EntitySpec[] = []
      for (const [place, entity] of target.entities.entries())
        all.push(await this.#rules.load(entitySpec(entity, [...targetPath, 'entities', place]), this.#inCluster))
      this.errors.push(
        ...target.entities.flatMap((entity, place) => patternErrors(entity, [...targetPath, 'entities', place])),
      )
      for (const [place, entity] of all.entries())
        if (listsAllOperations(given, index, place)) Object.assign(entity, { listsAllOperations: true })
      const patterns = all.filter((_, place) => isPattern(target.entities[place]?.source ?? ''))
      const entities = all.filter((entity) => !patterns.includes(entity))
      const { delivery, startPaused } = target
      targets.push({ ...agent, delivery, startPaused, entities, ...(patterns.length > 0 && { patterns }) })
    }
    for (const target of targets) this.#checkTarget(target, source)
    if (!source || !this.#isValid(path)) return []

    const tokens = [...(config.source.tokens ?? []), ...source.tokens]
    this.#refuseDuplicates(
      tokens.map(({ name }) => [name, sourcePath]),
      'token name',
    )
    this.#refuseDuplicates([source, ...targets].map((agent) => [agent.name, [...agent.path, 'name']]))
    if (path[0] === STORED && tokens.length > 0)
      this.#report(sourcePath, 'Only the configuration file can declare "tokens". Make them with POST /api-tokens.')
    return [{ name: config.name, path, written: given, source: { ...source, tokens }, targets }]
  }

  async #agent<Side extends 'source' | 'target'>(
    side: Side,
    pipeline: string,
    { name, plugin: specifier, config }: { name: string; plugin: string; config: object },
    path: Path,
  ): Promise<(AgentSpec<NonNullable<Plugin[Side]>> & { tokens: DeclaredToken[] }) | undefined> {
    if (!this.#isValid([...path, 'plugin']) || !isRecord(config)) return undefined
    const plugin = await this.#plugin(specifier, [...path, 'plugin'])
    if (!plugin) return undefined
    try {
      const role = plugin[side]
      if (!role) throw new Error(`Plugin "${specifier}" can't be a ${side}.`)
      if (this.#inCluster && !role.clusters) {
        const remedy = 'Use a database server, or run this pipeline on a hub with no "cluster".'
        throw new Error(`Plugin "${specifier}" lives on one machine, so it can't be a ${side} in a cluster. ${remedy}`)
      }
      const configPath = [...path, 'config']
      const tokensAt = (side === 'source' && plugin.source?.tokensAt) || []
      const tokens = this.#read<DeclaredToken[]>(tokensSchema, takeOut(config, tokensAt) ?? [], [
        ...configPath,
        ...tokensAt,
      ])
      const settings = this.#read(role.settings, config, configPath)
      if (!this.#isValid(configPath)) return undefined

      const resources = this.#resources.get(plugin) ?? []
      for (const declared of role.declares?.(settings) ?? []) {
        if (path[0] === STORED && !this.isDraft)
          throw new Error(`Save the ${declared.kind} "${declared.id}" by itself, not inside an agent's "config".`)
        const owner = { pipeline, agent: name }
        this.#declare(plugin, { ...declared, path: [...configPath, ...declared.path], owner })
      }
      return { name, specifier, plugin, role, settings, resources, path, tokens }
    } catch (error) {
      const message = errorMessage(error)
      this.#report([...path, 'plugin'], message.startsWith('Plugin "') ? message : `Plugin "${specifier}": ${message}`)
      return undefined
    }
  }

  #declare(plugin: Plugin, resource: PlacedResource): void {
    const declared = this.#declared.get(plugin) ?? new Map<string, PlacedResource>()
    const key = JSON.stringify([resource.kind, resource.id])
    const duplicate = declared.get(key)
    if (!duplicate) {
      this.#declared.set(plugin, declared.set(key, resource))
      this.#resources.get(plugin)?.push(resource)
    }
    // Agents may share a block, as with a YAML anchor.
    else if (
      isDeepStrictEqual(duplicate.owner, resource.owner) ||
      !isDeepStrictEqual(duplicate.value, resource.value)
    ) {
      const first = this.document.locate(duplicate.path)
      this.#report(resource.path, `The ${resource.kind} "${resource.id}" is already defined at ${first} Rename one.`)
    }
  }

  #checkTarget(target: TargetSpec, source: SourceSpec | undefined): void {
    const { role, specifier, delivery, path } = target
    const entities = [...target.entities, ...(target.patterns ?? [])]
    if (role.serial && delivery.concurrency > 1) {
      const message = `Plugin "${specifier}" writes batches one at a time. Remove "concurrency", or use several lanes.`
      this.#report([...path, 'delivery', 'concurrency'], message)
    }
    if (delivery.retry.minMs > delivery.retry.maxMs) {
      this.#report([...path, 'delivery', 'retry'], '"minMs" is above "maxMs".')
    }
    for (const entity of entities) {
      if (entity.version !== undefined && !role.versions) {
        this.#report([...entity.path, 'version'], `Plugin "${specifier}" can't compare versions. Remove "version".`)
      }
      const refusal = source && mirrorRefusal(entity, source, target)
      if (refusal) this.#report([...entity.path, 'extraRows'], refusal)
    }
    this.#refuseDuplicates(
      target.entities.map((entity) => [entity.id, entity.path]),
      'entity',
    )
  }

  /** Letter case aside, since some of these become file names. */
  #refuseDuplicates(named: readonly (readonly [unknown, Path])[], what = 'name'): void {
    const seen = new Set<string>()
    for (const [name, path] of named) {
      if (typeof name !== 'string') continue
      if (seen.has(name.toLowerCase())) this.#report(path, `The ${what} "${name}" is used twice.`)
      seen.add(name.toLowerCase())
    }
  }

  #read<T>(schema: JsonSchema, input: unknown, path: Path): T {
    const { value, errors, secrets } = readSettings(schema, input, this.document.baseDir)
    for (const error of errors) {
      const place = [...path, ...error.path]
      if (!this.errors.some((known) => isDeepStrictEqual(known.path, place))) this.#report(place, error.message)
    }
    this.#secrets.push(...secrets)
    return value as T
  }

  #isValid(path: Path): boolean {
    return !this.errors.some((error) => isUnder(error.path, path))
  }

  #report(path: Path, message: string): void {
    this.errors.push({ path, message })
  }
}

/** The items of what should be a list of maps, with their places, leaving out whatever isn't one. */
function records<T>(list: readonly T[]): [number, T][] {
  return Array.isArray(list) ? [...list.entries()].filter(([, item]) => isRecord(item)) : []
}

function takeOut(value: unknown, [key, ...rest]: readonly string[]): unknown {
  if (key === undefined || !isRecord(value)) return undefined
  if (rest.length > 0) return takeOut(value[key], rest)
  const taken = value[key]
  delete value[key]
  return taken
}

function entitySpec(config: EntityConfig, path: Path): EntitySpec {
  const targetName = tableName(config.target)
  const [source, target] = [tableId(tableName(config.source)), tableId(targetName)]
  // A parent's columns would otherwise fill those of its children that have the same name, such as `id` or `price`.
  const defaults = config.each === undefined ? {} : { otherColumns: 'skip' as const }
  return { ...defaults, ...config, id: `${source} -> ${target}`, source, target, targetName, sharesTable: false, path }
}

/** The default hides whether an entity lists them, so this looks at the pipeline as it is written. */
function listsAllOperations(pipeline: unknown, target: number, entity: number): boolean {
  const written = pipeline as { targets?: { entities?: { operations?: unknown }[] }[] }
  const operations = written.targets?.[target]?.entities?.[entity]?.operations
  return Array.isArray(operations) && operations.length === 3
}
