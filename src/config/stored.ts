import type { Path, Plugin, Resource } from '../../sdk/index.js'
import type { Loss } from '../common/consent.js'

/** What the admin API has made, in the shape that the configuration file gives the same things. */
export interface Stored {
  readonly pipelines: readonly { readonly name: string }[]
  /** By plugin, then by kind. */
  readonly resources: Readonly<Record<string, Readonly<Record<string, readonly object[]>>>>
}

export interface Edit {
  readonly stored: Stored
  /** The path of what was saved. An error under it is the caller's mistake, and one elsewhere is something that the edit would break. */
  readonly path: Path
  /** What the edit itself drops. */
  readonly losses?: readonly Loss[]
}

export type Owner = 'file' | 'api'

export const NOTHING_STORED: Stored = { pipelines: [], resources: {} }

/** Begins the path of whatever is stored: then come `pipelines` and a name, or `resources`, a plugin, a kind and an id. */
export const STORED = '(admin API)'

export const ownerOf = ({ path }: { readonly path: Path }): Owner => (path[0] === STORED ? 'api' : 'file')

export function locateStored([, part, ...steps]: Path): string {
  const [kind, name, ...rest] = part === 'pipelines' ? ['pipeline', ...steps] : steps.slice(1)
  return `${kind ?? part}${name === undefined ? '' : ` "${name}"`}${rest.length > 0 ? `, ${rest.join('.')}` : ''}:`
}

/** Everything has one owner: what the file declares takes the place of a stored thing of the same name. */
export function lessTakenOver(
  { pipelines, resources }: Stored,
  filePipelines: readonly string[],
  plugins: ReadonlyMap<string, Plugin>,
  declared: ReadonlyMap<Plugin, readonly Resource[]>,
): Stored {
  const names = new Set(filePipelines.map((name) => name.toLowerCase()))
  const isFree = (name: string, kind: string, value: object): boolean => {
    const plugin = plugins.get(name)
    const id = plugin?.resources?.[kind]?.idOf(value)
    return !plugin || !declared.get(plugin)?.some((resource) => resource.kind === kind && resource.id === id)
  }
  return {
    pipelines: pipelines.filter(({ name }) => !names.has(name.toLowerCase())),
    resources: mapResources(resources, (name, kind, values) => values.filter((value) => isFree(name, kind, value))),
  }
}

/** Leaves out the kinds and plugins that have nothing left. */
export function mapResources(
  resources: Stored['resources'],
  convert: (plugin: string, kind: string, values: readonly object[]) => readonly object[],
): Stored['resources'] {
  const byPlugin = Object.entries(resources).map(([plugin, byKind]) => {
    const kinds = Object.entries(byKind).map(([kind, values]) => [kind, convert(plugin, kind, values)] as const)
    return [plugin, kinds.filter(([, values]) => values.length > 0)] as const
  })
  return Object.fromEntries(
    byPlugin.filter(([, kinds]) => kinds.length > 0).map(([plugin, kinds]) => [plugin, Object.fromEntries(kinds)]),
  )
}
