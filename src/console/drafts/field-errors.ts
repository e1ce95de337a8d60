import { createContext } from 'preact'
import { useContext } from 'preact/hooks'

export interface FieldError {
  /** A cursor's path. It is empty for an error of the whole form. */
  readonly path: string
  readonly message: string
  /** It comes from a preview and not from a save, so it opens no section. */
  readonly live?: boolean
}

export const isUnder = (path: string, parent: string): boolean =>
  parent === '' || path === parent || path.startsWith(`${parent}.`)

/** The hub starts a line with `pipeline "p", targets.0:` or with `bindings.2.name:`. */
const PLACE = /^(?:([\w-]+) "(.*?)"(?:, (.+?))?|([\w$-]+(?:\.[^:]*)?)?): (.*)$/s
const NO_SECRET = /^"(.+)" is the mask, and has no stored value/

/** The hub names the list item that lacks a secret, as in `headers.X-Key.valueTemplate`, where a cursor counts it. */
function withIndexes(path: string, root: unknown): string {
  let value = root
  const steps = path.split('.').map((step) => {
    const index = Array.isArray(value) ? value.findIndex((item) => item?.name === step) : -1
    const own = index < 0 ? step : index
    value = (value as Record<string, unknown> | undefined)?.[own]
    return own
  })
  return steps.join('.')
}

/** Splits a refusal into its errors. One that is about anything but a `kind` keeps that thing's name, and has no path. */
export function fieldErrorsIn(detail: string, kind: string, draft?: unknown): FieldError[] {
  return detail.split('\n').map((line) => {
    const [, secret] = NO_SECRET.exec(line) ?? []
    if (secret)
      return {
        path: withIndexes(secret, draft),
        message: 'Enter this secret again. It is not kept under a new name or address.',
      }
    const [, about = kind, name, storedPath, bodyPath, message = line] = PLACE.exec(line) ?? []
    if (about !== kind) return { path: '', message: `The ${about.replace('-', ' ')} "${name}": ${message}` }
    const bare = message.replace(/^((binding|endpoint|collection) ".*?": )+/, '')
    return {
      path: storedPath ?? bodyPath ?? '',
      message: bare.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()),
    }
  })
}

/** Moves errors from under `from` to under `to`, for a preview that was sent only a part of the draft. */
export function liveErrors(error: Error | undefined, kind: string, from: string, to: string): FieldError[] {
  return (error ? fieldErrorsIn(error.message, kind) : []).map(({ path, message }) => {
    const rest = isUnder(path, from) ? [to, path.slice(from.length + 1)] : []
    return { path: rest.filter(Boolean).join('.'), message, live: true }
  })
}

export const FieldErrors = createContext<readonly FieldError[]>([])

/** Returns the messages for a path, and unless `exactly` is set, for all that is under it. */
export function useErrorsAt(path: string | undefined, exactly = false): string[] {
  const own = useContext(FieldErrors).filter(
    (error) => path && (exactly ? error.path === path : isUnder(error.path, path)),
  )
  return [...new Set(own.map(({ message }) => message))]
}
