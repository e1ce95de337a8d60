import { exec } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { describe, expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { lacks, sql, tempDir, until } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { startHub } from '../../support/hub.js'

/** Reaches a control with the Tab key alone. */
async function tabTo(page, control) {
  for (let presses = 0; !(await control.evaluate((element) => element === document.activeElement)); presses++) {
    expect(presses).toBeLessThan(60)
    await page.keyboard.press('Tab')
  }
}

const enter = (page, control) => tabTo(page, control).then(() => page.keyboard.press('Enter'))

describe.skipIf(lacks("the console's ways to start", 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test('each way to start leads to a delivered row, the last by keyboard, and the export holds all three', async () => {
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
    await page.press('Leave that out there too')
    await page.press('Create pipeline')
    await promisify(exec)(`${await page.field('As a curl line').locator('pre').innerText()} --fail --noproxy '*'`)
    await hub.drained('events')
    expect(sql(join(dir, 'events.db'), 'SELECT * FROM events').map(Object.keys)).toEqual([['id', 'total']])

    sql(
      join(dir, 'crm.db'),
      `CREATE TABLE people (id INTEGER PRIMARY KEY, "full name" TEXT); INSERT INTO people VALUES (1, 'Ada')`,
    )
    await page.follow('Pipelines')
    await page.follow('Send a table to an API')
    await page.field('Database file').fill('crm.db')
    await page.field('Table').selectOption('main.people')
    await page.field('URL').fill(`${api.url}/v1/people`)
    await page.field('Requests').selectOption('rest')
    await page.field('Send a credential').check()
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
    await page.sees(/^Saved\..*resync/)
    await page.press('Pause')
    await page.sees('Resume')

    await enter(page, page.getByRole('link', { name: 'Pipelines' }))
    await enter(page, page.getByRole('link', { name: 'Copy a database' }))
    await tabTo(page, page.field('Database file', page.region('From')))
    await page.keyboard.type('crm.db')
    await tabTo(page, page.field('Database file', page.region('To')))
    await page.keyboard.type('copy.db\n')
    await enter(page, page.getByRole('button', { name: 'Create pipeline' }))
    await page.sees('main.people → main.people')
    await hub.drained('copy')
    expect(sql(join(dir, 'copy.db'), 'SELECT * FROM people')).toEqual([{ id: 1, 'full name': 'Ada' }])

    await page.follow('Pipelines')
    const [download] = await Promise.all([page.waitForEvent('download'), page.press('Export')])
    const exported = readFileSync(await download.path(), 'utf8')
    expect(exported).toBe((await hub.admin('GET', '/export')).text)
    expect(exported).toMatch(/name: events.*startPaused: true.*name: copy/s)
    expect([await page.field('Unsaved changes').count(), page.errors]).toEqual([0, []])
  })
})
