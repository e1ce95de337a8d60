import { describe, expect, onTestFinished, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { lacks, until } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { httpSource, httpTarget, onePipeline, orderEntities } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, startPostgres } from '../../support/postgres.js'

describe.skipIf(lacks("a pipeline's page", 'chromium'))('in a browser', { timeout: 90_000 }, () => {
  test('a dialog discards the row that it names while the list moves, and rows page and are traced', async () => {
    const api = await startApi(() => 422)
    const hub = await startHub(
      onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders'), { delivery: { onRejected: 'park' } })]),
    )
    for (let id = 1; id <= 23; id++) await hub.send('POST', `/shop/orders/${id}`, { note: `note ${id}` })
    await until(async () => (await hub.parked()).length === 23)
    const page = await openPage()
    await signIn(page, hub)
    await page.sees('needs attention')
    await page.sees('To see why, look under "Parked rows"')
    await page.getByRole('heading', { name: 'p', exact: true }).click()
    await page.press('Next')
    await page.sees('21 to 23 of 23')

    await page.getByRole('button', { name: 'Discard the Insert of shop.create id=22' }).dblclick()
    await page.getByRole('dialog').getByText('note 22').waitFor()
    api.respond = () => 204
    await hub.admin('POST', '/pipelines/p/agents/api/parked/replay', { ids: [(await hub.parked())[6].id] })
    await page.sees('21 to 22 of 22')
    await page.press('Discard', page.getByRole('dialog'))
    await page.sees('21 to 21 of 21')
    expect((await hub.parked()).slice(-3).map(({ key }) => key.id)).toEqual(['20', '21', '23'])

    await page.field('Key').fill('id=3')
    await page.sees('1 to 1 of 1')
    await page.field('Key to trace').fill('7')
    await page.keyboard.press('Enter')
    await page.getByRole('table', { name: 'Changes' }).getByText('delivered').waitFor()

    const points = async () => Number(await page.locator('[data-points]').first().getAttribute('data-points'))
    await until(async () => (await points()) >= 3)
    await page.reload()
    expect(await points()).toBeGreaterThanOrEqual(3)

    api.respond = () => 500
    await hub.send('POST', '/shop/orders/99', {})
    await page.confirms('Park this row', 'Park')
    await page.press('Park anyway')
    await until(async () => (await hub.parked()).at(-1).key.id === '99')
    expect(page.errors).toEqual([])
  })

  test.skipIf(lacksPostgres('a copy of a pipeline'))(
    "a copy of a PostgreSQL pipeline keeps the original's URL",
    async () => {
      const server = await startPostgres()
      onTestFinished(server.remove)
      const target = {
        name: 'db',
        plugin: 'postgres',
        config: { url: server.url('postgres') },
        entities: orderEntities('public.orders'),
      }
      const hub = await startHub(onePipeline(httpSource(), [target]))
      await hub.drained()
      const page = await openPage()
      await signIn(page, hub)
      await page.getByRole('heading', { name: 'p', exact: true }).click()
      await page.follow('Make a copy')
      await page.sees('The mapping is valid')
      await page.press('Create pipeline')
      await page.heading('p-copy')
      await hub.drained('p-copy')
      expect([(await hub.entities('p-copy')).length, page.errors]).toEqual([3, []])

      const charts = () => page.evaluate(() => Object.keys(localStorage).sort())
      await expect.poll(charts).toContain('courier-charts/p-copy')
      await page.confirms('Delete')
      await page.heading('Pipelines')
      expect(await charts()).not.toContain('courier-charts/p-copy')
    },
  )
})
