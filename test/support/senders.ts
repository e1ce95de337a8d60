import { createHmac, generateKeyPairSync, sign } from 'node:crypto'
import { sign as signForGithub } from '@octokit/webhooks-methods'
import { Webhook } from 'standardwebhooks'

export const SECRET = 'whsec_c2VjcmV0'
export const WHOLE = { name: 'events', bindings: [{ name: 'body', field: '$', type: 'TEXT' }] }
export const now = () => String(Math.floor(Date.now() / 1000))
export const mac = (text, encoding = 'hex', algorithm = 'sha256') =>
  createHmac(algorithm, SECRET).update(text).digest(encoding)
const discord = generateKeyPairSync('ed25519')
export const PUBLIC_KEY = Buffer.from(discord.publicKey.export({ format: 'jwk' }).x, 'base64url').toString('hex')
const v0 = (signature, timestamp) => (body, time) => ({
  [signature]: `v0=${mac(`v0:${time}:${body}`)}`,
  [timestamp]: time,
})

/** How each sender signs. `senders.test.ts` has the senders' own libraries confirm it. */
export const SENDERS = {
  slack: { headers: v0('x-slack-signature', 'x-slack-request-timestamp'), body: '{"event_id":"E1","n":1}' },
  zoom: { headers: v0('x-zm-signature', 'x-zm-request-timestamp'), body: '{"event_ts":17,"n":1}' },
  shopify: {
    headers: (body) => ({ 'x-shopify-hmac-sha256': mac(body, 'base64'), 'x-shopify-webhook-id': 'w' }),
    untimed: true,
  },
  stripe: {
    headers: (body, time) => ({ 'stripe-signature': `t=${time},v1=00,v1=${mac(`${time}.${body}`)}` }),
    body: '{"id":"e","n":1}',
    status: 202,
  },
  paddle: {
    headers: (body, time) => ({ 'paddle-signature': `ts=${time};h1=00;h1=${mac(`${time}:${body}`)}` }),
    body: '{"event_id":"e","n":1}',
  },
  meta: {
    headers: (body) => ({ 'x-hub-signature-256': `sha256=${mac(body)}` }),
    verify: { verifyToken: 'hello' },
    untimed: true,
    rows: 3,
  },
  twilio: {
    headers: (body) => ({
      'x-twilio-signature': mac(
        `https://example.com/in/shop/events${body.split('&').sort().join('').replaceAll('=', '')}`,
        'base64',
        'sha1',
      ),
      'i-twilio-idempotency-token': 't',
    }),
    verify: { publicUrl: 'https://example.com/in/' },
    body: 'n=1&From=x',
    untimed: true,
  },
  discord: {
    headers: (body, time) => ({
      'x-signature-ed25519': sign(null, Buffer.from(time + body), discord.privateKey).toString('hex'),
      'x-signature-timestamp': time,
    }),
    verify: { secret: PUBLIC_KEY },
    body: '{"event":{"timestamp":"t"},"n":1,"type":1}',
    status: 204,
  },
  github: {
    headers: async (body) => ({ 'x-hub-signature-256': await signForGithub(SECRET, body), 'x-github-delivery': 'd' }),
    status: 202,
    untimed: true,
  },
  'standard-webhooks': {
    headers: (body, time) => ({
      'webhook-id': 'm',
      'webhook-timestamp': time,
      'webhook-signature': new Webhook(SECRET).sign('m', new Date(time * 1000), body),
    }),
    status: 202,
  },
  hmac: {
    headers: (body, time) => ({ 'x-sig': mac(`d.${time}.${body}`), 'x-time': time, 'x-id': 'd' }),
    verify: { header: 'X-Sig', signed: '{id}.{timestamp}.{body}', timestampHeader: 'X-Time', idHeader: 'X-Id' },
    status: 202,
  },
}
