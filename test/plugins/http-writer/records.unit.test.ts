import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { crc32 } from 'node:zlib'
import avro from 'avsc'
import snappy from 'snappyjs'
import { expect, test } from 'vitest'
import { readRecords } from '../../../plugins/http-writer/records.js'

async function recordsOf(bytes) {
  const all = []
  for await (const record of readRecords(Readable.from([bytes]))) all.push(record)
  return all
}

function snappyFile(checksumOf) {
  const fields = [
    { name: 'body', type: 'string' },
    { name: 'blob', type: 'bytes' },
    { name: 'nanos', type: ['null', 'long'] },
  ]
  function compress(bytes, done) {
    const checksum = Buffer.alloc(4)
    checksum.writeUInt32BE(checksumOf(bytes))
    done(null, Buffer.concat([snappy.compress(bytes), checksum]))
  }
  const encoder = new avro.streams.BlockEncoder(
    { type: 'record', name: 'R', fields },
    { codec: 'snappy', codecs: { snappy: compress } },
  )
  return buffer(encoder.end({ body: 'a'.repeat(100), blob: Buffer.of(1), nanos: 5 }))
}

test('a record’s extra fields are ignored, unless it has no others', async () => {
  expect(await recordsOf(Buffer.from('{"body":"a","source":1}\n{"bdy":"a"}'))).toMatchObject([
    { operation: { body: 'a' } },
    { error: expect.stringContaining('"body"') },
  ])
})

test('snappy Avro is read, and a damaged block is not', async () => {
  expect(await recordsOf(await snappyFile(crc32))).toMatchObject([{ operation: { body: 'a'.repeat(100) } }])
  await expect(recordsOf(await snappyFile(() => 1))).rejects.toThrow(/snappy/)
})

test('a field in another spelling fails its record, which would be sent without it', async () => {
  expect(await recordsOf(Buffer.from('{"body":"a","query_params":{"to":"b"}}'))).toMatchObject([
    { error: expect.stringContaining('Rename it to "queryParams"') },
  ])
})
