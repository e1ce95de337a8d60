/** Turns a file into its header and records, however a spreadsheet saved it. */
import { isUtf8 } from 'node:buffer'
import { CsvError, parse } from 'csv-parse/sync'
import type { CsvSettings } from '../../definitions/csv.js'
import { Problem } from '../problem.js'
import { MAX_BULK_ITEMS } from '../request.js'

export interface CsvRecord {
  /** Where it starts in the file, from 1. */
  readonly line: number
  readonly cells: readonly string[]
}

export interface CsvFile {
  readonly delimiter: string
  readonly header: CsvRecord
  readonly records: readonly CsvRecord[]
}

const DELIMITERS = [',', ';', '\t', '|']
const MAX_LINES = 200_000
/** The parser is slow on a record that is not as wide as the first. */
const MAX_RAGGED_EMPTY = 1000
const MAX_COLUMNS = 2000
/** How far a header is looked for, to say that something stands above it. */
const TITLE_RECORDS = 20
const TITLE_CHARACTERS = 256 << 10
const UTF_16 = new Map([
  ['fffe', 'utf-16le'],
  ['feff', 'utf-16be'],
])

export const bad = (detail: string): Problem => new Problem('BAD_BODY', detail)

const TOO_RAGGED = new Problem(
  'BODY_TOO_LARGE',
  `A file may hold ${MAX_RAGGED_EMPTY} empty rows that are not as wide as its first.`,
)

/** A value must not depend on the system that saved its file, so line ends in quoted cells become LF too. */
const withLineFeeds = (text: string): string => text.replace(/\r\n?/g, '\n')

export function textOf(bytes: Buffer, charset: string | undefined, { encoding = 'utf-8' }: CsvSettings): string {
  const start = bytes.toString('hex', 0, 4)
  if (start === '504b0304' || start === 'd0cf11e0')
    throw bad('This is a workbook or an archive. Save the sheet as CSV.')
  const label = UTF_16.get(start.slice(0, 4)) ?? charset ?? (isUtf8(bytes) ? 'utf-8' : encoding)
  if (label === 'utf-8' && isUtf8(bytes)) return withLineFeeds(bytes.toString().replace(/^\ufeff/, ''))
  try {
    // Unless it streams, Node 20 reads windows-1252 as Latin-1, which has no euro sign.
    const decoder = new TextDecoder(label, { fatal: true })
    return withLineFeeds(decoder.decode(bytes, { stream: true }) + decoder.decode())
  } catch {
    throw bad(`The file is not valid ${label}. Save it as UTF-8, or set "csv.encoding", such as to windows-1252.`)
  }
}

/** Leaves out the records whose cells are all empty. `above` is how many lines of the file stand before the text. */
function split(text: string, delimiter: string, above: number, most: number, trims = false): CsvRecord[] {
  const records: CsvRecord[] = []
  let [ended, emptyLines, width, ragged] = [0, 0, 0, 0]
  const nextLine = (empty: number): number => above + ended + 1 + empty - emptyLines
  const enough = new Error('Enough records are read.')
  try {
    parse(text, {
      delimiter,
      record_delimiter: '\n',
      relax_column_count: true,
      skip_empty_lines: true,
      ltrim: trims,
      on_record(cells: string[], { lines, empty_lines }) {
        const line = nextLine(empty_lines)
        ;[ended, emptyLines] = [lines, empty_lines]
        width ||= cells.length
        if (cells.some((cell) => cell.trim() !== '')) records.push({ line, cells })
        else if (cells.length !== width && ++ragged > MAX_RAGGED_EMPTY) throw TOO_RAGGED
        if (records.length >= most) throw enough
        return null
      },
    })
  } catch (error) {
    if (error === enough || (error instanceof CsvError && most === TITLE_RECORDS && records.length > 0)) return records
    if (!(error instanceof CsvError)) throw error
    const cause = error.code === 'CSV_QUOTE_NOT_CLOSED' ? 'a quote is never closed' : 'the cell holds a stray quote'
    throw bad(
      `Line ${nextLine(Number(error.empty_lines))}, column ${Number(error.index) + 1}: ${cause}. Put the cell in quotes, and double each quote in it.`,
    )
  }
  return records
}

function limitLines(text: string): void {
  for (let [place, count] = [text.indexOf('\n'), 0]; place >= 0; place = text.indexOf('\n', place + 1))
    if (++count > MAX_LINES)
      throw new Problem('BODY_TOO_LARGE', `A file may hold ${MAX_LINES} lines, empty ones included.`)
}

/** Counts the bindings that a record would give a column to, as the header. */
type Fit = (cells: readonly string[]) => number

interface Candidate extends CsvRecord {
  readonly delimiter: string
  /** Among the file's records. */
  readonly place: number
  readonly fit: number
}

const bestOf = (candidates: Candidate[]): Candidate | undefined =>
  candidates.sort((a, b) => b.fit - a.fit || a.place - b.place || b.cells.length - a.cells.length)[0]

function bestHeader(text: string, choices: string[], above: number, fit: Fit, perfect: number): Candidate | undefined {
  const among = (start: string, delimiters: string[]): Candidate[] =>
    delimiters.flatMap((delimiter) => {
      try {
        const records = split(start, delimiter, above, TITLE_RECORDS)
        return records.map((record, place) => ({ ...record, delimiter, place, fit: fit(record.cells) }))
      } catch (error) {
        if (error === TOO_RAGGED) throw error
        // Quotes that don't fit a delimiter rule it out.
        return []
      }
    })
  // Nothing can beat a first line that names every binding, and the search costs more than reading a small file.
  const start = text.slice(0, TITLE_CHARACTERS)
  const line = start.slice(0, start.indexOf('\n') + 1)
  const first = bestOf(
    among(
      line,
      choices.filter((delimiter) => line.includes(delimiter)),
    ),
  )
  return perfect > 1 && first?.fit === perfect ? first : bestOf(among(start, choices))
}

/** `perfect` is the most that `fit` can give. */
export function readFile(whole: string, settings: CsvSettings, fit: Fit, perfect: number): CsvFile {
  limitLines(whole)
  // Excel reads and writes this line.
  const [hint = '', hinted] = /^"?sep=(.)"?\n/i.exec(whole) ?? []
  const above = (hint ? 1 : 0) + (settings.skipLines ?? 0)
  const text = above > 0 ? whole.split('\n').slice(above).join('\n') : whole
  if (/^\s*(\[\s*)?\{\s*"/.test(text))
    throw new Problem('UNSUPPORTED_MEDIA_TYPE', 'This endpoint takes CSV, and the body is JSON.')

  if (text !== '' && !text.includes('\n'))
    throw bad(
      'The file is one line, so it has no row below a header. With curl, use --data-binary, since -d drops line ends.',
    )

  const given = settings.delimiter ?? hinted
  // With one column nothing shows the delimiter, and it can't be the decimal mark.
  const choices = given ? [given] : settings.decimal === ',' ? [';', ',', '\t', '|'] : DELIMITERS
  const best = bestHeader(text, choices, above, fit, perfect)
  if (best && best.place > 0) {
    const skip = best.line - 1 - (hint ? 1 : 0)
    throw bad(
      `The header seems to be on line ${best.line}, below a title. Remove the lines above it, or set "csv.skipLines" to ${skip}.`,
    )
  }
  const delimiter = best?.delimiter ?? choices[0] ?? ','
  // As people type it: "id, name, total".
  const isSpaced =
    best !== undefined && best.cells.length > 1 && best.cells.slice(1).every((cell) => cell.startsWith(' '))
  const [header, ...records] = split(text, delimiter, above, MAX_BULK_ITEMS + 2, isSpaced)
  if (!header) throw bad('The file is empty.')
  if (header.cells.length > MAX_COLUMNS) throw new Problem('BODY_TOO_LARGE', `A file may hold ${MAX_COLUMNS} columns.`)
  if (records.length > MAX_BULK_ITEMS) throw new Problem('BODY_TOO_LARGE', `A file may hold ${MAX_BULK_ITEMS} rows.`)
  return { delimiter, header, records }
}
