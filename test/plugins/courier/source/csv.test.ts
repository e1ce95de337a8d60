import { expect, test } from 'vitest'
import { call } from '../../../support/hub.js'
import { openInbound } from '../../../support/inbound.js'

const BINDINGS = [
  'sku',
  { name: 'unit_price', type: 'NUMBER', scale: 3 },
  { name: 'note', required: false },
  { name: 'at', type: 'TIMESTAMP', required: false },
]
const CLEAN = 'sku,unit_price,note\na,1.5,"é, €\n""b"""\nb,20,\n'
const ROWS = [
  { sku: 'a', unit_price: '1.5', note: 'é, €\n"b"', at: null },
  { sku: 'b', unit_price: '20', note: null, at: null },
]
const delimited = (mark) => CLEAN.replace(/,(?! )/g, mark)

async function open(more = {}) {
  const inbound = await openInbound([
    { name: 'prices', bodyType: 'CSV', keyBindings: ['sku'], bindings: BINDINGS, ...more },
  ])
  const post = async (body) => {
    const sent = new Response(body)
    const headers = body instanceof FormData ? Object.fromEntries(sent.headers) : {}
    return inbound.send('POST', '/shop/prices', Buffer.from(await sent.arrayBuffer()), headers)
  }
  return { ...inbound, post, rows: async () => (await inbound.changes()).map(({ after }) => after) }
}

function form(fields) {
  const data = new FormData()
  for (const [name, value] of fields) data.append(name, value)
  return data
}

test.each([
  ['a clean file', CLEAN],
  ['a BOM and CRLF', `\ufeff${CLEAN.replaceAll('\n', '\r\n')}`],
  ['semicolons', delimited(';')],
  ['a sep line', `sep=;\n${delimited(';')}`],
  ['UTF-16 with tabs', Buffer.from(`\ufeff${delimited('\t')}`, 'utf16le')],
  ['spaces after commas', delimited(', ')],
  ['another header and empty rows', `\n${CLEAN.replace('sku,unit_price,note', 'SKU ,Unit Price,Note,\n,,\n')},,,\n\n`],
  ['an upload', form([['file', new Blob([CLEAN])]])],
  ['a title', `Prices, "new\n\n${CLEAN}`, { skipLines: 2 }],
  ['a decimal comma', delimited(';').replace('1.5', '1,5'), { decimal: ',' }],
  ['Windows-1252', Buffer.from(CLEAN.replace('€', '\x80'), 'latin1'), { encoding: 'windows-1252' }],
])('%s gives the clean rows', async (_, body, csv = undefined) => {
  const { post, rows } = await open({ csv })
  expect((await post(body)).json).toEqual({ sequence: expect.any(Number), count: 2 })
  expect(await rows()).toEqual(ROWS)
})

test.each([
  [`Prices\n\n${CLEAN}`, /line 3.*"csv.skipLines" to 2/],
  [`${CLEAN}\nc,x,`, /^line 6, column 2, binding "unit_price"/],
  ['sku;unit_price\na;1,5', /line 2, column 2.*"csv.decimal"/],
  ['sku;unit_price\na;1.234', /"csv.decimal"/],
  ['sku\tunit_price\na\t1.500', /"csv.decimal"/],
  ['sku,unit_price\na,1,5', /Line 2, column 3.*"csv.decimal"/],
  ['sku,unit_price\na,1.23457E+12', /rounded/],
  ['sku,unit_price,at\na,1,03/04/2026', /column 3.*"csv.dateOrder".*"csv.timeZone"/],
  ['sku,unit_price\n,1', /column 1.*It is empty/],
  ['sku,unit_prize\na,1', /no column "unit_price"/],
  ['sku,SKU2,unit_price,sku\na,b,1,c', /columns 1 and 4/],
  [`${CLEAN}Total`, /Line 5, column 2/],
  [`${CLEAN}c,1,"open\nd,2,`, /Line 5, column 3: a quote is never closed/],
  ['sku,unit_pricea,1', /--data-binary/],
  [`${CLEAN}${',\n'.repeat(1001)}`, /1000 empty rows/],
  [CLEAN + CLEAN, /Line 5 repeats the header/],
  [Buffer.from(CLEAN, 'latin1'), /"csv.encoding"/],
  [form([['sku', 'a']]), /0 files/],
  [`sku,unit_price\n${'a,1\n'.repeat(10_001)}`, /10000 rows/],
])('a file is refused whole, with the cause: %#', async (body, message) => {
  const { post, rows } = await open()
  expect((await post(body)).json.detail).toMatch(message)
  expect(await rows()).toEqual([])
})

test('the settings that the errors name give the right values', async () => {
  const { post, rows, listener, host } = await open({
    csv: { decimal: ',', dateOrder: 'DMY', timeZone: 'Europe/Rome' },
  })
  await post('sku;unit_price;at\na;1.234;03/04/2026\nb;-1 234,5;3.1.2026 2:05 PM')
  expect(await rows()).toMatchObject([
    { unit_price: '1234', at: '2026-04-03T00:00:00+02:00' },
    { unit_price: '-1234.5', at: '2026-01-03T14:05:00+01:00' },
  ])
  expect((await post('sku;unit_price;at\na;1;25/10/2026 02:30')).json.detail).toMatch('occurs twice')
  const { url, ...sample } = listener.example()
  expect((await call(url, { ...sample, token: host.token })).status).toBe(202)
})

test.each([
  ['quoted-printable', 415],
  ['8bit', 202],
])('a part whose transfer encoding is %s gets %d', async (encoding, status) => {
  const { send } = await open()
  const head = `Content-Disposition: form-data; name="f"; filename="a.csv"\r\nContent-Transfer-Encoding: ${encoding}`
  const headers = { 'content-type': 'multipart/form-data; boundary=X' }
  expect((await send('POST', '/shop/prices', `--X\r\n${head}\r\n\r\n${CLEAN}\r\n--X--`, headers)).status).toBe(status)
})

test('multipart text fields bind like a form’s, beside a file or with none', async () => {
  const upload = await open()
  await upload.post(
    form([
      ['note', 'für alle'],
      ['f', new Blob(['sku,unit_price\na,1\nb,2'])],
    ]),
  )
  expect((await upload.rows()).map(({ note }) => note)).toEqual(['für alle', 'für alle'])
  const { post, rows, send } = await open({ bodyType: 'FORM' })
  expect(
    (
      await post(
        form([
          ['sku', 'a'],
          ['sku', 'b'],
        ]),
      )
    ).json.detail,
  ).toMatch('more than once')
  await post(
    form([
      ['sku', 'é'],
      ['unit_price', '2'],
    ]),
  )
  const cut = '--b\r\nContent-Disposition: form-data; name="sku"\r\n\r\na'
  for (const [body, type] of [
    [cut, '; boundary=b'],
    ['', '; boundary=b'],
    [cut, ''],
  ])
    expect((await send('POST', '/shop/prices', body, { 'content-type': `multipart/form-data${type}` })).status).toBe(
      400,
    )
  expect(await rows()).toEqual([{ sku: 'é', unit_price: '2', note: null, at: null }])
})
