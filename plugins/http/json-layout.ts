/** Takes each field's JSON text, in the order of the names. A field that is undefined is left out. */
export type JsonLayout = (values: readonly (string | undefined)[]) => string

type Part = (values: readonly (string | undefined)[]) => string | undefined

/** Each field's remaining steps, and its place among the values. */
type Fields = readonly (readonly [steps: readonly string[], place: number])[]

export const isArrayStep = (step: string): boolean => /^(0|[1-9]\d{0,2})$/.test(step)

/** Compiles dotted names into a writer of nested JSON. A step from 0 to 999 is a place in an array. */
export function jsonLayout(names: readonly string[]): JsonLayout {
  const root = container(names.map((name, place) => [name.split('.'), place]))
  return (values) => root(values) ?? '{}'
}

function container(fields: Fields): Part {
  const steps = [...new Set(fields.map(([[step = '']]) => step))]
  const parts = steps.map((step): Part => {
    const inner = fields.filter(([[first]]) => first === step).map(([[, ...rest], place]) => [rest, place] as const)
    const leaf = inner.find(([rest]) => rest.length === 0)
    return leaf ? (values) => values[leaf[1]] : container(inner)
  })

  if (steps.length > 0 && steps.every(isArrayStep)) {
    return (values) => {
      const items: string[] = []
      for (const [index, part] of parts.entries()) {
        const text = part(values)
        if (text !== undefined) items[Number(steps[index])] = text
      }
      return items.length === 0 ? undefined : `[${Array.from(items, (item) => item ?? 'null').join(',')}]`
    }
  }
  const members = parts.map((part, index) => ({
    part,
    // A joined string is flat, and is copied faster than one that a template makes.
    first: ['{', JSON.stringify(steps[index]), ':'].join(''),
    later: [',', JSON.stringify(steps[index]), ':'].join(''),
  }))
  return (values) => {
    let text = ''
    for (const { part, first, later } of members) {
      const value = part(values)
      if (value !== undefined) text += (text === '' ? first : later) + value
    }
    return text === '' ? undefined : `${text}}`
  }
}
