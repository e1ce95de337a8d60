/** A value that a template takes from its input. */
export interface Placeholder<Input> {
  /** The value, encoded for its place. Undefined if the input has none. */
  read(input: Input): string | undefined
}

export interface UrlPlaceholder<Input> extends Placeholder<Input> {
  /** The error for a value that can't stand in a path. */
  unsafeInPath(): Error
}

/** Fills a template in. Returns undefined if a placeholder has no value. */
export function fillTemplate<Input>(parts: readonly (string | Placeholder<Input>)[], input: Input): string | undefined {
  let result = ''
  for (const part of parts) {
    const text = typeof part === 'string' ? part : part.read(input)
    if (text === undefined) return undefined
    result += text
  }
  return result
}

/** Encodes what a URL can't hold in a template's own text. The rest, escapes included, stays as it is written. */
export const fixedUrlText = (text: string): string => encodeURI(text).replace(/%25([0-9a-f]{2})/gi, '%$1')

/** A server or proxy would read an empty segment, `.` or `..` as another path. */
function inPath<Input>({ read, unsafeInPath }: UrlPlaceholder<Input>): Placeholder<Input> {
  return {
    read(input) {
      const text = read(input)
      if (!text || text === '.' || text === '..') throw unsafeInPath()
      return text
    },
  }
}

/**
 * Compiles the path and query of a URL template. A query parameter is left out when one of its placeholders has no value.
 * `extraPairs` returns encoded `name=value` pairs, which follow the template's own.
 */
export function compileUrl<Input>(
  template: readonly (string | UrlPlaceholder<Input>)[],
  extraPairs?: (input: Input) => string[],
): (input: Input) => string {
  const path: (string | Placeholder<Input>)[] = []
  const pairs: (typeof path)[] = []
  for (const part of template) {
    for (const piece of typeof part === 'string' ? part.split(/([?&])/).filter(Boolean) : [part]) {
      const current = pairs.at(-1) ?? path
      if (typeof piece !== 'string') current.push(current === path ? inPath(piece) : piece)
      else if (piece === (current === path ? '?' : '&')) pairs.push([])
      else current.push(fixedUrlText(piece))
    }
  }
  const own = pairs.filter((pair) => pair.length > 0)
  if (own.length === 0 && !extraPairs) return (input) => fillTemplate(path, input) as string
  return (input) => {
    const start = fillTemplate(path, input) as string
    const filled: string[] = []
    for (const pair of own) {
      const text = fillTemplate(pair, input)
      if (text !== undefined) filled.push(text)
    }
    const query = (extraPairs ? filled.concat(extraPairs(input)) : filled).join('&')
    return query === '' ? start : `${start}?${query}`
  }
}
