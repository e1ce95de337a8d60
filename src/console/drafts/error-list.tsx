import type { JSX } from 'preact'
import { type Hints, labelOf, useHints, worded } from '../forms/hints.js'
import { isValues } from '../types.js'
import { type FieldError, isUnder } from './field-errors.js'

/** Puts the focus on the control that is nearest to a path. Returns whether there is one. */
export function showField(path: string | undefined): boolean {
  const pathOf = (element: HTMLElement): string => element.dataset.path ?? ''
  const [nearest] = [...document.querySelectorAll<HTMLElement>('[data-path]')]
    .filter((element) => path && isUnder(path, pathOf(element)))
    .sort((a, b) => pathOf(b).length - pathOf(a).length)
  const control = nearest?.querySelector<HTMLElement>('input, select, textarea, button')
  control?.focus({ preventScroll: true })
  control?.scrollIntoView({ block: 'center' })
  return Boolean(control)
}

/** Names a path as the form does: `db › main.orders › Filter` for `targets.0.entities.2.filter`. */
function trailOf(path: string, root: unknown, hints: Hints): string {
  const steps = path.split('.')
  let value = JSON.parse(JSON.stringify(root))
  const names = steps.flatMap((step, index) => {
    const isItem = Array.isArray(value)
    value = value?.[step]
    const own = isValues(value)
      ? [value.name, value.source].find((name) => name && typeof name === 'string')
      : undefined
    if (isItem) return String(own ?? (/^\d+$/.test(step) ? `No. ${Number(step) + 1}` : step))
    if (step === 'config' || (['targets', 'entities'].includes(step) && index < steps.length - 1)) return []
    return steps[index - 1] === 'columns' ? step : labelOf(hints, steps.slice(0, index + 1).join('.'))
  })
  return names.join(' › ')
}

/** Lists errors under the names of their fields. Each name leads to its field. */
export function ErrorList({ errors, value }: { errors: readonly FieldError[]; value: unknown }): JSX.Element | null {
  const hints = useHints()
  const distinct = new Map(errors.map((error) => [error.path + error.message, error]))
  if (distinct.size === 0) return null
  return (
    <div class="notice bad" role={errors[0]?.live ? 'status' : 'alert'}>
      {[...distinct].map(([key, { path, message }]) => (
        <p key={key}>
          {path && (
            <button type="button" class="link" onClick={() => showField(path)}>
              {trailOf(path, value, hints)}:
            </button>
          )}{' '}
          {worded(hints, path, message)}
        </p>
      ))}
    </div>
  )
}
