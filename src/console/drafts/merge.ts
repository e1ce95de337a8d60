import { isValues } from '../types.js'

export const isSame = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b)

/**
 * Puts the changes from `base` to `mine` on top of `theirs`. Where both have changed the same setting or list, theirs stays,
 * and its path is added to `clashes`.
 */
export function merge(base: unknown, mine: unknown, theirs: unknown, clashes: string[], path: string[] = []): unknown {
  if (isSame(base, theirs)) return mine
  if (isSame(base, mine) || isSame(mine, theirs)) return theirs
  if (isValues(base) && isValues(mine) && isValues(theirs)) {
    const keys = [...new Set([...Object.keys(theirs), ...Object.keys(mine)])]
    return Object.fromEntries(
      keys.map((key) => [key, merge(base[key], mine[key], theirs[key], clashes, [...path, key])]),
    )
  }
  clashes.push(path.join('.'))
  return theirs
}
