import { join } from 'node:path'
import { expect, test } from 'vitest'
import { checkConfig } from '../../../../src/index.js'
import { sql, tempDir, until } from '../../../support/basics.js'
import { httpTarget, onePipeline, sqliteSource } from '../../../support/configs.js'
import { crmEndpoint, lookupOf, startCrm } from '../../../support/crm.js'
import { LOCAL_EGRESS, startHub } from '../../../support/hub.js'
import { makeAuthority } from '../../../support/keystores.js'

const CUSTOMERS = { source: 'main.customers', target: 'crm.customers' }
const CONTACTS = {
  source: 'main.contacts',
  target: 'crm.contacts',
  columns: {
    customer: { from: 'customer_id', idOf: 'crm.customers' },
    manager: { from: 'boss', idOf: 'crm.contacts' },
  },
}
const optional = (name) => ({ name, required: false })

function configOf(crm, { endpoint = {}, entities = [CUSTOMERS], delivery = {}, collection = {} } = {}) {
  const endpoints = [
    crmEndpoint('customers', [optional('name')], endpoint),
    crmEndpoint('contacts', ['email', 'customer', 'manager'].map(optional)),
  ]
  return onePipeline(sqliteSource(), [
    httpTarget(crm, entities, { delivery, collection: { endpoints, ...collection } }),
  ])
}

function createShop(rows = '') {
  const dir = tempDir()
  const run = (text) => sql(join(dir, 'source.db'), text)
  run(`CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE contacts (id INTEGER PRIMARY KEY, email TEXT, customer_id INTEGER, boss INTEGER); ${rows}`)
  return { dir, run }
}

const ADA = "INSERT INTO customers VALUES (1, 'Ada');"
const LOOKUP = { remoteId: { field: 'id', lookup: lookupOf('customers') } }
const posts = (crm) => crm.calls.filter(({ method }) => method === 'POST')

test.each([{ field: 'id' }, { header: 'Location' }])(
  'ids from %j survive a restart and a resync over HTTPS, and never reach another base URL',
  async (remoteId) => {
    const authority = makeAuthority(tempDir())
    const [crm, other] = [await startCrm({ tls: authority.server }), await startCrm()]
    const { dir, run } = createShop(`${ADA} INSERT INTO customers VALUES (2, 'Bob')`)
    const collection = { tls: { truststorePath: authority.path('root.crt') } }
    const first = await startHub(configOf(crm, { endpoint: { remoteId }, collection }), { dir })
    await first.drained()
    const hub = await first.restart()
    run("UPDATE customers SET name = 'Ada L' WHERE id = 1; DELETE FROM customers WHERE id = 2")
    await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Ada L'])
    const before = crm.calls.length
    await hub.admin('POST', '/pipelines/p/agents/api/resync', {})
    await until(() => crm.calls.length > before)
    await hub.drained()
    expect([crm.calls.at(-1).url, posts(crm).length]).toEqual(['/customers/cus_1', 2])

    const moved = await hub.restart(configOf(other, { endpoint: { remoteId } }))
    run("UPDATE customers SET name = 'Ada K'")
    await moved.failing(/No id is stored.*remoteId.lookup/)
    expect(other.calls.filter(({ method }) => method !== 'POST')).toEqual([])
  },
)

test('without remoteId another id stops the entity, and adding the setting makes no second record', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(ADA)
  const stopped = await startHub(configOf(crm, { endpoint: { remoteId: undefined } }), { dir })
  await stopped.failing(/Stopped.*"remoteId: \{ field: id \}"/)
  const again = await stopped.restart()
  await again.failing(/Stopped/)
  run("UPDATE customers SET name = 'Ada L'")
  await again.restart(configOf(crm))
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Ada L'])
  expect(posts(crm)).toHaveLength(1)
})

test('"remoteId: false" lets another id pass', async () => {
  const crm = await startCrm()
  const hub = await startHub(configOf(crm, { endpoint: { remoteId: false } }), createShop(ADA))
  await hub.drained()
  expect(crm.names()).toEqual(['Ada'])
})

test('a lookup adopts one matching record, stops on two, and finds a create whose response was lost', async () => {
  const crm = await startCrm()
  const { customers } = crm.records
  for (const id of ['old', 'twin']) customers.set(id, { id, externalId: 1, name: id })
  const { dir, run } = createShop(ADA)
  const hub = await startHub(configOf(crm, { endpoint: LOOKUP }), { dir })
  await hub.failing(/The lookup found 2 records/)
  customers.delete('twin')
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Ada'])

  crm.intercept = (call, apply) => (call.method === 'POST' ? apply(call) && call.socket.destroy() && null : apply(call))
  run("INSERT INTO customers VALUES (2, 'Bob')")
  await until(() => crm.calls.some(({ url }) => url === '/customers/cus_1'))
  expect(crm.names()).toEqual(['Ada', 'Bob'])

  // An API that ignores the filter gives somebody else's record.
  crm.intercept = () => ({ body: { results: [customers.get('old')] } })
  run("INSERT INTO customers VALUES (3, 'Cy')")
  await hub.failing(/whose "externalId" is not the row's key/)
})

const MISSING = { answers: [{ status: 404, outcome: 'missing' }] }
const routesWith = (routes) => ({ routes: { ...crmEndpoint('customers', []).routes, ...routes } })

test('a wrong Update path creates no duplicate, and the advised rule has a record that is gone created again', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(ADA)
  const endpoint = routesWith({ Update: { pathTemplate: '/customer/{id}' } })
  const mistyped = await startHub(configOf(crm, { endpoint }), { dir })
  await mistyped.drained()
  run("UPDATE customers SET name = 'Ada L'")
  await mistyped.failing(/returned 404.*the Update route is wrong.*\{ status: 404, outcome: missing \}/)
  const corrected = await mistyped.restart(configOf(crm))
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Ada L'])
  expect(posts(crm)).toHaveLength(1)

  crm.records.customers.clear()
  run("UPDATE customers SET name = 'Ada K'")
  await corrected.failing(/the record is gone/)
  await corrected.restart(configOf(crm, { endpoint: MISSING }))
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Ada K'])
})

test('a lookup shows that a wrong Delete path has left the record', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO customers VALUES (2, 'Bob')`)
  const endpoint = { ...LOOKUP, ...routesWith({ Delete: { httpVerb: 'DELETE', pathTemplate: '/customer/{id}' } }) }
  const mistyped = await startHub(configOf(crm, { endpoint }), { dir })
  await mistyped.drained()
  crm.records.customers.delete('cus_2')
  run('DELETE FROM customers WHERE id = 2; DELETE FROM customers')
  await mistyped.failing(/customer\/cus_1 returned 404.*the lookup still finds the record/)
  await mistyped.restart(configOf(crm, { endpoint: LOOKUP }))
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual([])
})

test.each([1, 16])("at concurrency %i children get their parents' ids, whichever comes first", async (concurrency) => {
  const crm = await startCrm()
  const pair = (id) =>
    `INSERT INTO customers VALUES (${id}, 'c${id}'); INSERT INTO contacts VALUES (${id}, 'e', ${id}, NULL);`
  const { dir, run } = createShop(`${pair(1)} ${pair(2)} UPDATE contacts SET boss = 2 WHERE id = 1`)
  const hub = await startHub(configOf(crm, { entities: [CONTACTS, CUSTOMERS], delivery: { concurrency } }), { dir })
  await until(() => crm.records.contacts.size === 2)
  run(`INSERT INTO contacts VALUES (99, 'early', 20, 1); ${Array.from({ length: 18 }, (_, n) => pair(n + 3)).join('')}`)
  await until(() => crm.records.contacts.size === 21)
  const { contacts, customers } = crm.records
  for (const { externalId, customer } of contacts.values())
    expect(customers.get(customer).externalId).toBe(externalId === 99 ? 20 : externalId)
  expect(crm.calls.filter(({ status }) => status >= 400)).toEqual([])
  await until(async () => (await hub.parked()).length === 0)
})

test('a parked parent holds its children, and no unrelated row with the same key', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop()
  const delivery = { concurrency: 4, onRejected: 'park' }
  const hub = await startHub(configOf(crm, { entities: [CUSTOMERS, CONTACTS], delivery }), { dir })
  await hub.drained()
  run(
    "INSERT INTO customers VALUES (1, 'bad'); INSERT INTO contacts VALUES (7, 'child', 1, NULL), (1, 'unrelated', NULL, NULL)",
  )
  await until(async () => crm.records.contacts.size === 1 && (await hub.parked()).length === 2)
  expect((await hub.parked()).map(({ state }) => state)).toEqual(['rejected', 'held'])
  run("UPDATE customers SET name = 'Ada'")
  await until(async () => (await hub.parked()).length === 3)
  await hub.admin('POST', '/pipelines/p/agents/api/parked/replay', { latest: true })
  await until(() => crm.records.contacts.size === 2)
  expect([...crm.records.contacts.values()].at(-1)).toMatchObject({ email: 'child', customer: 'cus_2' })
})

test.each([
  ['after a 404', "UPDATE customers SET name = 'Ada L'"],
  ['at the source', `DELETE FROM customers; ${ADA}`],
])('a parent that is created again %s makes its children diverge until the printed resync', async (_, change) => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO contacts VALUES (7, 'child', 1, NULL)`)
  const first = await startHub(configOf(crm, { endpoint: MISSING, entities: [CUSTOMERS, CONTACTS] }), { dir })
  await first.drained()
  crm.records.customers.clear()
  run(change)
  await first.failing(/new id/)
  const hub = await first.restart()
  await hub.failing(/crm.contacts still hold its old one.*"courier resync p\/api crm.contacts"/)
  await expect.poll(async () => (await hub.entities()).map(({ state }) => state)).toEqual(['streaming', 'diverged'])
  await hub.admin('POST', '/pipelines/p/agents/api/resync', { table: 'crm.contacts' })
  await hub.drained()
  expect([...crm.records.contacts.values()].map(({ customer }) => customer)).toEqual([...crm.records.customers.keys()])
})

test('children stop being diverged once the last that held the old id has changed', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO contacts VALUES (7, 'a', 1, NULL), (8, 'b', 1, NULL)`)
  const hub = await startHub(configOf(crm, { entities: [CUSTOMERS, CONTACTS] }), { dir })
  await hub.drained()
  run(`DELETE FROM customers; ${ADA}`)
  await hub.failing(/new id/)
  run("DELETE FROM contacts WHERE id = 7; UPDATE contacts SET email = 'c'")
  await hub.drained()
  expect([...crm.records.contacts.values()].map(({ customer }) => customer)).toEqual([...crm.records.customers.keys()])
})

test('a new id is no divergence once the children have gone, or before they are copied again', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO customers VALUES (2, 'Bob');
    INSERT INTO contacts VALUES (7, 'deleted', 1, NULL), (8, 'moved', 1, NULL), (9, 'freed', 1, NULL)`)
  const hub = await startHub(configOf(crm, { endpoint: MISSING, entities: [CUSTOMERS, CONTACTS] }), { dir })
  await hub.drained()
  run(`DELETE FROM contacts WHERE id = 7; UPDATE contacts SET customer_id = iif(id = 8, 2, NULL);
    DELETE FROM customers WHERE id = 1; INSERT INTO customers VALUES (1, 'Cy')`)
  await until(() => crm.names().includes('Cy'))
  await hub.drained()
  crm.records.customers.clear()
  await hub.admin('POST', '/pipelines/p/agents/api/resync', {})
  await until(() => [...crm.records.contacts.values()].some(({ customer }) => crm.records.customers.has(customer)))
  await hub.drained()
  expect((await hub.entities()).map(({ error }) => error)).toEqual([undefined, undefined])
})

test('a child whose parent never comes is sent by "--latest" once it names another', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO contacts VALUES (7, 'orphan', 404, NULL)`)
  const hub = await startHub(configOf(crm, { entities: [CUSTOMERS, CONTACTS] }), { dir })
  await hub.drained()
  run('UPDATE contacts SET customer_id = 1')
  await until(async () => (await hub.parked()).length === 2)
  expect((await hub.parked())[0].reason).toMatch(/--latest/)
  await hub.admin('POST', '/pipelines/p/agents/api/parked/replay', { latest: true })
  await until(async () => (await hub.parked()).length === 0)
  expect([...crm.records.contacts.values()]).toMatchObject([{ customer: 'cus_1' }])
})

test.each([
  [{ entities: [CONTACTS] }, /no entity of this target writes/],
  [{ entities: [CONTACTS, { ...CUSTOMERS, lane: 'other' }] }, /Put both entities in one lane/],
  [{ entities: [CONTACTS, CUSTOMERS], endpoint: { remoteId: false } }, /assigns no ids/],
  [{ endpoint: { remoteId: {} } }, /either "field" or "header"/],
  [{ endpoint: { routes: {} } }, /an Insert route whose path lacks it/],
  [{ endpoint: { batch: {} } }, /"batch.results"/],
  [{ endpoint: { remoteId: { field: 'id', lookup: { pathTemplate: '/customers', match: 'x' } } } }, /must hold \{id\}/],
  [{ endpoint: { remoteId: undefined, routes: undefined } }, /can't tell a Delete from an Update/],
])('check refuses %j', async (options, message) => {
  const config = configOf({ url: 'http://127.0.0.1:9' }, options)
  const { faults } = await checkConfig({ config, baseDir: createShop().dir, env: LOCAL_EGRESS })
  expect(faults.join()).toMatch(message)
})

test('an endpoint that only deletes gets only Deletes, unless the entity lists its operations', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO customers VALUES (2, 'Bob')`)
  const endpoint = {
    httpVerb: 'DELETE',
    routes: undefined,
    remoteId: undefined,
    bindings: [{ name: 'id', location: 'PATH' }],
    answers: [{ status: 404, outcome: 'missing' }],
  }
  const hub = await startHub(configOf(crm, { endpoint }), { dir })
  await hub.drained()
  run("UPDATE customers SET name = 'x'; DELETE FROM customers WHERE id = 2")
  await until(() => crm.calls.length > 0)
  expect(crm.calls.map(({ url }) => url)).toEqual(['/customers/2'])
  await hub.restart(
    configOf(crm, { endpoint, entities: [{ ...CUSTOMERS, operations: ['Insert', 'Update', 'Delete'] }] }),
  )
  run("UPDATE customers SET name = 'y'")
  await until(() => crm.calls.some(({ url }) => url === '/customers/1'))
})

test('a renamed endpoint creates no record a second time, and the printed id keeps its stored ids', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(ADA)
  const first = await startHub(configOf(crm), { dir })
  await first.drained()
  const renamed = (id) =>
    configOf(crm, { endpoint: { name: 'clients', id }, entities: [{ ...CUSTOMERS, target: 'crm.clients' }] })
  const stopped = await first.restart(renamed(undefined))
  const [, id] = /If it was renamed, give it id: "(.*?)"/.exec(await stopped.failing(/records again/))
  await stopped.restart(renamed(id))
  run("UPDATE customers SET name = 'Ada L'")
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Ada L'])
  expect(posts(crm)).toHaveLength(1)
})

test('with no lookup, a 404 delivers a Delete only once its route has deleted a record, also before a restart', async () => {
  const crm = await startCrm()
  const { dir, run } = createShop(`${ADA} INSERT INTO customers VALUES (2, 'Bob')`)
  const endpoint = routesWith({ Delete: { httpVerb: 'DELETE', pathTemplate: '/customer/{id}' } })
  const wrong = await startHub(configOf(crm, { endpoint }), { dir })
  await wrong.drained()
  run('DELETE FROM customers WHERE id = 1')
  await wrong.failing(/404.*has never deleted a record/)
  const right = await wrong.restart(configOf(crm))
  await expect.poll(crm.names, { timeout: 20_000 }).toEqual(['Bob'])
  await right.drained()

  const again = await right.restart(configOf(crm))
  crm.records.customers.clear()
  run('DELETE FROM customers')
  await until(() => crm.calls.at(-1).url === '/customers/cus_2')
  await again.drained()
})

test('check warns that a form would not clear a field, until its binding says what NULL becomes', async () => {
  const [crm, { dir }] = [await startCrm(), createShop()]
  const warningsFor = async (whenNull) => {
    const endpoint = crmEndpoint('customers', [{ ...optional('name'), whenNull }], { bodyType: 'FORM' })
    return (await checkConfig({ config: configOf(crm, { endpoint }), baseDir: dir, env: LOCAL_EGRESS })).warnings.join()
  }
  expect(await warningsFor(undefined)).toContain('keeps the old value when "name" becomes NULL')
  expect(await warningsFor('sendNull')).not.toContain('NULL')
})
