import type { CsvSettings } from '../../definitions/csv.js'
import { InvalidValue } from '../values.js'

const WITH_POINT = /^[+-]?[1-9]\d{0,2}(?:[,\s'’]\d{2,3})*[,\s'’]\d{3}(?:\.\d+)?$/
const WITH_COMMA = /^[+-]?(?:[1-9]\d{0,2}(?:[.\s'’]\d{3})+|\d+)(?:,\d+)?(?:e[+-]?\d+)?$/i
const MAY_BE_THOUSANDS = /^[+-]?[1-9]\d{0,2}\.\d{3}$/
/** How a spreadsheet shows, and then saves, a number with more than 11 digits. */
const SHORTENED = /^[+-]?\d(?:[.,]\d{1,5})?E\+(?:1[1-9]|[2-9]\d)$/

/** Whether a number can only have been written with a decimal point. */
export const showsPoint = (text: string): boolean => /^[+-]?[\d,]*\.\d+$/.test(text) && !MAY_BE_THOUSANDS.test(text)

/** A number as a cell shows it, in the form that bindings take. `doubtsPoint` is for a file that may group thousands with points. */
export function plainNumber(
  text: string,
  { decimal }: CsvSettings,
  isExact: boolean,
  doubtsPoint: boolean,
): string | InvalidValue {
  if (text.length > 64 || /^\d+$/.test(text)) return text
  if (isExact && SHORTENED.test(text))
    return new InvalidValue(
      `${text} is a long number that a spreadsheet has rounded. Format the column as text, and save it again.`,
    )
  if (decimal === ',') {
    if (WITH_COMMA.test(text)) return text.replace(/[.\s'’]/g, '').replace(',', '.')
    return text.includes('.') ? new InvalidValue(`${text} has a decimal point, and "csv.decimal" is ",".`) : text
  }
  if (WITH_POINT.test(text) && (decimal === '.' || !text.includes(',') || text.includes('.')))
    return text.replace(/[,\s'’]/g, '')
  if (/^[+-]?[\d.\s'’]*,[\d,]+$/.test(text) || (!decimal && doubtsPoint && MAY_BE_THOUSANDS.test(text))) {
    const cause = decimal
      ? 'has a decimal comma, and "csv.decimal" is ".".'
      : 'depends on the decimal mark. Set "csv.decimal" to "," or ".".'
    return new InvalidValue(`${text} ${cause}`)
  }
  return text
}
