import { expect, test } from 'vitest'
import { describeCollection } from '../../../../plugins/courier/source/openapi.js'

const WHEN = { when: { header: 'X-Kind', equals: 'a' } }

test.each([
  [undefined, {}, ['202']],
  [undefined, WHEN, ['200', '202']],
  [undefined, { ...WHEN, respond: { status: 201 } }, ['201']],
  ['github', {}, ['202']],
  ['slack', {}, ['200']],
  ['twilio', WHEN, ['200']],
  ['discord', {}, ['200', '204']],
])('a collection signed by %s, whose endpoint has %j, is described with %j', (scheme, more, statuses) => {
  const collection = { name: 'shop', verify: scheme && { scheme } }
  const endpoints = [{ name: 'in', httpVerb: 'POST', bindings: [], ...more }]
  const { paths } = describeCollection({ collection, endpoints }, '')
  expect(Object.keys(paths['/in'].post.responses)).toEqual([...statuses, 'default'])
})
