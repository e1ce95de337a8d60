import type { Operation } from '../../sdk/index.js'

const [BEGIN, COMMIT, RELATION, TRUNCATE, NEW, KEY, NULL, UNCHANGED, FULL] = Buffer.from('BCRTNKnuf')
const [OLD, TEXT] = Buffer.from('Ot')
/** The size of a Begin and a Commit, and that of a Truncate before its tables. */
const [BEGIN_BYTES, COMMIT_BYTES, TRUNCATE_BYTES] = [21, 26, 6]
const OPERATIONS: Readonly<Record<number, Operation>> = { 73: 'Insert', 85: 'Update', 68: 'Delete' }
/** A message of this size is not copied whole, as its copy may be of no use. */
const LARGE_BYTES = 64 << 10
const NOT_ASCII = /[\x80-\xff]/
const EPOCH = Date.UTC(2000, 0, 1)

/** Milliseconds since 1970, from the server's microseconds since 2000. */
export const timeAt = (bytes: Buffer, at: number): number =>
  EPOCH + Math.floor((bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4)) / 1000)

/** The messages of the `pgoutput` plugin, protocol version 1, with every value left as text. An LSN is 16 hex digits. */
export type Message =
  | { readonly tag: 'begin'; readonly commitLsn: string; readonly xid: number; readonly committedAt: number }
  | { readonly tag: 'commit'; readonly bytes: Buffer; readonly endLsnAt: number }
  | {
      readonly tag: 'relation'
      readonly oid: number
      readonly schema: string
      readonly name: string
      /** Its replica identity is FULL. */
      readonly full: boolean
      readonly columns: readonly RelationColumn[]
    }
  | {
      readonly tag: 'row'
      readonly op: Operation
      readonly oid: number
      readonly old?: Tuple | undefined
      readonly keyOnly: boolean
      readonly now?: Tuple | undefined
    }
  | { readonly tag: 'truncate'; readonly oids: readonly number[] }

export type MessageOf<Tag extends Message['tag']> = Extract<Message, { tag: Tag }>

export interface RelationColumn {
  readonly name: string
  readonly typeOid: number
  /** Part of the replica identity. */
  readonly identifies: boolean
}

/** `undefined` is a large value that the update left unchanged, and that was not sent. */
export type Tuple = readonly (string | null | undefined)[]

export const lsnAt = (bytes: Buffer, at: number): string => bytes.toString('hex', at, at + 8)

/** A message that doesn't end where its frame does would give cut values, or those of the next message. */
function need(isWhole: boolean): void {
  if (!isWhole) throw new Error('The server sent a replication message that is damaged. The lane will read it again.')
}

/** Pure. Undefined for a message that says nothing about rows. Only a commit points into `bytes`, since few are ever read. */
export function parseMessage(bytes: Buffer, start: number, end: number): Message | undefined {
  const kind = bytes[start] as number
  const at = start + 1
  if (kind === BEGIN || kind === COMMIT) need(end - start === (kind === BEGIN ? BEGIN_BYTES : COMMIT_BYTES))
  if (kind === BEGIN)
    return {
      tag: 'begin',
      commitLsn: lsnAt(bytes, at),
      xid: bytes.readUInt32BE(at + 16),
      committedAt: timeAt(bytes, at + 8),
    }
  if (kind === COMMIT) return { tag: 'commit', bytes, endLsnAt: at + 9 }
  if (kind === RELATION) return parseRelation(bytes.subarray(at, end))
  if (kind === TRUNCATE) {
    need(end - start > TRUNCATE_BYTES && end - start === TRUNCATE_BYTES + 4 * bytes.readUInt32BE(at))
    return {
      tag: 'truncate',
      oids: Array.from({ length: bytes.readUInt32BE(at) }, (_, index) => bytes.readUInt32BE(at + 5 + 4 * index)),
    }
  }
  const op = OPERATIONS[kind]
  return op && parseRow(op, bytes, at, end)
}

function parseRow(op: Operation, bytes: Buffer, start: number, end: number): Message {
  const first = start + 4
  // One decoding of the whole message is much cheaper than one for each value, and is right for all that is ASCII.
  const whole = end - first < LARGE_BYTES ? bytes.toString('latin1', first, end) : ''
  const isAscii = whole !== '' && !NOT_ASCII.test(whole)
  const tuples: Tuple[] = []
  let at = first
  let last: number | undefined
  while (at < end) {
    last = bytes[at]
    need(at + 3 <= end && (last === NEW || last === KEY || last === OLD))
    const tuple: (string | null | undefined)[] = new Array(bytes.readUInt16BE(at + 1))
    at += 3
    for (let index = 0; index < tuple.length; index++) {
      const kind = bytes[at++]
      if (kind === NULL || kind === UNCHANGED) {
        tuple[index] = kind === NULL ? null : undefined
        continue
      }
      const from = at + 4
      need(kind === TEXT && from <= end)
      at = from + bytes.readUInt32BE(at)
      tuple[index] = isAscii ? whole.slice(from - first, at - first) : bytes.toString('utf8', from, at)
    }
    tuples.push(tuple)
  }
  const old = bytes[first] === NEW ? undefined : tuples[0]
  need(at === end && tuples.length === (old && op === 'Update' ? 2 : 1) && (last === NEW) === (op !== 'Delete'))
  const now = op === 'Delete' ? undefined : tuples.at(-1)
  return { tag: 'row', op, oid: bytes.readUInt32BE(start), old, keyOnly: bytes[first] === KEY, now }
}

function parseRelation(bytes: Buffer): Message {
  /** Where a name ends, which at least `following` bytes come after. */
  const after = (name: number, following: number): number => {
    const next = bytes.indexOf(0, name) + 1
    need(next > 0 && next + following <= bytes.length)
    return next
  }
  const nameAt = after(4, 0)
  const identityAt = after(nameAt, 3)
  let at = identityAt + 3
  const columns = Array.from({ length: bytes.readUInt16BE(at - 2) }, () => {
    const [flags, name] = [at, at + 1]
    const type = after(name, 8)
    at = type + 8
    return {
      identifies: (bytes.readUInt8(flags) & 1) === 1,
      name: bytes.toString('utf8', name, type - 1),
      typeOid: bytes.readUInt32BE(type),
    }
  })
  need(at === bytes.length)
  return {
    tag: 'relation',
    oid: bytes.readUInt32BE(0),
    schema: bytes.toString('utf8', 4, nameAt - 1),
    name: bytes.toString('utf8', nameAt, identityAt - 1),
    full: bytes[identityAt] === FULL,
    columns,
  }
}
