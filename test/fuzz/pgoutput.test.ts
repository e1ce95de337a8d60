import fc from 'fast-check'
import pg from 'pg'
import { describe, expect } from 'vitest'
import { parseMessage } from '../../plugins/postgres/pgoutput.js'
import { lacksPostgres, usePostgres } from '../support/postgres.js'
import { anyLength, attempt, fuzzer, text } from './fuzzer.js'
import { connectTo } from './server.js'

const { escapeIdentifier: quoted, escapeLiteral } = pg
const literal = (value) => (value === null ? 'NULL' : escapeLiteral(value))
const name = text.map((any) => `c${[...any].slice(0, 12).join('')}`)
const value = fc.option(anyLength)
const workload = fc.record({
  table: name,
  isFull: fc.boolean(),
  columns: fc.uniqueArray(fc.record({ name, first: value, second: value, changes: fc.boolean() }), {
    selector: (column) => column.name,
    maxLength: 6,
  }),
  movesKey: fc.boolean(),
  padding: fc.uint8Array(),
})

/** The stream's buffer holds other messages before and after each one. */
function parseAmid(bytes, padding = []) {
  const all = Buffer.concat([Buffer.from(padding), bytes, Buffer.from(padding)])
  const { value: message, refusal } = attempt(() => parseMessage(all, padding.length, padding.length + bytes.length))
  if (message?.tag !== 'commit') return refusal ? 'refused' : message
  return { tag: 'commit', endLsn: all.toString('hex', message.endLsnAt, message.endLsnAt + 8) }
}

const hexLsn = (lsn) =>
  lsn.replace(/(\w+)\/(\w+)/, (_, high, low) => high.padStart(8, '0') + low.padStart(8, '0')).toLowerCase()

describe.skipIf(lacksPostgres('the pgoutput fuzzer'))('pgoutput', () => {
  const server = usePostgres()

  fuzzer("a real server's messages give what was written, and a damaged one is refused", async () => {
    const client = await connectTo(server, 'CREATE PUBLICATION everything FOR ALL TABLES')
    await client.query(`SELECT pg_create_logical_replication_slot('fuzz', 'pgoutput')`)
    const CHANGES = `SELECT lsn, xid, data FROM pg_logical_slot_get_binary_changes('fuzz', NULL, NULL,
      'proto_version', '1', 'publication_names', 'everything')`
    /** The latest real messages, for the damage. */
    let real = []

    async function checkReal({ table, isFull, columns, movesKey, padding }) {
      const [subject, id] = [quoted(table), movesKey ? '2' : '1']
      const changed = columns.filter(({ changes }) => changes)
      const results = await client.query(`
        CREATE TABLE ${subject} (${['id int PRIMARY KEY', ...columns.map(({ name }) => `${quoted(name)} text`)]});
        ALTER TABLE ${subject} ${[`REPLICA IDENTITY ${isFull ? 'FULL' : 'DEFAULT'}`, ...columns.map(({ name }) => `ALTER ${quoted(name)} SET STORAGE EXTERNAL`)]};
        INSERT INTO ${subject} VALUES (${[1, ...columns.map(({ first }) => literal(first))]});
        UPDATE ${subject} SET ${[`id = ${id}`, ...changed.map(({ name, second }) => `${quoted(name)} = ${literal(second)}`)]};
        DELETE FROM ${subject} RETURNING tableoid; TRUNCATE ${subject}; DROP TABLE ${subject}`)
      const oid = results[4].rows[0].tableoid
      const { rows } = await client.query(CHANGES)
      real = rows.map(({ data }) => data).filter(({ length }) => length < 1000)
      const messages = rows.map(({ data }) => parseAmid(data, padding))

      const first = ['1', ...columns.map((column) => column.first)]
      const last = [id, ...columns.map((column) => (column.changes ? column.second : column.first))]
      const keyOf = (tuple) => tuple.map((field, place) => (place === 0 ? field : null))
      // The server leaves out a value that it stores apart and that the Update kept. It chooses which those are.
      const sent = messages.find(({ op }) => op === 'Update')?.now ?? []
      const isLeftOut = (place) => sent[place] === undefined && !columns[place - 1]?.changes && last[place]?.length > 50
      const now = last.map((field, place) => (isLeftOut(place) ? undefined : field))
      const row = { tag: 'row', oid, keyOnly: false }
      const relation = {
        ...{ tag: 'relation', oid, schema: 'public', name: table, full: isFull },
        columns: [
          { name: 'id', typeOid: 23, identifies: true },
          ...columns.map(({ name }) => ({ name, typeOid: 25, identifies: isFull })),
        ],
      }
      const relations = messages.filter(({ tag }) => tag === 'relation')
      expect(relations).toEqual(Array(relations.length || 1).fill(relation))
      expect(messages.filter(({ tag }) => tag !== 'relation')).toEqual([
        {
          tag: 'begin',
          committedAt: expect.any(Number),
          commitLsn: rows.at(-1).data.toString('hex', 2, 10),
          xid: Number(rows[0].xid),
        },
        { ...row, op: 'Insert', now: first },
        { ...row, op: 'Update', now, ...(isFull ? { old: first } : movesKey && { old: keyOf(first), keyOnly: true }) },
        { ...row, op: 'Delete', old: isFull ? last : keyOf(last), keyOnly: !isFull },
        { tag: 'truncate', oids: [oid] },
        { tag: 'commit', endLsn: hexLsn(rows.at(-1).lsn) },
      ])
    }

    function checkDamaged([which, place, byte, padding]) {
      const bytes = Buffer.from(real[which % real.length])
      const at = 1 + (place % (bytes.length - 1))
      expect(parseAmid(bytes.subarray(0, at), padding)).toBe('refused')
      // There is no checksum, so another byte may give another message. But none may come from beyond the end.
      bytes[at] = byte
      expect(parseAmid(bytes, padding)).toEqual(parseAmid(bytes))
    }
    return [
      [30, workload, checkReal],
      [500, fc.tuple(fc.nat(), fc.nat(), fc.nat(255), fc.uint8Array({ minLength: 1, size: 'medium' })), checkDamaged],
    ]
  })
})
