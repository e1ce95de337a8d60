import { createHash } from 'node:crypto'
import { createRequire } from 'node:module'
import { verifyKey } from 'discord-interactions'
import { expect, test } from 'vitest'
import { httpSource, onePipeline } from '../../../support/configs.js'
import { call, startHub } from '../../../support/hub.js'
import { openInbound } from '../../../support/inbound.js'
import { mac, now, PUBLIC_KEY, SECRET, SENDERS, WHOLE } from '../../../support/senders.js'

async function openFor(scheme, endpoints = [WHOLE], verify = SENDERS[scheme]?.verify) {
  const inbound = await openInbound(endpoints, { collection: { verify: { scheme, secret: SECRET, ...verify } } })
  const url = `${inbound.url}/shop/events`
  const post = async (body, time = now(), sent = body) =>
    call(url, { body: sent, headers: await SENDERS[scheme].headers(body, time) })
  return { ...inbound, url, post }
}

test.each(Object.keys(SENDERS))(
  '%s gets its status, and a duplicate is one with the same id and body',
  async (scheme) => {
    const { body = '{"n":1}', status = 200, untimed, rows = 2 } = SENDERS[scheme]
    const { post, changes } = await openFor(scheme)
    const other = body.replace(/(n"?[:=])1/, '$12')
    for (const text of [body, body, other]) expect((await post(text)).status).toBe(status)
    expect((await post(body, now(), other)).status).toBe(401)
    if (!untimed) expect((await post(body, String(now() - 400))).status).toBe(401)
    expect(await changes()).toHaveLength(rows)
  },
)

test('signed handshakes get what their senders expect, and add no row', async () => {
  const [slack, zoom, bot] = [await openFor('slack'), await openFor('zoom'), await openFor('discord')]
  expect((await slack.post('{"type":"url_verification","challenge":"c"}')).json).toEqual({ challenge: 'c' })
  const validation = '{"event":"endpoint.url_validation","payload":{"plainToken":"p"}}'
  expect((await zoom.post(validation)).json).toEqual({ plainToken: 'p', encryptedToken: mac('p') })
  expect((await call(zoom.url, { body: validation })).status).toBe(401)
  expect([(await bot.post('{"type":0}')).status, (await bot.post('{"type":1}')).json]).toEqual([204, { type: 1 }])
  expect([...(await slack.changes()), ...(await zoom.changes()), ...(await bot.changes())]).toEqual([])
  expect((await bot.post('{"type":2,"id":"1"}')).json.type).toBe(4)
})

test('the senders’ own libraries agree with the signatures in these tests', async () => {
  const require = createRequire(import.meta.url)
  const [body, time] = ['{"n":1}', now()]
  const signed = (scheme, text = body) => SENDERS[scheme].headers(text, time)
  const { isValidSlackRequest } = require('@slack/bolt/dist/receivers/verify-request.js')
  const { validateRequest } = require('twilio/lib/webhooks/webhooks.js')
  const { Paddle } = require('@paddle/paddle-node-sdk')
  require('@shopify/shopify-api/adapters/web-api')
  const shopify = require('@shopify/shopify-api').shopifyApi({
    apiKey: 'key',
    apiSecretKey: SECRET,
    apiVersion: '2026-01',
    hostName: 'localhost',
    isEmbeddedApp: false,
    logger: { log() {} },
  })
  const headers = {
    ...signed('shopify'),
    'x-shopify-topic': 't',
    'x-shopify-shop-domain': 'd',
    'x-shopify-api-version': 'v',
  }
  const rawRequest = new Request('http://localhost', { headers })
  const url = 'https://example.com/in/shop/events'
  expect([
    isValidSlackRequest({ signingSecret: SECRET, body, headers: signed('slack') }),
    validateRequest(SECRET, signed('twilio', 'n=1&From=x')['x-twilio-signature'], url, { n: '1', From: 'x' }),
    await verifyKey(body, signed('discord')['x-signature-ed25519'], time, PUBLIC_KEY),
    (await shopify.webhooks.validate({ rawBody: body, rawRequest })).valid,
    // Its library takes only a time within 5 seconds.
    await new Paddle('key').webhooks.isSignatureValid(
      body,
      SECRET,
      SENDERS.paddle.headers(body, now())['paddle-signature'],
    ),
  ]).toEqual([true, true, true, true, true])
})

test('Meta’s GET is echoed only with the verify token', async () => {
  const { url } = await openFor('meta')
  const get = (token) => call(`${url}?hub.mode=subscribe&hub.challenge=42&hub.verify_token=${token}`, { method: 'GET' })
  expect([await get('hello'), await get('other')]).toMatchObject([{ status: 200, text: '42' }, { status: 403 }])
})

test('Twilio’s JSON is signed through the digest in its URL, as a proxy passed that on', async () => {
  const { url, changes } = await openFor('twilio', [{ name: 'events', bodyType: 'JSON', bindings: ['a'] }], {})
  const query = `?bodySHA256=${createHash('sha256').update('{"a":"b"}').digest('hex')}`
  const headers = {
    'x-forwarded-host': 'example.com',
    'x-twilio-signature': mac(`https://example.com:443/shop/events${query}`, 'base64', 'sha1'),
  }
  expect((await call(url + query, { headers, body: '{"a":"c"}' })).status).toBe(401)
  const response = await call(url + query, { headers, body: '{"a":"b"}' })
  expect([response.headers.get('content-type'), response.text]).toEqual([
    'text/xml',
    expect.stringContaining('<Response/>'),
  ])
  expect(await changes()).toHaveLength(1)
})

test('each of Microsoft Graph’s notifications is checked and is a row, without its secret', async () => {
  const { url, changes } = await openFor('msgraph')
  expect(await call(`${url}?validationToken=a+b%3A`)).toMatchObject({ status: 200, text: 'a b:' })
  const post = (...states) => call(url, { body: { value: states.map((clientState, n) => ({ n, clientState })) } })
  expect([await post(SECRET, 'wrong'), await post(), await post(SECRET, SECRET)].map(({ status }) => status)).toEqual([
    401, 401, 202,
  ])
  expect((await changes()).map(({ after }) => after.body)).toEqual(['{"n":0}', '{"n":1}'])
})

test('a signed collection takes large bodies, long text and long ids by default', async () => {
  const { post } = await openFor('github', [{ name: 'events', bindings: ['text', { name: 'id', type: 'NUMBER' }] }])
  expect((await post(`{"id":820982911946154508,"text":"${'x'.repeat(2 << 20)}"}`)).status).toBe(202)
})

test('"respond" replaces the 202, also for what is ignored', async () => {
  const { send } = await openInbound([{ ...WHOLE, when: { field: 'a', equals: 1 }, respond: { body: { ok: true } } }])
  for (const a of [1, 2])
    expect(await send('POST', '/shop/events', { a })).toMatchObject({ status: 200, json: { ok: true } })
})

test.each([
  [{ scheme: 'meta' }, 'needs "verifyToken"'],
  [{ scheme: 'discord' }, '64 hex digits'],
  [{ scheme: 'slack', signed: '{body}' }, 'is for the scheme "hmac"'],
  [{ scheme: 'hmac', header: 'S', signed: '{timestamp}', timestampHeader: 'T' }, 'must hold {body}'],
  [{ scheme: 'hmac', header: 'S', timestampHeader: 'T' }, 'go together'],
])('%j is refused', async (verify, message) => {
  await expect(openFor(verify.scheme, [WHOLE], verify)).rejects.toThrow(message)
})

test('a refused signed request shows in the status, across a restart, until it is accepted or dismissed', async () => {
  const config = (bindings) =>
    onePipeline(httpSource([{ name: 'events', bindings }], {}, { verify: { scheme: 'github', secret: SECRET } }))
  let running = await startHub(config(['title']))
  const post = async (body, sent = body) =>
    (
      await call(`${running.hub.listeners[0].url}/shop/events`, {
        body: sent,
        headers: await SENDERS.github.headers(body),
      })
    ).status
  const source = async () => (await running.hub.status()).pipelines[0].source
  await running.send('POST', '/shop/events', {})
  expect((await source()).notes).toBeUndefined()
  expect([await post('{}', '{ }'), (await source()).trouble]).toEqual([401, expect.stringContaining('BAD_SIGNATURE')])
  expect([await post('{"title":"a"}'), (await source()).trouble]).toEqual([202, undefined])

  expect(await post('{}')).toBe(400)
  running = await running.restart(config([{ name: 'title', required: false }]))
  expect((await source()).trouble).toMatch(/shop: 1 signed request was refused.*"title": It is missing/)
  expect((await running.hub.status()).trouble).toBeUndefined()
  expect([await post('{}'), (await source()).trouble]).toEqual([202, undefined])

  expect([await post('[]'), (await source()).trouble]).toEqual([400, expect.stringContaining('courier reload')])
  const unrelated = { name: 'crm', baseUrl: 'https://crm.example.com' }
  expect((await running.admin('POST', '/api-agent/collections', unrelated)).status).toBe(201)
  expect((await source()).trouble).toContain('courier reload')
  await running.hub.reload()
  expect(await source()).toMatchObject({ trouble: undefined, notes: [{ about: 'shop' }, { about: 'shop' }] })
})

test('a signed request to a wrong URL shows in the status, and an unsigned one doesn’t', async () => {
  const { hub } = await startHub(onePipeline(httpSource([WHOLE], {}, { verify: { scheme: 'github', secret: SECRET } })))
  const troubleAfter = async (headers) => {
    expect((await call(`${hub.listeners[0].url}/events`, { body: '{}', headers })).status).toBe(404)
    return (await hub.status()).pipelines[0].source.trouble
  }
  expect(await troubleAfter({})).toBeUndefined()
  expect(await troubleAfter(await SENDERS.github.headers('{}'))).toMatch(/shop: 1 signed request .* 404 NOT_FOUND/)
})
