import { buffer } from 'node:stream/consumers'
import { pipeline } from 'node:stream/promises'
import fc from 'fast-check'
import { from as copyFrom, to as copyTo } from 'pg-copy-streams'
import { describe, expect } from 'vitest'
import { lastFields, mapLines } from '../../plugins/postgres/copy-lines.js'
import { copyBytes, textArray } from '../../plugins/postgres/wire.js'
import { lacksPostgres, usePostgres } from '../support/postgres.js'
import { anyLength, attempt, fuzzer } from './fuzzer.js'
import { connectTo } from './server.js'

const tables = fc.integer({ min: 1, max: 4 }).chain((width) => {
  const row = fc.array(fc.option(anyLength), { minLength: width, maxLength: width })
  return fc.array(row, { minLength: 1, maxLength: 5 })
})

describe.skipIf(lacksPostgres('the COPY fuzzer'))('COPY', () => {
  const server = usePostgres()

  fuzzer('a real server reads our lines and arrays as the values in them, and we read its lines likewise', async () => {
    const client = await connectTo(server, 'CREATE UNLOGGED TABLE t (place serial, a text, b text, c text, d text)')

    async function check(rows) {
      const names = ['a', 'b', 'c', 'd'].slice(0, rows[0].length)
      const select = `SELECT ${names} FROM t ORDER BY place`
      await client.query('DELETE FROM t')
      await pipeline([copyBytes(rows)], client.query(copyFrom(`COPY t (${names}) FROM STDIN`)))
      expect((await client.query({ text: select, rowMode: 'array' })).rows).toEqual(rows)

      const data = await buffer(client.query(copyTo(`COPY (${select}) TO STDOUT`)))
      expect(attempt(() => mapLines({ data, count: rows.length }, (fields) => [...fields]))).toEqual({ value: rows })
      expect(attempt(() => lastFields(data, [...names.keys()]))).toEqual({ value: rows.at(-1) })

      const unnested = await client.query('SELECT unnest($1::text[]) AS item', [textArray(rows, 0)])
      expect(unnested.rows.map(({ item }) => item)).toEqual(rows.map(([first]) => first))
    }
    return [[100, tables, check]]
  })
})
