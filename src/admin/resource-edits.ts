import type { Plugin, Resource, ResourceKind } from '../../sdk/index.js'
import { isRecord, MASK, readSettings } from '../../sdk/kit/index.js'
import type { Loss } from '../common/consent.js'
import { Refusal } from '../common/refusal.js'
import { mapSecrets, unmasked } from '../config/secrets.js'
import type { PlacedResource, Setup } from '../config/setup.js'
import { type Edit, mapResources, ownerOf, STORED } from '../config/stored.js'

/** Pure. The changes that the admin API can make to one plugin's resources. */
export class ResourceEdits {
  readonly #all: readonly PlacedResource[]
  /** The plugin's name in the configuration. */
  readonly #name: string

  constructor(
    private readonly setup: Setup,
    private readonly plugin: Plugin,
  ) {
    this.#all = setup.resources.get(plugin) ?? []
    this.#name = [...setup.plugins].find(([, loaded]) => loaded === plugin)?.[0] ?? plugin.name
  }

  list(kind: string): PlacedResource[] {
    return this.#all.filter((resource) => resource.kind === kind)
  }

  find(kind: string, id: string): PlacedResource {
    const found = this.list(kind).find((resource) => resource.id === id)
    if (!found) throw new Refusal('NOT_FOUND', `There is no ${kind} "${id}".`)
    return found
  }

  /** With `unentered`, a secret may be given as the mask, and counts as missing until a person enters it. */
  create(items: readonly Pick<Resource, 'kind' | 'value'>[], unentered = false): Edit & { readonly ids: string[] } {
    const added = items.map(({ kind, value }) =>
      this.#read(kind, this.#withFreeId(kind, value), unentered ? value : undefined),
    )
    for (const { kind, id } of added) {
      if (this.list(kind).some((other) => other.id === id)) throw new Refusal('CONFLICT', `The ${kind} "${id}" exists.`)
    }
    return { ...this.#storing([...this.#stored(), ...added]), ids: added.map(({ id }) => id) }
  }

  /** A resource keeps its id when it is renamed, so a new one with its old name gets an id with a number added. */
  #withFreeId(kind: string, value: unknown): unknown {
    if (!isRecord(value) || value.id !== undefined) return value
    const { schema, idOf } = this.#kind(kind)
    const { errors, value: complete } = readSettings(schema, value, '.')
    const holder = (id: string): Resource | undefined => this.list(kind).find((other) => other.id === id)
    const wanted = errors.length === 0 ? idOf(complete) : ''
    const taken = holder(wanted)
    if (!taken || idOf({ ...(taken.value as object), id: undefined }) === wanted) return value
    let count = 2
    while (holder(`${wanted}-${count}`)) count++
    return { ...value, id: `${wanted}-${count}` }
  }

  replace(kind: string, id: string, given: object): Edit {
    const old = this.#own(this.find(kind, id))
    const fresh = this.#read(kind, { ...given, id }, old.value)
    const after = this.#all.map((resource) => (resource === old ? fresh : resource))
    const changes = new Map<Resource, Resource>([[old, fresh]])
    const losses: Loss[] = []
    for (const resource of this.#all) {
      const { schema, secretsGoTo } = this.#kind(resource.kind)
      const now = changes.get(resource) ?? resource
      const [from, to] = [secretsGoTo?.(resource, this.#all), secretsGoTo?.(now, after)]
      if (from === to || readSettings(schema, resource.value, '.').secrets.every((secret) => secret === MASK)) continue
      const message = `The secrets of the ${resource.kind} "${resource.id}" were entered for ${from}. Moving to ${to} drops them, and they must be entered again.`
      losses.push({ code: 'WOULD_MOVE_SECRETS', message })
      // What this very request spelled out is meant for the new place, and stays.
      const value =
        resource === old
          ? mapSecrets(schema, { ...given, id }, (secret) => secret)
          : mapSecrets(schema, this.#own(resource).value, () => MASK)
      changes.set(resource, { ...now, value })
    }
    const stored = this.#stored().map((resource) => [...changes].find(([key]) => same(key, resource))?.[1] ?? resource)
    return { ...this.#storing(stored), losses }
  }

  remove(kind: string, id: string): Edit {
    const target = this.#own(this.find(kind, id))
    const goes = (resource: Resource): boolean => same(resource, target) || this.#parentOf(resource) === target
    return this.#storing(this.#stored().filter((resource) => !goes(resource)))
  }

  #read(kind: string, given: unknown, earlier?: unknown): Resource {
    const { schema, idOf } = this.#kind(kind)
    const value = mapSecrets(schema, given, unmasked, earlier)
    const { errors, value: complete } = readSettings(schema, value, '.')
    if (errors.length > 0)
      throw new Refusal('BAD_REQUEST', errors.map(({ path, message }) => `${path.join('.')}: ${message}`).join('\n'))
    const id = idOf(complete)
    const resource = { kind, id, value: { id, ...(value as object) } }
    const parent = this.#parentOf(resource)
    if (parent) this.#own(parent)
    return resource
  }

  #parentOf({ kind, value }: Resource): PlacedResource | undefined {
    const { parent } = this.#kind(kind)
    return parent && this.list(parent.kind).find(({ id }) => id === (value as Record<string, unknown>)[parent.field])
  }

  #own(resource: PlacedResource): PlacedResource {
    if (ownerOf(resource) === 'api') return resource
    throw new Refusal(
      'OWNED_BY_FILE',
      `The ${resource.kind} "${resource.id}" belongs to the configuration file. Change it there, or make a copy.`,
    )
  }

  #kind(kind: string): ResourceKind {
    return this.plugin.resources?.[kind] as ResourceKind
  }

  #stored(): Resource[] {
    return Object.entries(this.setup.stored.resources[this.#name] ?? {}).flatMap(([kind, values]) =>
      values.map((value) => ({ kind, id: this.#kind(kind).idOf(value), value })),
    )
  }

  #storing(resources: readonly Resource[]): Edit {
    const { stored } = this.setup
    const byKind = Object.keys(this.plugin.resources ?? {}).map((kind) => [
      kind,
      resources.filter((resource) => resource.kind === kind).map(({ value }) => value),
    ])
    const all = mapResources(
      { ...stored.resources, [this.#name]: Object.fromEntries(byKind) },
      (_plugin, _kind, values) => values,
    )
    return { stored: { ...stored, resources: all }, path: [STORED, 'resources'] }
  }
}

const same = (a: Resource, b: Resource): boolean => a.kind === b.kind && a.id === b.id
