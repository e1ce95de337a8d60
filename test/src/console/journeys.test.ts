import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { lacks, sql, tempDir, until } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { call, startHub } from '../../support/hub.js'
import { courier, runHub, writeConfig } from '../../support/process.js'

const EMPTY = { admin: { port: 0 }, pipelines: [] }
const MARKUP = '<img src=x onerror="document.title=1">'

const openApi = (url) => `
openapi: 3.1.0
info: { title: CRM }
servers: [{ url: "${url}" }]
components: { securitySchemes: { key: { type: http, scheme: bearer } } }
paths:
  /notes:
    post: { operationId: addNote }
  /people/{id}:
    get: {}
    put:
      operationId: savePerson
      parameters: [{ name: id, in: path, schema: { type: integer } }]
      requestBody:
        content:
          application/json:
            schema: { required: [fullName], properties: { fullName: { type: string } } }
`

describe.skipIf(lacks('the console journeys', 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test('from an empty hub to rows in SQLite that can be updated and deleted, under a renamed key', async () => {
    const dir = writeConfig(tempDir(), EMPTY)
    const hub = await runHub(dir)
    const page = await openPage()
    await page.goto(/http\S+/.exec((await courier(dir, 'console')).stdout)[0])
    await page.sees('No pipelines yet')

    await page.follow('Access')
    await page.field('Token name').fill('devices')
    await page.press('Create token')
    const token = await page.field('The token devices').locator('pre').innerText()

    await page.follow('Inbound')
    await page.follow('New collection')
    await page.field('Name').fill('shop')
    await page.press('Save')
    await page.follow('+ New endpoint')
    await page.heading('New endpoint')
    await page.field('Name').fill('orders')
    const payload = '{"id": 7, "total": 12.5, "buyer": {"city": "Oslo"}}'
    await page.field('Sample payload').fill(payload)
    await page.press('Propose bindings')
    expect(await page.field('id is the key').isChecked()).toBe(true)
    await page.field('Binding 1').fill('')
    await page.field('Binding 1').pressSequentially('total_no')
    await page.field('The row').getByText('total_no').waitFor()
    expect(await page.field('The row').innerText()).toMatch(/total_no\s+7\s+total\s+12\.5.*city\s+Oslo/s)
    await page.press('Save')
    await page.sees('No pipeline serves this collection yet')
    await page.press('Add update and delete endpoints')
    await page.sees('orders-delete')

    await page.follow('Pipelines')
    await page.follow('New pipeline')
    await page.field('Pipeline name').fill('intake')
    await page.field('Port').fill('0')
    await page.field('shop').check()
    await page.field('Database file').fill('shop.db')
    await page.press('Map a table')
    await page.field('From').selectOption('shop.orders')
    await page.press('Map them here too')
    await page.press('Create pipeline')
    const url = await page.getByText('listening on').locator('code').innerText()
    expect((await call(`${url}/shop/orders`, { token, body: JSON.parse(payload) })).status).toBe(202)
    const counted = page.getByRole('table', { name: 'Entities' }).getByRole('cell').nth(3)
    await until(async () => (await counted.innerText()) === '1')

    await page.goto('about:blank')
    await hub.kill('SIGTERM')
    const again = await runHub(dir)
    await signIn(page, again)
    await page.sees('intake')
    const send = (method, path, body) => call(`${again.url}/shop/orders${path}`, { method, token, body })
    await send('POST', '', { ...JSON.parse(payload), id: 8 })
    await send('PUT', '/8', { total: 1, buyer: { city: 'Rome' } })
    await send('DELETE', '/7')
    await again.drained('intake')
    expect(sql(join(dir, 'shop.db'), 'SELECT total_no, buyer_city FROM orders')).toMatchObject([{ buyer_city: 'Rome' }])
    expect(page.errors).toEqual([])
  })

  test('from an OpenAPI file to a parked row and its replay, with markup shown as text', async () => {
    const api = await startApi(({ body }) => (body.includes('img') ? { status: 422, body: `no ${MARKUP}` } : 200))
    const dir = tempDir()
    const db = join(dir, 'people.db')
    sql(db, 'CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL)')
    sql(db, `INSERT INTO people VALUES (1, 'Ada'), (2, '${MARKUP}')`)
    writeFileSync(join(dir, 'crm.yaml'), openApi(api.url))
    let hub = await startHub(EMPTY, { dir })
    await hub.admin('POST', '/api-tokens', { name: MARKUP })
    const page = await openPage()
    await signIn(page, hub)

    await page.follow('Outbound')
    await page.follow('Import')
    await page.locator('input[type=file]').setInputFiles(join(dir, 'crm.yaml'))
    await page.press('List the operations')
    await page.field('/people').check()
    await page.opens('Left out')
    await page.sees('since it only reads: GET /people/{id}')
    await page.press('Import 1 operation')
    await page.field('Secrets to enter').getByRole('link').click()
    await page.field('Token').fill('crm-secret')
    await page.saves()
    expect((await hub.admin('GET', '/api-agent/endpoints')).json).toHaveLength(1)
    await page.follow('PUT savePerson')
    await page.field('id').fill('9')
    await page.field('fullName').fill('Test')
    await page.field('Update request').getByText(`PUT ${api.url}/people/9`).waitFor()
    await page.press('Send test request')
    await page.sees('200 delivered')
    expect(api.calls).toMatchObject([{ url: '/people/9', headers: { authorization: 'Bearer crm-secret' } }])
    expect(await page.content()).not.toContain('crm-secret')

    await page.follow('Pipelines')
    await page.follow('New pipeline')
    const [source, target] = ['Source', 'Target target'].map(page.region)
    await page.field('Pipeline name').fill('publish')
    await page.field('Plugin', source).selectOption('sqlite')
    await page.field('Database file', source).fill('people.db')
    await page.field('Plugin', target).selectOption('courier')
    await page.opens('Delivery')
    await page.field('When a row is rejected').selectOption('park')
    await page.press('Map a table')
    await page.field('From').selectOption('main.people')
    await page.field('To').selectOption('crm.savePerson')
    await page.field('Source of fullName').selectOption('name')
    await page.field('Delete').uncheck()
    await page.press('Create pipeline')
    const parked = page.getByRole('table', { name: 'Parked rows' })
    await parked.getByText(`no ${MARKUP}`).waitFor()
    await page.opens('Insert id=2')
    expect(await parked.locator('dd').allInnerTexts()).toEqual(['2', MARKUP])
    expect(await page.locator('img').count()).toBe(0)

    await page.goto('about:blank')
    hub = await hub.restart()
    await signIn(page, hub)
    await page.follow('Access')
    await page.sees(MARKUP)
    await page.follow('Outbound')
    await page.follow('PUT savePerson')
    await page.sees('200 delivered')
    await page.follow('Pipelines')
    await page.getByRole('heading', { name: 'publish' }).click()
    api.respond = () => 200
    await page.press('Replay the Insert of main.people id=2')
    await parked.waitFor({ state: 'detached' })
    expect(api.accepted().map((sent) => sent.json().fullName)).toEqual(['Test', 'Ada', MARKUP])
    expect([await page.title(), page.errors]).toEqual(['Courier', []])
  })
})
