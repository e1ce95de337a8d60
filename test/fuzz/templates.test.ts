import fc from 'fast-check'
import { expect } from 'vitest'
import courier from '../../plugins/courier/index.js'
import { plainBuilder } from '../../plugins/http-writer/builders.js'
import { MemoryHost } from '../../sdk/testing/index.js'
import { startApi } from '../support/api.js'
import { planOf, tableOf } from '../support/plans.js'
import { attempt, edited, fuzzer, text } from './fuzzer.js'

const word = fc.stringMatching(/^[a-z(:~é][\w :@!,;é€-]{0,4}[a-z)]$/u)
/** A template as its parts, in which a name in an array is a placeholder. */
const parts = (fixed, ...names) =>
  fc.array(fc.oneof(fixed, fc.constantFrom(...names.map((name) => [name]))), { minLength: 1, maxLength: 3 })
const written = (template, mark = '') => template.map((part) => (part.map ? `${mark}{${part}}` : part)).join('')
const filled = (template, row) => template.map((part) => (part.map ? (row[part] ?? '') : part)).join('')

const urls = fc.record({
  segments: fc.array(parts(word, 'id'), { maxLength: 3 }).map((more) => [...more, [['id']]]),
  query: fc.array(parts(word, 'id', 'q'), { maxLength: 3 }),
  row: fc.record({ id: text, q: text, h: text, b: text }),
})
const pathOf = ({ segments, query }, mark = '') =>
  `/${segments.map((segment) => written(segment, mark)).join('/')}?${['k=v', ...query.map((value, place) => `p${place}=${written(value, mark)}`)].join('&')}`
const isUnsafe = ({ id }) => ['', '.', '..'].includes(id)

/** The reference is the URL class: it must find each value in its own place, and change nothing. */
function expectUrl(sent, { segments, query, row }) {
  const url = new URL(sent, 'http://api')
  expect(url.pathname.split('/').slice(1).map(decodeURIComponent)).toEqual(segments.map((each) => filled(each, row)))
  expect([...url.searchParams].filter(([name]) => name !== 'q')).toEqual([
    ['k', 'v'],
    ...query.map((value, place) => [`p${place}`, filled(value, row)]),
  ])
  expect(url.hash).toBe('')
}

function checkWriter(url) {
  const builder = plainBuilder({ urlTemplate: `http://api${pathOf(url, '$')}`, verb: 'put' })
  const { value, refusal } = attempt(() => builder.build([{ keys: url.row }]).request.url)
  expect(refusal !== undefined).toBe(isUnsafe(url.row))
  if (value) expectUrl(value, url)
}

const TABLE = tableOf({ a: 'text', b: 'text' })
const columnCases = fc.record({
  template: parts(
    text.map((any) => any.replace(/[{}]/g, '')),
    'a',
    'b',
  ),
  row: fc.record({ a: fc.option(text), b: fc.option(text) }),
})

function checkColumn({ template, row }) {
  const { mapping, errors } = planOf({ columns: { out: { template: `${written(template)}{a}` } } }, TABLE)
  expect(errors).toEqual([])
  const [write] = mapping.mapper.writes(
    { table: 's.t', position: '1', op: 'Insert', after: { id: '1', ...row } },
    'id',
    true,
  )
  expect(write.after.out).toBe(filled([...template, ['a']], row))
}

const requests = fc.record({
  url: urls,
  header: parts(fc.stringMatching(/^[\w=;é]{1,4}$/u), 'h'),
  field: fc
    .array(fc.constantFrom('x', 'y-z', 'constructor', '0', '2'), { maxLength: 3 })
    .map((steps) => ['top', ...steps]),
  isForm: fc.boolean(),
})

fuzzer('a value lands in its place in a URL, header, body or column and nowhere else, or is refused', async () => {
  const api = await startApi()
  const bindings = (field) => [
    { name: 'id', location: 'PATH' },
    { name: 'q', location: 'QUERY' },
    { name: 'h', location: 'HEADER' },
    { name: 'b', field },
  ]

  /** Returns the request that arrived, or else the refusal of the definition or the row. */
  async function send(endpoint, after) {
    const host = new MemoryHost()
    const settings = {
      courier: { collections: [{ name: 'c', baseUrl: api.url, endpoints: [{ name: 'e', ...endpoint }] }] },
    }
    const { refusal } = attempt(() => host.configure(courier, 'target', structuredClone(settings)))
    if (refusal) return { refusal }
    const target = await host.openTarget(courier, settings)
    try {
      await target.prepare({ schema: 'c', name: 'e' }, [])
      const write = { id: 's:1', source: 's.t', table: 'c.e', key: ['id'], op: 'Insert', after }
      await target.write([write], { lane: 'main', signal: new AbortController().signal })
      return api.calls.pop()
    } catch (error) {
      expect([error.kind, api.calls], error.stack).toEqual(['rejected', []])
      return { refusal: error }
    } finally {
      await target.close()
    }
  }

  async function checkRequest({ url, header, field, isForm }) {
    const { row } = url
    const endpoint = {
      pathTemplate: pathOf(url),
      headers: [{ name: 'x-made', valueTemplate: `<${written(header)}>` }],
      bodyType: isForm ? 'FORM_URLENCODED' : 'JSON',
      bindings: bindings(field.join('.')),
    }
    const call = await send(endpoint, row)
    expect(call.refusal !== undefined, call.refusal?.message).toBe(isUnsafe(row) || /\p{Cc}/u.test(row.h))
    if (call.refusal) return
    expectUrl(call.url, url)
    expect(Buffer.from(call.headers['x-made'], 'latin1').toString()).toBe(`<${filled(header, row)}>`)
    if (isForm) expect([...new URLSearchParams(call.body)]).toEqual([[field.join('.'), row.b]])
    else expect(field.reduce((inner, step) => inner[step], call.json())).toBe(row.b)
  }

  /** A mistyped template is refused, or else gives a request that HTTP can carry. */
  async function checkMistyped(pathTemplate) {
    const call = await send({ pathTemplate, bindings: bindings('b') }, { id: 'ID', q: 'Q', h: 'H', b: 'B' })
    if (!call.refusal) expect(call.url).toMatch(/^\/[!-~]*$/)
    const build = () => plainBuilder({ urlTemplate: `http://api${pathTemplate.replaceAll('{', '${')}`, verb: 'put' })
    attempt(() => build().build([{ keys: { id: 'ID', q: 'Q' } }]))
    attempt(() => planOf({ columns: { out: { template: pathTemplate } } }, TABLE))
  }
  return [
    [80, requests, checkRequest],
    [80, edited(urls.map((url) => pathOf(url))).map((template) => template.toWellFormed()), checkMistyped],
    [300, urls, checkWriter],
    [200, columnCases, checkColumn],
  ]
})
