import { type ComponentChildren, createContext, type JSX } from 'preact'
import { useContext } from 'preact/hooks'
import { inConsoleWords } from '../parts/wording.js'
import type { Values } from '../types.js'

/** What a form needs to know of a setting beyond its schema. Text alone is the label. */
export interface Hint {
  readonly label?: string
  /** Takes the place of the schema's description, where that speaks of the file. */
  readonly help?: string
  /** A label for each of an enumeration's values. `''` is the setting left out. */
  readonly options?: Readonly<Record<string, string>>
  /** The values to choose from, which the schema can't know. A list then gets a checkbox for each. */
  readonly choices?: readonly string[] | undefined
  /** Labels a checkbox that leaves a list of `choices` out, where that means all of them and an empty list means none. */
  readonly all?: string
  /** What one of a list's items is called, with its article. */
  readonly item?: string
  /** What a group holds when it is turned on. */
  readonly initial?: Values
  /** The text is an expression or a template. */
  readonly code?: boolean
  /** Whether the setting applies, given those beside it. One that stops applying is cleared. */
  when?(siblings: Values): boolean
}

/** By a setting's name, or by `parent.name`, which comes first. */
export type Hints = Readonly<Record<string, Hint | string>>

const HintsContext = createContext<Hints>({})

export const useHints = (): Hints => useContext(HintsContext)

const asHint = (hint: Hint | string | undefined): Hint => (typeof hint === 'string' ? { label: hint } : (hint ?? {}))

/** Adds to the hints of the forms inside it. */
export function WithHints({ hints = {}, children }: { hints?: Hints; children: ComponentChildren }): JSX.Element {
  const outer = useHints()
  const added = Object.entries(hints).map(([key, hint]) => [key, { ...asHint(outer[key]), ...asHint(hint) }])
  return <HintsContext.Provider value={{ ...outer, ...Object.fromEntries(added) }}>{children}</HintsContext.Provider>
}

const namesIn = (path: string): string[] => path.split('.').filter((step) => !/^\d+$/.test(step))

export function hintOf(hints: Hints, path: string): Hint {
  const key = [-2, -1].map((from) => namesIn(path).slice(from).join('.')).find((name) => Object.hasOwn(hints, name))
  return asHint(key === undefined ? undefined : hints[key])
}

const UNITS: Readonly<Record<string, string>> = { ms: '(ms)', kb: '(KiB)', mb: '(MiB)', url: 'URL', tls: 'TLS' }

/** A setting with no hint is named by its key: `maxBodyKb` becomes "Max body (KiB)". */
export function labelOf(hints: Hints, path: string): string {
  const words = (namesIn(path).at(-1) ?? '').split(/(?<=[a-z0-9])(?=[A-Z])|[_-]/).map((word) => word.toLowerCase())
  const spaced = words.map((word) => (Object.hasOwn(UNITS, word) ? UNITS[word] : word)).join(' ')
  return hintOf(hints, path).label ?? spaced.replace(/^./, (first) => first.toUpperCase())
}

/** Puts labels in place of the keys that a message of the hub quotes. Any other quoted word may be the user's own. */
export function worded(hints: Hints, path: string, message: string): string {
  const steps = namesIn(path)
  return inConsoleWords(message)
    .replace(/^(".*?" is missing\.).*/s, '$1')
    .replace(/"(\w+)"/g, (quoted, key: string, offset: number) => {
      if (offset === 0 && key === steps.at(-1)) return `"${labelOf(hints, path)}"`
      const isSetting = /[a-z][A-Z]/.test(key) || /\b(raise|set|set its|check) $/i.test(message.slice(0, offset))
      return isSetting && Object.hasOwn(hints, key) ? `"${labelOf(hints, key)}"` : quoted
    })
}
