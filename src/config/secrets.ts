import type { JsonSchema, Path, Plugin } from '../../sdk/index.js'
import { isRecord, MASK, respell } from '../../sdk/kit/index.js'
import { Refusal } from '../common/refusal.js'

/** `earlier` is the secret at the same place of an earlier value. Named list items are paired by name. */
export type Replace = (secret: string, path: Path, earlier: string | undefined) => string

interface SecretKeywords {
  readonly writeOnly?: boolean
  readonly 'x-destination'?: boolean
  readonly items?: SecretKeywords
  readonly properties?: Readonly<Record<string, SecretKeywords>>
  readonly additionalProperties?: SecretKeywords | boolean
}

/** A copy in the schema's own spellings, with each `writeOnly` text replaced. */
export function mapSecrets<T>(schema: JsonSchema, value: T, replace: Replace, earlier?: unknown): T {
  const nameOf = (item: unknown): unknown => (isRecord(item) ? item.name : undefined)
  function walk(shape: SecretKeywords, now: unknown, before: unknown, path: Path): unknown {
    if (Array.isArray(now)) {
      const list = [before].flat()
      return now.flatMap((item, index) => {
        // In a list of masks, only a gap can say which secret is to go.
        if (item === null && shape.items?.writeOnly) return []
        const name = nameOf(item)
        const partner = name === undefined ? list[index] : list.find((other) => nameOf(other) === name)
        return [walk(shape.items ?? {}, item, partner, [...path, typeof name === 'string' ? name : index])]
      })
    }
    if (!isRecord(now)) {
      return shape.writeOnly && typeof now === 'string'
        ? replace(now, path, typeof before === 'string' ? before : undefined)
        : now
    }
    const rest = typeof shape.additionalProperties === 'object' ? shape.additionalProperties : {}
    const entries = Object.entries(now).map(([key, item]) => [
      key,
      walk(shape.properties?.[key] ?? rest, item, isRecord(before) ? before[key] : undefined, [...path, key]),
    ])
    return Object.fromEntries(entries)
  }
  return walk(
    schema as SecretKeywords,
    respell(schema, value).value,
    earlier && respell(schema, earlier).value,
    [],
  ) as T
}

function movesSecrets(shape: SecretKeywords, from: unknown, to: unknown): boolean {
  const origin = (value: unknown): string => String(value).replace(/(?<=\/\/[^/?#]*)[/?#].*/s, '')
  if (shape['x-destination']) return to !== MASK && origin(from) !== origin(to)
  const inner = (value: unknown, key: string): unknown => (isRecord(value) ? value[key] : undefined)
  return Object.entries(shape.properties ?? {}).some(([key, own]) =>
    movesSecrets(own, inner(from, key), inner(to, key)),
  )
}

/** As `mapSecrets`, for the settings of each agent in a pipeline as it is written. */
export function mapPipelineSecrets<T>(
  plugins: ReadonlyMap<string, Plugin>,
  pipeline: T,
  replace: Replace,
  earlier?: unknown,
): T {
  if (!isRecord(pipeline)) return pipeline
  const agent = (side: 'source' | 'target', now: unknown, candidates: unknown): unknown => {
    const role = isRecord(now) && plugins.get(String(now.plugin))?.[side]
    if (!role || !isRecord(now) || now.config === undefined) return now
    const partner = [candidates]
      .flat()
      .find((other) => isRecord(other) && other.plugin === now.plugin && (side === 'source' || other.name === now.name))
    const place: Replace = (secret, path, before) => replace(secret, [String(now.name ?? side), ...path], before)
    const before = isRecord(partner) ? partner.config : undefined
    const [from, to] = [before, now.config].map((config) => respell(role.settings, config).value)
    const kept = movesSecrets(role.settings as SecretKeywords, from, to) ? undefined : before
    return { ...now, config: mapSecrets(role.settings, now.config, place, kept) }
  }
  const { source, targets } = isRecord(earlier) ? earlier : ({} as Record<string, unknown>)
  return {
    ...pipeline,
    source: agent('source', pipeline.source, source),
    ...(Array.isArray(pipeline.targets) && {
      targets: pipeline.targets.map((target) => agent('target', target, targets)),
    }),
  }
}

export const masked: Replace = () => MASK

/** Saving the mask keeps the stored value. */
export const unmasked: Replace = (secret, path, earlier) => {
  if (secret !== MASK) return secret
  if (earlier === undefined)
    throw new Refusal(
      'BAD_REQUEST',
      `"${path.join('.')}" is the mask, and has no stored value for this destination. Enter it.`,
    )
  return earlier
}
