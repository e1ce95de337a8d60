import { exec } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import pg from 'pg'
import { describe, expect, onTestFinished, test } from 'vitest'
import { DEFAULT_PORT } from '../../../plugins/courier/definitions/defaults.js'
import { startApi } from '../../support/api.js'
import { lacks, sql, tempDir, until } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { call, LOCAL_EGRESS, startHub } from '../../support/hub.js'
import { lacksPostgres, startPostgres } from '../../support/postgres.js'
import { runHub, writeConfig } from '../../support/process.js'

const PEOPLE = 'CREATE TABLE people (id INTEGER PRIMARY KEY, "full name" TEXT)'

/** Reaches a control with the Tab key alone. */
async function tabTo(page, control) {
  for (let presses = 0; !(await control.evaluate((element) => element === document.activeElement)); presses++) {
    expect(presses).toBeLessThan(60)
    await page.keyboard.press('Tab')
  }
}

const enter = (page, control) => tabTo(page, control).then(() => page.keyboard.press('Enter'))

describe.skipIf(lacks("the console's ways to start", 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test('each way to start leads to a delivered row, the last by keyboard, and their export runs in an empty folder', async () => {
    const [api, dir] = [await startApi(), tempDir()]
    const hub = await startHub({ admin: { port: 0 }, pipelines: [] }, { dir })
    const page = await openPage()
    await signIn(page, hub)

    await page.getByRole('link', { name: /^Receive webhooks/ }).click()
    await page.field('Sample payload').fill('{"id": 7, "total": 12.5, "ssn": "1"}')
    await page.press('Continue')
    await page.sees('"Database file" is missing')
    await page.field('Database file').fill('events.db')
    await page.press('Continue')
    await page.field('Port').fill('0')
    await page.field('Keep ssn').first().uncheck()
    await page.field('Name of total').first().fill('amount')
    await page.field('To').first().fill('main.received')
    await page.press('Map them like this one')
    await page.press('Create pipeline')
    const token = await page.field('The token events').locator('pre').innerText()
    await promisify(exec)(`${await page.field('As a curl line').locator('pre').innerText()} --fail --noproxy '*'`)
    await call(`${hub.hub.listeners[0].url}/events/1`, { method: 'PUT', token, body: { total: 3, ssn: '2' } })
    await hub.drained('events')
    expect(sql(join(dir, 'events.db'), 'SELECT * FROM received')).toEqual([{ id: 1, amount: 3 }])

    sql(join(dir, 'crm.db'), `${PEOPLE}; INSERT INTO people VALUES (1, 'Ada')`)
    await page.follow('Pipelines')
    await page.follow('Send a table to an API')
    await page.field('Database file').fill('crm.db')
    await page.field('Table').selectOption('main.people')
    await page.field('URL').fill(`${api.url}/v1/people?api_key=1`)
    await page.press('Continue')
    await page.sees('Leave "api_key" out')
    await page.field('URL').fill(`${api.url}/v1/people`)
    await page.field('Requests').selectOption('rest')
    await page.field('Send a credential').check()
    await page.press('Continue')
    await page.sees('Bearer needs')
    await page.field('Token').fill('crm-secret ')
    await page.sees('ends with a space')
    await page.field('Token').fill('crm-secret')
    await page.press('Continue')
    await page.field('Request').getByText(`PUT ${api.url}/v1/people/1`).waitFor()
    expect(api.calls).toEqual([])
    await page.press('Create pipeline')
    await until(() => api.calls.length > 0)
    expect(api.calls).toMatchObject([{ body: '{"full name":"Ada"}', headers: { authorization: 'Bearer crm-secret' } }])
    await page.field('Key to trace').fill('id=1')
    await hub.drained('publish')
    await until(async () =>
      (await hub.admin('GET', '/pipelines/publish/trace?key=id%3D1')).json.changes.some(
        ({ state }) => state === 'delivered',
      ),
    )
    await page.press('Trace')
    expect(await page.confirms('Send again')).toContain('main.people id=1')
    await until(() => api.calls.length === 2)
    await page.follow('Edit')
    await page.field('Source of column_2').selectOption('id')
    await page.press('Save')
    await page.sees(/The mapping of "column_2" changed\..*"Copy again"/)
    await page.press('Pause')
    await page.sees('Resume')

    await enter(page, page.getByRole('link', { name: 'Pipelines' }))
    await enter(page, page.getByRole('link', { name: 'Copy a database' }))
    await tabTo(page, page.field('Database file', page.region('From')))
    await page.keyboard.type('typo.db')
    await tabTo(page, page.field('Database file', page.region('To')))
    await page.keyboard.type('copy.db\n')
    await page.sees('No table was found there')
    await tabTo(page, page.field('Database file', page.region('From')))
    await page.keyboard.type('crm.db\n')
    await enter(page, page.getByRole('button', { name: 'Create pipeline' }))
    await page.sees('main.people → main.people')
    await hub.drained('copy')
    expect(sql(join(dir, 'copy.db'), 'SELECT * FROM people')).toEqual([{ id: 1, 'full name': 'Ada' }])

    await page.follow('Pipelines')
    const [download] = await Promise.all([page.waitForEvent('download'), page.press('Export')])
    const exported = readFileSync(await download.path(), 'utf8')
    expect([await page.field('Unsaved changes').count(), page.errors]).toEqual([0, []])

    const elsewhere = writeConfig(tempDir(), exported)
    sql(join(elsewhere, 'crm.db'), `${PEOPLE}; INSERT INTO people VALUES (2, 'Bob')`)
    const [, variable] = /^# +(COURIER_\w+)$/m.exec(exported)
    const moved = await runHub(elsewhere, { env: { ...LOCAL_EGRESS, [variable]: 'moved-secret' } })
    expect((await moved.send('POST', '/events', { id: 5, total: 1, ssn: '3' }, { token })).status).toBe(202)
    await Promise.all([moved.drained('events'), moved.drained('copy')])
    expect(sql(join(elsewhere, 'events.db'), 'SELECT * FROM received')).toEqual([{ id: 5, amount: 1 }])
    expect(sql(join(elsewhere, 'copy.db'), 'SELECT id FROM people')).toEqual([{ id: 2 }])
    expect(await moved.entities('publish')).toMatchObject([{ state: 'paused' }])
    await moved.admin('POST', '/pipelines/publish/agents/api/resume')
    await until(() => api.calls.length === 3)
    expect(api.calls[2]).toMatchObject({ url: '/v1/people/2', headers: { authorization: 'Bearer moved-secret' } })
  })

  test.skipIf(lacksPostgres('a copy of a database'))('a copy of a database takes every schema', async () => {
    const server = await startPostgres()
    onTestFinished(server.remove)
    const url = server.url('postgres')
    const client = new pg.Client(url)
    await client.connect()
    await client.query(`CREATE SCHEMA audit; CREATE TABLE audit.people (id int PRIMARY KEY); ${PEOPLE}`)
    await client.end()
    const hub = await startHub({ admin: { port: 0 }, pipelines: [] })
    const page = await openPage()
    await signIn(page, hub)
    await page.getByRole('link', { name: /^Copy a database/ }).click()
    await page.field('Plugin', page.region('From')).selectOption('postgres')
    await page.field('Database URL').fill(url)
    await page.field('Database file').fill('copy.db')
    await page.press('Continue')
    await page.press('Create pipeline')
    await page.heading('copy')
    await hub.drained('copy')
    expect((await hub.entities('copy')).map(({ target }) => target).sort()).toEqual([
      'main.audit_people',
      'main.people',
    ])
  })

  test('a starter leaves nothing behind until its pipeline exists, and its endpoint can gain a field', async () => {
    const hub = await startHub({ admin: { port: 0 }, pipelines: [] })
    const page = await openPage()
    await signIn(page, hub)
    const get = async (path) => (await hub.admin('GET', path)).json
    const made = async () => [
      ...(await get('/api-agent/inbound/collections')).map(({ id }) => id),
      ...(await get('/api-tokens'))
        .filter(({ name, state }) => name === 'events' && state === 'active')
        .map(({ collections }) => collections),
    ]
    const begin = async (meanwhile = undefined) => {
      await page.getByRole('link', { name: /^Receive webhooks/ }).click()
      await page.field('Sample payload').fill('{"id": 7, "note": "short"}')
      await page.field('Database file').fill('events.db')
      await meanwhile?.()
      await page.press('Continue')
    }
    await begin()
    await page.sees('The mapping is valid')
    await page.confirms('Discard', 'Discard changes')
    // No test may listen on the default port, so the list only claims that a pipeline does.
    const listening = [{ source: { url: `http://127.0.0.1:${DEFAULT_PORT}` } }]
    await begin(() => page.route('**/pipelines', (route) => route.fulfill({ json: listening })))
    expect(await page.field('Port').inputValue()).toBe(String(DEFAULT_PORT + 1))
    await page.unrouteAll()
    await page.field('Port').fill('70000')
    expect(await made()).toEqual([])
    await page.press('Create pipeline')
    await page.getByRole('alert').getByText('Source › Port').waitFor()
    expect(await made()).toEqual([])
    await page.field('Port').fill('0')
    await page.press('Create pipeline')
    const token = await page.field('The token events').locator('pre').innerText()
    expect(await made()).toEqual(['events', ['events']])
    await hub.drained('events')

    await page.follow('Pipelines')
    await begin()
    await page.sees('"events" is taken')
    await page.confirms('Discard', 'Discard changes')
    await page.follow('Inbound')
    await page.follow('events')
    await page.press('Delete')
    await page.sees('The pipeline "events" serves this collection')

    await page.follow('POST events')
    await page.field('Sample payload').fill('{"id": 7, "phone": "5"}')
    await page.press('Propose bindings')
    expect(await page.field('phone is required').isChecked()).toBe(false)
    await page.press('Save')
    const [statement] = /ALTER TABLE .*;/.exec(await page.getByRole('alert').innerText())
    sql(join(hub.dir, 'events.db'), statement)
    await page.saves()
    await page.press('Add it there too')
    await page.getByText('has no binding for phone').waitFor({ state: 'detached' })
    const row = { id: 1, note: 'n'.repeat(300), phone: '6' }
    expect((await hub.send('PUT', '/events/1', row, { token })).status).toBe(202)
    await hub.drained('events')
    expect(sql(join(hub.dir, 'events.db'), 'SELECT * FROM events')).toEqual([row])

    // The token has not been put away, and a reload would lose it.
    const asks = await page.evaluate(() => !dispatchEvent(new Event('beforeunload', { cancelable: true })))
    expect([asks, page.errors]).toEqual([true, []])
  })
})
