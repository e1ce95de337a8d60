import { createHmac } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { lacks, until } from '../../support/basics.js'
import { accessibilityViolations, openPage, signIn } from '../../support/browser.js'
import { onePipeline, sqliteTarget } from '../../support/configs.js'
import { call, startHub } from '../../support/hub.js'

async function consoleWith(direction, collection, endpoints) {
  const hub = await startHub({ admin: { port: 0 }, pipelines: [] })
  expect((await hub.admin('POST', '/api-agent/bundles', { direction, collection, endpoints })).status).toBe(201)
  const page = await openPage()
  await signIn(page, hub)
  await page.follow(direction === 'inbound' ? 'Inbound' : 'Outbound')
  return { hub, page, stored: async (path) => (await hub.admin('GET', `/api-agent/${path}`)).json }
}

describe.skipIf(lacks("the console's editors of definitions", 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test('a secret is replaced whole, and consent to a new address covers only the one on screen', async () => {
    const [api, moved] = [await startApi(() => 401), await startApi()]
    const collection = { name: 'crm', baseUrl: api.url, auth: { type: 'Bearer', token: 'old' } }
    const { hub, page, stored } = await consoleWith('outbound', collection, [
      { name: 'ping', headers: [{ name: 'X-Key', value: 'k' }] },
    ])
    await page.follow('crm')
    await page.press('Replace: Token')
    await page.saves()
    await hub.admin('POST', '/api-agent/endpoints/crm.ping/test', {})
    await page.press('Replace: Token')
    await page.field('Token').pressSequentially('new')
    await page.saves()

    const released = {}
    await page.follow('POST ping')
    api.respond = () => new Promise((resolve) => Object.assign(released, { resolve }))
    await page.press('Send test request')
    await page.sees("Waiting for the API's response")
    await expect.poll(() => api.calls.length, { timeout: 15_000 }).toBe(2)
    released.resolve(401)
    await page.getByText('401 credential refused').nth(1).waitFor()
    expect(api.calls.map(({ headers }) => headers.authorization)).toEqual(['Bearer old', 'Bearer new'])

    await page.field('Header name').fill('X-Other')
    await page.press('Save')
    await page.group('Header 1').getByText('Enter this secret again').waitFor()
    await page.confirms('Discard', 'Discard changes')

    await page.follow('crm')
    await page.field('Base URL').fill('https://mistyped.example')
    await page.getByRole('button', { name: 'Save' }).dblclick()
    await page.sees('mistyped.example')
    await page.field('Base URL').fill(moved.url)
    expect(await page.getByRole('button', { name: 'Do it anyway' }).count()).toBe(0)
    await page.press('Save')
    await page.press('Do it anyway')
    await page.sees('the header X-Key')
    expect(await page.field('Secrets to enter').innerText()).toBe('crm: Token\nping: the header X-Key')
    expect((await stored('collections/crm')).baseUrl).toBe(moved.url)

    await page.follow('POST ping')
    await page.heading('crm / ping')
    expect(await page.confirms('Delete')).toContain('"ping" of crm')
    await page.heading('crm')
    await page.follow('+ New endpoint')
    await page.heading('New endpoint')
    await page.field('Name').fill('ping')
    await page.field('Path').pressSequentially('/{__operation}')
    await page.field('Delete request').getByText(`${moved.url}/Delete`).waitFor()
    await page.press('Save')
    await page.sees('No test request has been sent yet')
    expect(page.errors).toEqual([])
  })

  test("routes, ids, batches and response rules need no JSON, and a save never erases another's", async () => {
    const bindings = [{ name: 'id', location: 'PATH' }, { name: 'note' }]
    const { hub, page, stored } = await consoleWith('outbound', { name: 'crm', baseUrl: 'https://crm.example' }, [
      { name: 'people', bindings },
    ])
    await page.follow('POST people')
    for (const section of ['Routes', 'Assigned ids', 'Batches', 'Reading the response']) await page.opens(section)
    await page.field('Send each operation its own way').check()
    for (const [operation, verb] of [
      ['Update', 'PATCH'],
      ['Delete', 'DELETE'],
    ]) {
      await page.field(`${operation} has its own request`).check()
      const route = page.group(`Settings: ${operation} has its own request`)
      await page.field('Verb', route).selectOption(verb)
      await page.field('Path', route).fill('/people/{id}')
    }
    await page.field('Send all bindings').last().uncheck()
    for (const name of ['id', 'note']) await page.field(name, page.group('Send only these bindings')).uncheck()
    await page.field('Ids of records').selectOption('own')
    await page.field('Response field with the id').fill('id')
    await page.field('Send rows in batches').check()
    await page.field('Field that holds the array').fill('records')
    await page.field('Constants beside the array').selectOption('Fields')
    await page.press('Add a field')
    await page.field('Field 1: name').fill('allOrNone')
    await page.field('Field 1: value: type').selectOption('False')
    await page.field('Read a result for each row').check()
    await page.press('Add a rule', page.getByRole('group', { name: 'Response rules' }).last())
    await page.field('If this field').fill('code')
    await page.field('Equals').selectOption('Number')
    await page.field('Equals').fill('9007199254740993')
    await page.field('Then the row').selectOption('retry')
    await page.press('Save')
    await page.getByRole('alert').getByText('would be rounded').waitFor()
    await page.field('Equals').fill('42')

    await hub.admin('PUT', '/api-agent/endpoints/crm.people', {
      ...(await stored('endpoints/crm.people')),
      description: 'Theirs',
    })
    await page.press('Save')
    await page.press('Add my changes to theirs')
    await page.sees('Set: Description')
    await page.saves()
    expect(await stored('endpoints/crm.people')).toMatchObject({
      description: 'Theirs',
      routes: {
        Update: { httpVerb: 'PATCH', pathTemplate: '/people/{id}' },
        Delete: { httpVerb: 'DELETE', bindings: [] },
      },
      remoteId: { field: 'id' },
      batch: { envelope: 'records', fields: { allOrNone: false }, results: {} },
      answers: [{ field: 'code', equals: 42, outcome: 'retry' }],
    })
    expect(page.errors).toEqual([])
  })

  test('a polled endpoint and a CSV endpoint are made with controls alone, and work', async () => {
    const api = await startApi(({ url }) => ({
      body: url.includes('after=2') ? { data: [{ id: 2 }] } : { data: [{ id: 1 }], next: '2' },
    }))
    const collection = { name: 'crm', baseUrl: api.url }
    const hub = await startHub({ admin: { port: 0 }, pipelines: [] })
    await hub.admin('POST', '/api-tokens', { name: 'office', permissionScopes: ['gluesync.https_agent'] })
    await hub.admin('POST', '/api-agent/inbound/collections', collection)
    const page = await openPage()
    await signIn(page, hub)
    await page.follow('Inbound')
    const begin = async (name, sample) => {
      await page.follow('+ New endpoint')
      await page.heading('New endpoint')
      await page.field('Name').fill(name)
      await page.field('Sample payload').fill(sample)
      await page.press('Propose bindings')
      await page.field('Binding 1').waitFor()
    }

    await begin('prices', '{"price": 1.5}')
    await page.opens('Body, bulk and CSV')
    await page.field('Body').selectOption('CSV')
    await page.field('Say how CSV files are written').check()
    await page.field('Decimal mark').selectOption(',')
    await page.field('Sample payload').fill('sku;price\na;1.234,5')
    await page.field('The row').getByText('1234.5').waitFor()
    await page.press('Save')
    await page.heading('crm / prices')

    await begin('people', '{"id": 1}')
    await page.opens('Polling')
    await page.field('Fetch rows from an API').check()
    await page.field('Field that lists the items').fill('data')
    await page.field('Say how to reach the next page').check()
    await page.field('Cursor field').fill('next')
    await page.field('Cursor parameter').fill('after')
    await page.press('Save')
    await page.heading('crm / people')
    const source = { plugin: 'courier', config: { inboundPort: 0, inboundCollection: 'crm' } }
    await hub.admin(
      'POST',
      '/pipelines',
      onePipeline(source, [sqliteTarget([{ source: 'crm.people', target: 'main.people' }])]).pipelines[0],
    )
    await until(async () => (await hub.entities())[0].counts.delivered === 2)
    expect(page.errors).toEqual([])
  })

  test('a signed collection says so, and a rotation keeps the secret that stays on screen', async () => {
    const collection = { name: 'hooks', verify: { scheme: 'github', secret: 'old' } }
    const { hub, page } = await consoleWith('inbound', collection, [{ name: 'push', bindings: ['ref'] }])
    await page.follow('POST push')
    await page.sees('without its signature gets 401')
    expect(await page.field('As a curl line').count()).toBe(0)
    await page.follow('hooks signed')
    await page.press('Add another, to rotate')
    await page.field('Signing secret 2').fill('new')
    await page.saves()
    await page.press('Remove: Signing secret')
    await page.field('Name').fill('renamed')
    await page.saves()

    const source = { plugin: 'courier', config: { inboundPort: 0, inboundCollection: 'renamed' } }
    const { url } = (await hub.admin('POST', '/pipelines', { name: 'p', source })).json.source
    const body = '{"ref": "main"}'
    const signed = (secret) => ({
      'x-hub-signature-256': `sha256=${createHmac('sha256', secret).update(body).digest('hex')}`,
    })
    const statuses = ['old', 'new'].map(
      async (secret) => (await call(`${url}/hooks/push`, { body, headers: signed(secret) })).status,
    )
    expect(await Promise.all(statuses)).toEqual([401, 202])

    await page.follow('Access')
    await page.field('Token name').fill('devices')
    await page.press('Create token')
    await page.field('User name').fill('ada')
    await page.press('Add user')
    await page.field('Role of ada').waitFor()
    expect(await page.field('The token devices').count()).toBe(1)
    await page.getByRole('button', { name: 'Rotate devices' }).dblclick()
    await page.sees('goes on working for 24 more hours')
    expect(await accessibilityViolations(page)).toEqual([])
    await page.keyboard.press('Escape')
    expect((await hub.admin('GET', '/api-tokens')).json.filter(({ name }) => name === 'devices')).toHaveLength(1)
    expect(page.errors).toEqual([])
  })
})
