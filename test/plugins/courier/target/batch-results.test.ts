import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { startApi } from '../../../support/api.js'
import { ROOT, sql, tempDir, until } from '../../../support/basics.js'
import { httpTarget, onePipeline, sqliteSource } from '../../../support/configs.js'
import { startHub } from '../../../support/hub.js'

/** The endpoint that the docs show under a heading. */
function documented(heading) {
  const section = readFileSync(join(ROOT, 'docs/reference/http-batches.md'), 'utf8').split(`### ${heading}`)[1]
  return parse(/```yml\n([^`]+)```/.exec(section)[1])[0]
}

const hasJust = (object, ...names) => Object.keys(object).every((name) => names.includes(name))

/** Each stand-in keeps names by id, refuses the name "bad", and responds with 400 to a request of another shape. */
const STAND_INS = {
  Salesforce:
    (names) =>
    ({ method, url, json }) => {
      const failed = (statusCode) => ({ success: false, errors: [{ statusCode }] })
      const ids = new URL(url, 'http://api').searchParams.get('ids')?.split(',')
      if (method === 'DELETE')
        return { body: ids.map((id) => (names.delete(id) ? { id, success: true } : failed('ENTITY_IS_DELETED'))) }
      const { allOrNone, records } = json()
      const fits = (record) =>
        record.attributes.type === 'Account' && hasJust(record, 'attributes', 'Name', method === 'PATCH' && 'id')
      if (allOrNone !== false || !records.every(fits)) return 400
      const save = ({ id = `001${Math.random()}`, Name }) =>
        Name === 'bad'
          ? failed('FIELD_CUSTOM_VALIDATION_EXCEPTION')
          : names.set(id, Name) && { id, success: true, errors: [] }
      return { body: records.map((one) => (one.id && !names.has(one.id) ? failed('ENTITY_IS_DELETED') : save(one))) }
    },

  HubSpot:
    (names) =>
    ({ url, json }) => {
      const { inputs } = json()
      if (url.endsWith('/archive'))
        return inputs.every((input) => hasJust(input, 'id') && [names.delete(input.id)]) ? 204 : 400
      if (!inputs.every((input) => hasJust(input, 'properties', 'objectWriteTraceId', url.endsWith('/update') && 'id')))
        return 400
      const [results, errors] = [[], []]
      for (const { id = String(Math.random()), properties, objectWriteTraceId } of inputs.toReversed()) {
        if (url.endsWith('/update') && !names.has(id))
          errors.push({ category: 'OBJECT_NOT_FOUND', context: { ids: [id] } })
        else if (properties.name === 'bad')
          errors.push({ category: 'VALIDATION_ERROR', context: { objectWriteTraceId: [objectWriteTraceId] } })
        else
          results.push(
            names.set(id, properties.name ?? names.get(id)) && {
              id,
              properties,
              ...(url.endsWith('/create') && { objectWriteTraceId }),
            },
          )
      }
      return errors.length > 0 ? { status: 207, body: { results, errors } } : { status: 201, body: { results } }
    },

  Elasticsearch: (names) => {
    let throttles = true
    return ({ body, headers }) => {
      if (headers['content-type'] !== 'application/x-ndjson' || !body.endsWith('\n')) return 400
      const [lines, items] = [
        body
          .trim()
          .split('\n')
          .map((line) => JSON.parse(line)),
        [],
      ]
      while (lines.length > 0) {
        const [[action, { _id }]] = Object.entries(lines.shift())
        const source = action === 'delete' ? {} : lines.shift()
        if (!hasJust(source, 'name')) return 400
        let status = source.name === 'bad' ? 400 : 200
        if (_id === '3' && throttles) [status, throttles] = [429, false]
        else if (action === 'delete') status = names.delete(_id) ? 200 : 404
        else if (status === 200) names.set(_id, source.name)
        items.push({ [action]: { _id, status } })
      }
      return { body: { errors: items.some((item) => Object.values(item)[0].status >= 400), items } }
    }
  },
}

async function startShop(api, endpoint) {
  const dir = tempDir()
  const run = (text) => sql(join(dir, 'source.db'), text)
  run(`CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
    INSERT INTO customers VALUES (1, 'a'), (2, 'bad'), (3, 'c'), (4, 'd'), (5, 'e')`)
  const configOf = (own) => {
    const options = { collection: { endpoints: [own] }, delivery: { onRejected: 'park' } }
    return onePipeline(sqliteSource(), [
      httpTarget(api, [{ source: 'main.customers', target: `crm.${own.name}` }], options),
    ])
  }
  return { run, configOf, hub: await startHub(configOf(endpoint), { dir }) }
}

test.each(Object.keys(STAND_INS))(
  'the documented %s endpoint keeps it in step, and parks only the bad row',
  async (name) => {
    const names = new Map()
    const api = await startApi(STAND_INS[name](names))
    const { hub, run } = await startShop(api, documented(name))
    await until(() => names.size === 4)
    expect(api.calls).toHaveLength(name === 'Elasticsearch' ? 2 : 1)
    run(
      "UPDATE customers SET name = name || '2' WHERE id IN (1, 3); UPDATE customers SET name = 'a3' WHERE id = 1; DELETE FROM customers WHERE id > 3",
    )
    await expect.poll(() => [...names.values()].sort(), { timeout: 20_000 }).toEqual(['a3', 'c2'])
    expect(await hub.parked()).toMatchObject([
      { state: 'rejected', reason: expect.stringMatching(/VALIDATION|"status":400/) },
    ])
    expect(api.calls.filter(({ status }) => status >= 400)).toEqual([])
  },
)

test.each(Object.keys(STAND_INS))(
  'the documented %s endpoint copes with records that were deleted there',
  async (name) => {
    const names = new Map()
    const { hub, run } = await startShop(await startApi(STAND_INS[name](names)), documented(name))
    await hub.drained()
    names.clear()
    run("DELETE FROM customers WHERE id = 4; UPDATE customers SET name = 'back' WHERE id = 1")
    await expect.poll(() => [...names.values()], { timeout: 20_000 }).toEqual(['back'])
    expect(await hub.parked()).toHaveLength(1)
  },
)

test('the documented HubSpot endpoint clears a property that becomes NULL', async () => {
  const names = new Map()
  const { hub, run } = await startShop(await startApi(STAND_INS.HubSpot(names)), documented('HubSpot'))
  await hub.drained()
  run('UPDATE customers SET name = NULL WHERE id = 1')
  await expect.poll(() => [...names.values()].sort(), { timeout: 20_000 }).toEqual(['', 'c', 'd', 'e'])
})

test.each([
  ['delivered', 2],
  ['retry', 3],
])(
  'the printed rule with the outcome %s frees a batch with broken results, and no later one',
  async (outcome, calls) => {
    let isBroken = true
    const api = await startApi(({ json }, response) => (isBroken ? response.end('[{"ok"') && null : { body: json() }))
    const endpoint = (answers) => ({ name: 'rows', bindings: ['name'], batch: { results: {} }, answers })
    const { hub, run, configOf } = await startShop(api, endpoint([]))
    const [printed] = /\{ response: .*?\}/.exec(await hub.failing(/Stopped.*JSON is broken/))
    isBroken = false
    const fixed = await hub.restart(configOf(endpoint([{ ...parse(printed), outcome }])))
    await fixed.drained()
    isBroken = true
    run("INSERT INTO customers VALUES (6, 'f')")
    await fixed.failing(/Stopped/)
    expect(api.calls).toHaveLength(calls)
  },
)

test('a stored response never shows a credential that has since been replaced', async () => {
  const api = await startApi(({ headers }) => ({ status: 207, body: { echo: headers['x-key'] } }))
  const endpoint = (valueTemplate) => ({
    name: 'rows',
    bindings: ['name'],
    batch: {},
    headers: [{ name: 'X-Key', valueTemplate }],
  })
  const { hub, configOf } = await startShop(api, endpoint('first-secret'))
  await hub.failing(/Stopped/)
  const again = await hub.restart(configOf(endpoint('second-secret')))
  expect(await again.failing(/Stopped.*echo/)).not.toContain('first-secret')
})

test('a 207 with no results rule stops, across a restart, and is read again once the rule is there', async () => {
  const api = await startApi(({ json }) => ({
    status: 207,
    body: { results: json().map(({ name }) => ({ success: name !== 'bad' })) },
  }))
  const endpoint = (results) => ({ name: 'rows', bindings: ['name'], batch: { results } })
  const { hub, configOf } = await startShop(api, endpoint(undefined))
  await hub.failing(/Stopped, and not sent again.*returned 207: \{"results".*"batch.results"/)
  const again = await hub.restart()
  await again.failing(/Stopped/)
  const fixed = await again.restart(
    configOf(endpoint({ field: 'results', answers: [{ field: 'success', equals: false, outcome: 'rejected' }] })),
  )
  await until(async () => (await fixed.parked()).length === 1)
  expect(
    api.calls.map(({ json }) =>
      json()
        .map(({ name }) => name)
        .join(),
    ),
  ).toEqual(['a,bad,c,d,e', 'bad'])
})

test("in a batch, the PATH binding's field holds our key and its name holds the API's id", async () => {
  const api = await startApi(({ method, json }) => ({
    body: method === 'GET' ? [] : json().map(({ id, externalId }) => ({ id: id ?? `r${externalId}` })),
  }))
  const { hub, run } = await startShop(api, {
    name: 'rows',
    operationField: null,
    routes: { Update: { httpVerb: 'PATCH' }, Delete: { pathTemplate: '/rows/archive', bindings: [] } },
    remoteId: { field: 'id', lookup: { pathTemplate: '/rows?externalId={id}', match: 'externalId' } },
    batch: { keyField: null, results: {} },
    bindings: [{ name: 'id', location: 'PATH', field: 'externalId' }, 'name'],
  })
  await hub.drained()
  run("UPDATE customers SET name = 'z' WHERE id = 1; DELETE FROM customers WHERE id = 3")
  await until(() => api.calls.at(-1).url === '/rows/archive')
  expect(api.calls.filter(({ method }) => method !== 'GET').map(({ json }) => json()[0])).toEqual([
    { externalId: '1', name: 'a' },
    { id: 'r1', externalId: '1', name: 'z' },
    { id: 'r3' },
  ])
})

test('a batch whose response lists other ids stops, and the printed settings make no second record', async () => {
  const api = await startApi(({ method, json }) =>
    method === 'POST' ? { body: { data: json().map(({ name }) => ({ id: `r${name}` })) } } : 204,
  )
  const endpoint = (more) => ({
    name: 'rows',
    pathTemplate: '/rows/{id}',
    routes: { Insert: { pathTemplate: '/rows' }, Update: { httpVerb: 'PUT', batch: false } },
    bindings: [{ name: 'id', location: 'PATH' }, 'name'],
    ...more,
  })
  const { hub, run, configOf } = await startShop(api, endpoint({ batch: {} }))
  await hub.failing(/Stopped.*"batch.results" and "remoteId/)
  await hub.restart(configOf(endpoint({ batch: { results: { field: 'data' } }, remoteId: { field: 'id' } })))
  run("UPDATE customers SET name = 'z' WHERE id = 1")
  await until(() => api.calls.length > 1)
  expect(api.calls.map(({ url }) => url)).toEqual(['/rows', '/rows/ra'])
})

test.each([
  ['errors', { errors: true, items: [] }],
  ['success', [{ success: true }, { success: false }]],
  ['status', { results: [{ status: 201 }, { status: 422 }] }],
  ['failed_count', { failed_count: 1 }],
])('a 200 to a batch stops if its "%s" reports a failure, until the printed rule is added', async (field, body) => {
  const api = await startApi(() => ({ body }))
  const endpoint = (answers) => ({ name: 'rows', bindings: ['name'], batch: {}, answers })
  const { hub, configOf } = await startShop(api, endpoint([]))
  const [printed] = /\{ status: 200.*?\}/.exec(await hub.failing(new RegExp(`"${field}" reports a failure`)))
  await (await hub.restart(configOf(endpoint([parse(printed)])))).drained()
  expect(api.calls).toHaveLength(1)
})

test('an empty list of errors, and a column called "error" that the API echoes, are no failure', async () => {
  const api = await startApi(({ json }) => ({ body: { errors: [], failed: 0, data: json() } }))
  const { hub } = await startShop(api, { name: 'rows', bindings: [{ name: 'name', field: 'error' }], batch: {} })
  await hub.drained()
  expect(api.calls.map(({ json }) => json()[0].error)).toEqual(['a'])
})
