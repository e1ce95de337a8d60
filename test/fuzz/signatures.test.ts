import { request } from 'node:http'
import { text as readText } from 'node:stream/consumers'
import fc from 'fast-check'
import { expect } from 'vitest'
import { openInbound } from '../support/inbound.js'
import { now, SECRET, SENDERS, WHOLE } from '../support/senders.js'
import { applyEdits, fuzzer, queueReader, text } from './fuzzer.js'

const PIECES = ['', ...',;= .+-_/0aAfFgé\t', 't=', 'ts=', 'v1=', 'h1=', 'v1,', 'v0=', 'sha256=', 'e9', ' '.repeat(4000)]
const cases = fc.record({
  scheme: fc.constantFrom(...Object.keys(SENDERS)),
  note: text,
  fault: fc.constantFrom('none', 'body', 'time', 'missing', 'header', 'header', 'header', 'header'),
  which: fc.nat(),
  edits: fc.array(fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom(...PIECES)), { minLength: 1, maxLength: 3 }),
  seconds: fc.oneof(fc.integer({ min: 400, max: 1e9 }), fc.integer({ min: -1e9, max: -400 })),
})

/** `fetch` would tidy the headers. */
const post = (url, body, headers) =>
  new Promise((resolve, reject) => {
    request(url, { method: 'POST', headers }, async (response) => {
      resolve({ status: response.statusCode, text: await readText(response) })
    })
      .on('error', reject)
      .end(Buffer.from(body))
  })

/** The runs of a header that prove something: its digests, and its time. */
const proofsIn = (value) => value.match(/[\w+/]{26,}|(?<=^|\bts?=)\d{10}\b/g) ?? []

fuzzer(
  'a request is taken with its signature whole, and gets 401 once a digest, the time or the body differs',
  async () => {
    const listeners = {}
    for (const [scheme, { verify }] of Object.entries(SENDERS)) {
      const inbound = await openInbound([WHOLE], { collection: { verify: { scheme, secret: SECRET, ...verify } } })
      listeners[scheme] = { url: `${inbound.url}/shop/events`, read: queueReader(inbound, ['shop.events']) }
    }
    let count = 0

    async function check({ scheme, note, fault, which, edits, seconds }) {
      const [sender, { url, read }] = [SENDERS[scheme], listeners[scheme]]
      const bodyOf = (n) => (scheme === 'twilio' ? `n=${n}&From=x` : JSON.stringify({ n, note }))
      const body = bodyOf(++count)
      const isLate = fault === 'time' && !sender.untimed
      const headers = await sender.headers(body, String(now() - (isLate ? seconds : 0)))
      const signing = Object.keys(headers).filter((name) => proofsIn(headers[name]).length > 0)
      const name = signing[which % signing.length]
      // Some schemes offer a second, wrong signature, which is too short to count as a proof.
      const proofs = proofsIn(headers[name])
      if (fault === 'missing') delete headers[name]
      if (fault === 'header') headers[name] = applyEdits(headers[name], edits)

      const response = await post(url, fault === 'body' ? bodyOf(-count) : body, headers)
      const rows = await read()
      expect(response.text).not.toContain(SECRET.slice(6))
      const isWhole = proofs.every((proof) => headers[name]?.toLowerCase().includes(proof.toLowerCase()))
      // An edit beside the proofs, as of a separator, may or may not leave a header that can be read.
      const isGood = fault === 'header' ? isWhole && response.status < 300 : isWhole && !isLate && fault !== 'body'
      expect([response.status < 300 ? 'taken' : response.status, rows.length], response.text).toEqual(
        isGood ? ['taken', 1] : [401, 0],
      )
    }
    return [[400, cases, check]]
  },
)
