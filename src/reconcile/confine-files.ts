import type { JsonSchema, Path } from '../../sdk/index.js'
import { type NamedFile, respell } from '../../sdk/kit/index.js'
import { confineFiles } from '../config/allowed-paths.js'
import type { Loaded, Setup } from '../config/setup.js'
import { locateStored, ownerOf } from '../config/stored.js'

/** The files that stored pipelines and definitions name, each under a key for the file and its use. */
function storedFiles({ pipelines, resources }: Setup): Map<string, NamedFile> {
  const found = new Map<string, NamedFile>()
  const add = (use: string, schema: JsonSchema, value: unknown, place: Path): void => {
    for (const { path, file } of respell(schema, value).files)
      found.set(JSON.stringify([use, path, file]), { path: [...place, ...path], file })
  }
  for (const { name, source, targets } of pipelines.filter((pipeline) => ownerOf(pipeline) === 'api')) {
    for (const agent of [source, ...targets]) {
      const use = `${name}/${agent === source ? 'source' : 'target'}/${agent.specifier}`
      add(use, agent.role.settings, agent.settings, [...agent.path, 'config'])
    }
  }
  for (const [plugin, placed] of resources) {
    for (const { kind, id, value, path } of placed.filter((resource) => ownerOf(resource) === 'api'))
      add(`${plugin.name}/${kind}/${id}`, plugin.resources?.[kind]?.schema ?? {}, value, path)
  }
  return found
}

/** Confines the files that an edit brings in. One that is stored already stays, but only for the use that it has. */
export function confineNewFiles(before: Setup, edited: Loaded): void {
  const known = storedFiles(before)
  const added = [...storedFiles(edited.setup)].flatMap(([key, named]) => (known.has(key) ? [] : named))
  confineFiles(added, edited, ({ path }) => locateStored(path))
}
