import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { lacks, sql, tempDir } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { onePipeline, sqliteSource, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

const BIG = '9007199254740993'

async function editing(tables, entities) {
  const dir = tempDir()
  for (const [name, text] of Object.entries(tables)) sql(join(dir, `${name}.db`), text)
  const hub = await startHub({ admin: { port: 0 }, pipelines: [] }, { dir })
  await hub.admin('POST', '/pipelines', onePipeline(sqliteSource(), [sqliteTarget(entities)]).pipelines[0])
  const page = await openPage()
  await signIn(page, hub)
  await page.getByRole('heading', { name: 'p', exact: true }).click()
  await page.follow('Edit')
  const saved = async () => {
    await page.press('Save')
    await page.heading('p')
    return (await hub.admin('GET', '/pipelines/p/config')).json.targets[0].entities
  }
  return { dir, hub, page, saved }
}

describe.skipIf(lacks('the console for computed columns', 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test("the editor shows what an entity with each copies, and a save keeps that entity's settings", async () => {
    const entity = {
      source: 'main.t',
      target: 'main.tags',
      each: 'tags',
      key: ['id', 'tag'],
      filter: '[1, 2].exists(n, n == id)',
      columns: { tag: { expr: 'item.name', type: 'text' } },
    }
    const source = 'CREATE TABLE t (id INTEGER PRIMARY KEY, tags TEXT, note TEXT)'
    const target = 'CREATE TABLE tags (id INTEGER, tag TEXT, note TEXT, PRIMARY KEY (id, tag))'
    const { page, saved } = await editing({ source, target }, [entity])
    expect(await page.field('Source of note').inputValue()).toBe('')
    await page.field('Source of note').selectOption('note')
    expect(await saved()).toEqual([{ ...entity, columns: { ...entity.columns, note: 'note' } }])
    expect(page.errors).toEqual([])
  })

  test('columns, rules and filters are stored as they were entered, and an error is shown at its field', async () => {
    const source = `CREATE TABLE customers (id INTEGER PRIMARY KEY, email TEXT, phone TEXT, ssn TEXT, cents INTEGER);
      INSERT INTO customers VALUES (${BIG}, 'a@example.com', '1', 'secret', 250), (9007199254740992, 'b', '2', 'secret', 1)`
    const { dir, hub, page, saved } = await editing(
      { source, target: 'CREATE TABLE customers (id INTEGER PRIMARY KEY)' },
      [],
    )
    await page.press('Map a table')
    await page.field('From').selectOption('main.customers')
    await page.field('To').fill('main.x')
    await page.field('Keep ssn').uncheck()
    await page.field('To').fill('')
    await page.field('To').pressSequentially('main.customers_eu')

    await page.field('Name of phone').fill('')
    await page.field('Name of phone').pressSequentially('email')
    await page.press('Save')
    await page.getByRole('alert').getByText('"email" is used twice').waitFor()
    await page.field('Name of phone').fill('email2')

    await page.press('Add a computed column')
    await page.field('Target column').fill('price')
    await page.field('Expression').fill('decimal(cent) / 100')
    await page
      .locator('.field', { has: page.field('Expression') })
      .getByText(/at 1:9.*"cent"/)
      .waitFor()
    await page.field('Expression').fill('decimal(cents) / 100')
    await page.field('Rows to deliver').selectOption('conditions')
    await page.field('Value').fill(BIG)
    await page.field('Result').getByText('2.5', { exact: true }).waitFor()

    await page.opens('Try a row of your own')
    await page.field('id', page.group('Your row')).fill(BIG)
    await page.field('cents', page.group('Your row')).pressSequentially('1999\n')
    await page.field('Result').getByText('19.99').waitFor()

    await page.opens('Delivery')
    await page.field('Most parked rows').fill('many')
    await page.opens('Delivery')
    await page.press('Save')
    await page.getByRole('alert').getByText('db › Delivery › Most parked rows').waitFor()
    await expect.poll(() => page.field('Most parked rows').evaluate((box) => box === document.activeElement)).toBe(true)
    await page.field('Most parked rows').fill('')

    expect(await saved()).toEqual([
      {
        source: 'main.customers',
        target: 'main.customers_eu',
        columns: { ssn: null, email2: 'phone', price: { expr: 'decimal(cents) / 100' } },
        otherColumns: 'match',
        filter: [{ column: 'id', op: 'eq', value: BIG }],
      },
    ])
    await hub.drained()
    const [row, ...others] = sql(join(dir, 'target.db'), 'SELECT * FROM customers_eu')
    expect([Object.keys(row).sort(), others, page.errors]).toEqual([['email', 'email2', 'id', 'price'], [], []])
  })
})
