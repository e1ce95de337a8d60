import { WHOLE_BODY, wireName } from '../../definitions/common.js'
import { type InboundBinding, type InboundEndpoint, keyOf } from '../../definitions/inbound.js'
import type { InboundRequest } from '../request.js'
import type { InvalidValue } from '../values.js'
import { plainNumber, showsPoint } from './numbers.js'
import { bad, type CsvFile, type CsvRecord, readFile, textOf } from './records.js'
import { compileTime } from './times.js'

/** One record of a file, as the BODY bindings see it. */
export interface CsvRow {
  readonly line: number
  /** Null for an empty cell, and undefined where the file has no such column. */
  value(bound: InboundBinding): string | InvalidValue | null | undefined
  /** From 1. */
  column(binding: string): number | undefined
}

const WORDS = new Map([
  ['yes', 'true'],
  ['no', 'false'],
])

const quoted = (names: readonly string[]): string =>
  `"${names
    .slice(0, 20)
    .map((name) => name.slice(0, 50).toWellFormed())
    .join('", "')}"`
/** So that "Order ID" is the column of `order_id` and of `orderId`. */
const loose = (name: string): string =>
  (/^[ -~]*$/.test(name) ? name : name.normalize('NFKC')).toLowerCase().replace(/[\s_-]+/g, '')
const isNumeric = ({ type }: InboundBinding): boolean => type === 'NUMBER' || type === 'FLOAT'

/** Each binding's place in the header, from 0. */
function placesIn({ line, cells }: CsvRecord, bindings: readonly InboundBinding[]): Map<string, number> {
  const places = new Map<string, number>()
  const names = cells.map(loose)
  for (const bound of bindings) {
    const wire = wireName(bound)
    const wanted = loose(wire)
    const alike = [...names.keys()].filter((place) => names[place] === wanted)
    const exact = alike.filter((place) => cells[place]?.trim() === wire)
    const [place, another] = exact.length > 0 ? exact : alike
    if (place === undefined) continue
    if (another !== undefined)
      throw bad(`Line ${line}: columns ${place + 1} and ${another + 1} are both "${wire}". Rename or remove one.`)
    places.set(bound.name, place)
  }
  return places
}

/** A cell too many or too few would put values under the wrong names. Empty ones at the end are harmless. */
function refuseMisshapen({ header, records, delimiter }: CsvFile): void {
  const named = header.cells.findLastIndex((cell) => cell.trim() !== '') + 1
  for (const { line, cells } of records) {
    const extra = cells.findIndex((cell, place) => place >= named && cell.trim() !== '')
    if (extra >= 0) {
      const decimal = delimiter === ',' ? ' For numbers such as 1,5, also set "csv.decimal" to ",".' : ''
      throw bad(
        `Line ${line}, column ${extra + 1}: the header names only ${named} columns. Put a cell that holds ${JSON.stringify(delimiter)} in quotes.${decimal}`,
      )
    }
    if (cells.length < named)
      throw bad(
        `Line ${line}, column ${cells.length + 1}: the line ends, and the header names ${named} columns. Complete it, or remove it if it is a note or a total.`,
      )
    if (named > 1 && header.cells.every((cell, place) => cell === (cells[place] ?? '')))
      throw bad(`Line ${line} repeats the header. Remove it.`)
  }
}

/** Returns the function that reads a request's file. It throws a Problem for what is wrong with the file as a whole. */
export function compileCsv(endpoint: InboundEndpoint): (request: InboundRequest) => CsvRow[] {
  const settings = endpoint.csv ?? {}
  const inBody = endpoint.bindings.filter(({ location }) => location === 'BODY')
  const named = inBody.filter((bound) => wireName(bound) !== WHOLE_BODY)
  const wanted = new Set(named.map((bound) => loose(wireName(bound))))
  const needed = named.filter(
    ({ name, required, defaultValue = null }) =>
      required &&
      defaultValue === null &&
      (keyOf(endpoint).includes(name) || (endpoint.httpVerb !== 'PATCH' && !endpoint.operationBinding)),
  )
  const fullTime = compileTime(settings)

  return (request) => {
    const { bytes, charset, fields } = request.file
    const file = readFile(
      textOf(bytes, charset, settings),
      settings,
      (cells) => new Set(cells.map(loose).filter((name) => wanted.has(name))).size,
      wanted.size,
    )
    const { header, records } = file
    const places = placesIn(header, named)
    const inForm = new Map(named.map((bound) => [bound.name, fields?.get(wireName(bound))]))
    const twice = named.find(({ name }) => places.has(name) && inForm.get(name) !== undefined)
    if (twice) throw bad(`"${wireName(twice)}" is both a column and a field of the form. Send only one.`)
    const missing = (places.size === 0 && named.length === inBody.length ? named : needed)
      .filter(({ name }) => !places.has(name) && inForm.get(name) === undefined)
      .map(wireName)
    if (missing.length > 0) {
      throw bad(
        `The header on line ${header.line} has no column ${quoted(missing)}. Its columns are ${quoted(header.cells)}. Add the column, name another in the binding's "field", or check "csv.delimiter" and "csv.skipLines".`,
      )
    }
    refuseMisshapen(file)
    if (records.length === 0) throw bad('The file holds no row below its header.')

    // Where the comma is the decimal mark, spreadsheets save with semicolons or tabs, and there 1.234 is over a thousand.
    const numeric = named.filter(isNumeric).flatMap(({ name }) => places.get(name) ?? [])
    const doubtsPoint =
      /[;\t]/.test(file.delimiter) &&
      !records.some(({ cells }) => numeric.some((place) => showsPoint(cells[place] ?? '')))
    const titles = header.cells.map((cell) => cell.trim())

    function valueIn(cells: readonly string[], bound: InboundBinding): ReturnType<CsvRow['value']> {
      if (wireName(bound) === WHOLE_BODY) return wholeRow(titles, cells, header.line)
      const place = places.get(bound.name)
      if (place === undefined) return inForm.get(bound.name)
      const cell = cells[place] ?? ''
      const text = cell.trim()
      if (bound.type === 'STRING' || bound.type === 'TEXT') return cell === '' ? null : cell
      if (text === '') return null
      if (isNumeric(bound))
        return plainNumber(text.replace(/^\u2212/, '-'), settings, bound.type === 'NUMBER', doubtsPoint)
      if (bound.type === 'TIMESTAMP') return fullTime(text)
      return bound.type === 'BOOLEAN' ? (WORDS.get(text.toLowerCase()) ?? text) : text
    }
    const column = (binding: string): number | undefined =>
      places.has(binding) ? Number(places.get(binding)) + 1 : undefined
    return records.map(({ line, cells }) => ({ line, column, value: (bound) => valueIn(cells, bound) }))
  }
}

/** A JSON object of a record's cells, which needs a name for each. */
function wholeRow(titles: readonly string[], cells: readonly string[], line: number): string {
  const row = new Map<string, string>()
  for (const [place, title] of titles.entries()) {
    if (title === '' && !cells[place]) continue
    if (row.has(title)) throw bad(`Line ${line}: two columns are named ${quoted([title])}. Rename or remove one.`)
    row.set(title, cells[place] ?? '')
  }
  return JSON.stringify(Object.fromEntries(row))
}
