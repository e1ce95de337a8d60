import { isUtf8 } from 'node:buffer'
import { pipeline, Readable } from 'node:stream'
import { errorMessage, suggest } from '../../sdk/kit/index.js'
import { isJsonObject, type Json, JsonNumber, parseJson, plainText } from '../http/json.js'
import { blockDecoder } from './avro.js'
import type { HttpOperation, Parameter } from './parts.js'

/** `place` names it for people: a line of JSON Lines, or a record of an Avro file. */
export type InputRecord = { readonly place: string } & (
  | { readonly operation: HttpOperation }
  | { readonly error: string }
)

const FIELDS = ['keys', 'queryParams', 'headers', 'body']
const AVRO_MAGIC = 'Obj\u0001'
const SYNC_BYTES = 16
const MAX_LINE_BYTES = 64 << 20
const decoder = new TextDecoder()

/** Numbers and booleans count as their text, a null entry as absent, and a body that is not text as its JSON. */
export function toOperation(record: Json): HttpOperation {
  if (!isJsonObject(record)) throw new Error('It is not a JSON object.')
  // Other fields are ignored, as in Gobblin. But a record with only those would send an empty request.
  const names = Object.keys(record)
  if (names[0] !== undefined && !names.some((name) => FIELDS.includes(name)))
    throw new Error(`It has only unknown fields, such as "${names[0]}".${suggest(names[0], FIELDS)}`)
  for (const name of names.filter((name) => !FIELDS.includes(name))) {
    const meant = FIELDS.find((field) => field.toLowerCase() === name.toLowerCase().replace(/[_-]/g, ''))
    if (meant && !names.includes(meant)) throw new Error(`"${name}" would not be sent. Rename it to "${meant}".`)
  }
  const mapOf = (name: string): Record<string, Parameter> | undefined => {
    const value = record[name] ?? undefined
    if (value !== undefined && !isJsonObject(value)) throw new Error(`"${name}" must be a JSON object.`)
    return value && (parameterOf(value) as Record<string, Parameter>)
  }
  const headers = mapOf('headers')
  if (Object.values({ ...headers }).some((value) => typeof value !== 'string'))
    throw new Error('Each header must be text.')
  return {
    keys: mapOf('keys'),
    queryParams: mapOf('queryParams'),
    headers: headers as HttpOperation['headers'],
    body: plainText(record.body ?? ''),
  }
}

function parameterOf(value: Json): Parameter {
  if (value instanceof JsonNumber) return value.text
  if (Array.isArray(value)) return value.filter((item) => item !== null).map(parameterOf)
  if (!isJsonObject(value)) return String(value)
  const present = Object.entries(value).filter(([, item]) => item !== null)
  return Object.fromEntries(present.map(([name, item]) => [name, parameterOf(item)]))
}

/** JSON Lines, or an Avro container of HttpOperation records, in flat memory. A bad record doesn't end it. */
export async function* readRecords(input: AsyncIterable<Buffer>): AsyncGenerator<InputRecord> {
  for await (const records of readRecordLists(input)) yield* records
}

/** As `readRecords`, with all the records of a chunk of the input at once. That costs far less than one between two requests. */
export async function* readRecordLists(input: AsyncIterable<Buffer>): AsyncGenerator<InputRecord[]> {
  const chunks = input[Symbol.asyncIterator]()
  let start: Buffer = Buffer.alloc(0)
  for (let next = await chunks.next(); !next.done; next = await chunks.next()) {
    start = Buffer.concat([start, next.value])
    if (start.length >= AVRO_MAGIC.length) break
  }
  async function* whole(): AsyncGenerator<Buffer> {
    yield start
    yield* { [Symbol.asyncIterator]: () => chunks }
  }
  yield* start.toString('latin1', 0, AVRO_MAGIC.length) === AVRO_MAGIC ? readAvro(whole()) : readLines(whole())
}

function attempt(place: string, read: () => Json): InputRecord {
  try {
    return { place, operation: toOperation(read()) }
  } catch (error) {
    return { place, error: errorMessage(error) }
  }
}

function recordIn(line: Buffer, number: number): InputRecord | undefined {
  if (line[0] !== 0x7b && /^(\xef\xbb\xbf)?\s*$/.test(line.toString('latin1'))) return undefined
  if (!isUtf8(line)) return { place: `line ${number}`, error: 'It is not UTF-8 text. Save the file as UTF-8.' }
  return attempt(`line ${number}`, () => parseJson(decoder.decode(line)))
}

async function* readLines(chunks: AsyncIterable<Buffer>): AsyncGenerator<InputRecord[]> {
  let number = 0
  let parts: Buffer[] = []
  let length = 0
  const records: InputRecord[] = []
  function finish(last: Buffer): void {
    const record = recordIn(length === 0 ? last : Buffer.concat([...parts, last]), ++number)
    if (record) records.push(record)
    parts = []
    length = 0
  }
  for await (const chunk of chunks) {
    let start = 0
    for (let end = chunk.indexOf(0x0a); end >= 0; end = chunk.indexOf(0x0a, start)) {
      finish(chunk.subarray(start, end))
      start = end + 1
    }
    yield records.splice(0)
    parts.push(chunk.subarray(start))
    length += chunk.length - start
    if (length > MAX_LINE_BYTES) throw new Error(`line ${number + 1} is longer than 64 MiB.`)
  }
  finish(Buffer.alloc(0))
  yield records
}

function refuseInexact(this: Record<string, unknown>, name: string, value: unknown): unknown {
  if (Buffer.isBuffer(this[name])) throw new Error(`"${name}" is Avro bytes, and must be a string.`)
  if (typeof value === 'bigint') throw new Error(`"${name}" is an Avro long beyond 2^53, and must be a string.`)
  return value
}

/** An extra field keeps only its name, so that no type of its can fail the record. */
function avroJson(record: object): Json {
  const fields = Object.entries(record).map(([name, value]) => [name, FIELDS.includes(name) ? value : null])
  return parseJson(JSON.stringify(Object.fromEntries(fields), refuseInexact))
}

async function* readAvro(chunks: AsyncIterable<Buffer>): AsyncGenerator<InputRecord[]> {
  let tail: Buffer = Buffer.alloc(0)
  let sync: Buffer | undefined
  async function* watched(): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      tail = Buffer.concat([tail, chunk.subarray(-SYNC_BYTES)]).subarray(-SYNC_BYTES)
      yield chunk
    }
  }
  const blocks = (await blockDecoder()).on('metadata', (_type, _codec, header) => {
    sync = header.sync
  })
  let number = 0
  for await (const record of pipeline(Readable.from(watched()), blocks, () => {})) {
    yield [attempt(`record ${++number}`, () => avroJson(record))]
  }
  // The decoder ends without a word when a file stops inside a block.
  if (!sync?.equals(tail)) throw new Error(`The Avro file is cut short after record ${number}.`)
}
