import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { lacks, sql, tempDir, until } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { follows, notFollowed, tables } from '../../support/patterns.js'

describe.skipIf(lacks('the console for whole schemas', 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test("a schema is mapped with one table's own settings, which a later save keeps", async () => {
    const dir = tempDir()
    const source = (text) => sql(join(dir, 'source.db'), text)
    source(`${tables('a', 'b', 'audit_1', 'people')}; ALTER TABLE people ADD ssn TEXT; CREATE TABLE keyless (x)`)
    const hub = await startHub({ admin: { port: 0 }, pipelines: [] }, { dir })
    const page = await openPage()
    await signIn(page, hub)
    await page.follow('New pipeline')
    const [from, to] = ['Source', 'Target target'].map(page.region)
    await page.field('Pipeline name').fill('p')
    await page.field('Plugin', from).selectOption('sqlite')
    await page.field('Database file', from).fill('source.db')
    await page.field('Database file', to).fill('target.db')
    await page.press('Map a table')
    await page.field('From').selectOption('main.people')
    await page.field('Keep ssn').uncheck()
    await page.opens('Child rows, key')
    await page.field('Rows that only the target has').selectOption('delete')
    await page.press('Map a whole schema')
    await page.press('Add a table')
    await page.field('Table 1').fill('audit_*')
    await page.press('Create pipeline')
    await follows(hub, 'main.a', 'main.b', 'main.people')
    expect(sql(join(dir, 'target.db'), 'SELECT * FROM people')).toEqual([{ id: 1, note: 'x' }])

    source('DROP TABLE b')
    const listed = page.getByRole('table', { name: 'Tables that are not followed' })
    await listed.getByText('dropped or renamed').waitFor()
    await page.confirms('Accept')
    await notFollowed(hub, { 'main.keyless': /key/ })

    await page.follow('Edit')
    await page.field('Source of note').selectOption('')
    await page.press('Add a table')
    await page.field('Table 2').fill('keyless')
    await page.press('Save')
    await notFollowed(hub, {})
    expect((await hub.admin('GET', '/pipelines/p/config')).json.targets[0].entities).toEqual([
      {
        source: 'main.people',
        target: 'main.people',
        columns: { ssn: null, note: null },
        otherColumns: 'match',
        extraRows: 'delete',
      },
      { source: 'main.*', target: 'main.*', exclude: ['audit_*', 'keyless'] },
    ])
    expect(page.errors).toEqual([])
  })

  test('a diverged or repairing entity makes its pipeline not green, and is not shown as an error', async () => {
    const dir = tempDir()
    sql(join(dir, 'source.db'), tables('a', 'b', 'c'))
    const hub = await startHub(onePipeline(sqliteSource(), [sqliteTarget([{ source: 'main.*', target: 'main.*' }])]), {
      dir,
    })
    await follows(hub, 'main.a', 'main.b', 'main.c')
    const error = 'main.b was truncated. Run "courier resync p/db main.b", or "courier accept p/db main.b".'
    let states = [{ state: 'repairing' }, { state: 'diverged', error }]
    const page = await openPage()
    // A real repair of a small table is over before a page can show it.
    await page.route(/\/pipelines(\/p)?$/, async (route) => {
      const { json } = await hub.admin('GET', new URL(route.request().url()).pathname)
      for (const [index, state] of states.entries()) Object.assign([json].flat()[0].entities[index], state)
      await route.fulfill({ json })
    })
    await signIn(page, hub)
    await page.locator('.card .badge.warn', { hasText: 'diverged' }).waitFor()
    await page.getByRole('heading', { name: 'p', exact: true }).click()
    const notice = page.getByRole('alert').filter({ hasText: 'goes on streaming' })
    await notice.getByText('main.b was truncated. Press "Copy again", or "Accept".').waitFor()
    expect(await notice.getByRole('button').allInnerTexts()).toEqual(['Accept the difference'])
    const badges = page.getByRole('table', { name: 'Entities' }).locator('.badge')
    expect(await badges.allInnerTexts()).toEqual(['repairing', 'diverged', 'streaming'])

    states = states.slice(0, 1)
    await until(async () => (await page.locator('.badge.busy', { hasText: 'repairing' }).count()) === 2)
    expect([await notice.count(), page.errors]).toEqual([0, []])
  })
})
