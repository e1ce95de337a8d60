import fc from 'fast-check'
import { expect } from 'vitest'
import { attemptsOf, withoutSecrets } from '../../sdk/kit/postgres-url.js'
import { attempt, edited, fuzzer, text } from './fuzzer.js'

const filled = text.filter((any) => any !== '')
const server = fc.record({
  host: fc.oneof(fc.domain(), fc.ipV4(), fc.constantFrom('::1', '2001:db8::7')),
  port: fc.integer({ min: 1, max: 65_535 }),
})
const parts = fc.record({
  scheme: fc.constantFrom('postgres', 'postgresql'),
  user: filled,
  password: filled,
  servers: fc.array(server, { minLength: 1, maxLength: 3 }),
  database: filled,
  application: filled,
  inQuery: fc.boolean(),
})

/** The URL as libpq's manual says to write it, with each part percent-encoded. Nothing here connects. */
function urlOf({ scheme, user, password, servers, database, application, inQuery }) {
  const [name, secret, db, app] = [user, password, database, application].map(encodeURIComponent)
  const hosts = servers.map(({ host, port }) => `${host.includes(':') ? `[${host}]` : host}:${port}`)
  const query = `sslmode=disable&application_name=${app}`
  return inQuery
    ? `${scheme}://${hosts}?user=${name}&password=${secret}&dbname=${db}&${query}`
    : `${scheme}://${name}:${secret}@${hosts}/${db}?${query}`
}

function checkValid(given) {
  const { user, password, database, application, servers } = given
  const { value, refusal } = attempt(() => attemptsOf(urlOf(given)).map(({ config }) => config))
  expect(refusal ?? value).toMatchObject(
    servers.map((each) => ({ ...each, user, password, database, application_name: application })),
  )
}

const SECRET = 'hunter2hunter2'

/** People paste a password as it is. Whatever then becomes of the URL, no part of the password may be shown. */
function checkPasted([before, after]) {
  const url = `postgres://app:${SECRET}${before}${SECRET}${after}${SECRET}@db:5432/shop?sslmode=disable`
  const { refusal } = attempt(() => attemptsOf(url))
  expect(JSON.stringify([refusal?.message, attempt(() => withoutSecrets(url))])).not.toContain(SECRET)
}

function checkMistyped(url) {
  const { value, refusal } = attempt(() => attemptsOf(url))
  if (refusal) expect(refusal.kind, refusal.stack).toBe('invalid')
  for (const { config } of value ?? []) expect(config.port ?? 0).toBeLessThan(65_536)
  expect(attempt(() => withoutSecrets(url))).toHaveProperty('value')
}

fuzzer('a PostgreSQL URL gives the parts that it was made of, or a refusal that shows no password', () => [
  [300, parts, checkValid],
  [300, fc.tuple(text, text), checkPasted],
  [300, edited(parts.map(urlOf)), checkMistyped],
])
