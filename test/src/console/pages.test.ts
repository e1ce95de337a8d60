import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { lacks, until } from '../../support/basics.js'
import { accessibilityViolations, openPage, signIn } from '../../support/browser.js'
import { clusterConfig, spread, startNodes } from '../../support/cluster.js'
import { httpSource, httpTarget, onePipeline, orderEntities, sqliteTarget } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'
import { lacksPostgres, startPostgres } from '../../support/postgres.js'

/** If this names a folder, a picture of each page is saved there. */
const { COURIER_SCREENSHOTS } = process.env

const LOOKS = [
  [1280, 'light'],
  [390, 'dark'],
  [1280, 'dark'],
  [390, 'light'],
]

/** Opens each page in both themes and at both widths, and returns those that overflow sideways or fail axe. */
async function flawed(page, root, state, pages) {
  const found = []
  for (const [path, text] of Object.entries(pages)) {
    await page.goto(`${root}#/${path}`)
    await page.sees(text)
    // A closed section is not drawn, so each is opened and each feature in it turned on.
    if (state === 'open') await openEverything(page)
    for (const [look, [width, colorScheme]] of LOOKS.entries()) {
      await page.setViewportSize({ width, height: 800 })
      await page.emulateMedia({ colorScheme })
      const name = `${state}-${path.replaceAll('/', '-')}-${width}-${colorScheme}`
      // Charts take their new size a frame later.
      const fits = () => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)
      await until(fits, 2000).catch(() => found.push(name))
      // axe is slow, so the four looks take turns from page to page.
      if (COURIER_SCREENSHOTS || look === Object.keys(pages).indexOf(path) % 4)
        found.push(...(await accessibilityViolations(page)).map((one) => `${name} ${one}`))
      if (COURIER_SCREENSHOTS) await page.screenshot({ path: join(COURIER_SCREENSHOTS, `${name}.png`), fullPage: true })
    }
  }
  return found
}

async function openEverything(page) {
  const next = page
    .locator(
      'form details:not([open]) > summary, form div.stack.wide > .check > input:not(:checked), [aria-expanded=false]',
    )
    .first()
  while ((await next.count()) > 0) await next.evaluate((element) => element.click())
  for (const add of await page.getByRole('button', { name: /^Add a (rule|header|computed column)$/ }).all())
    await add.evaluate((element) => element.click())
}

async function busyHub() {
  const api = await startApi(({ url }) => (url.endsWith('/3') ? { status: 422, body: 'No such customer.' } : 204))
  const targets = [
    httpTarget(api, orderEntities('crm.orders'), { delivery: { onRejected: 'park' } }),
    sqliteTarget(orderEntities('main.orders')),
  ]
  const hub = await startHub(onePipeline(httpSource(), targets))
  for (let id = 1; id <= 20; id++) await hub.send('POST', `/shop/orders/${id}`, { note: 'gift wrap' })
  await hub.drained()
  return { api, hub }
}

describe.skipIf(lacks('the console pages', 'chromium'))(
  'every page fits, passes axe and logs no error',
  { timeout: 120_000 },
  () => {
    test.skipIf(lacksPostgres("a cluster's console"))('on a cluster, from any node', async () => {
      const server = await startPostgres()
      onTestFinished(server.remove)
      const config = clusterConfig(server.url('postgres'), await startApi(), ['crm', 'billing', 'search'])
      const nodes = await startNodes(config, 3)
      await nodes[0].send('PUT', '/shop/orders/1', {})
      await spread(nodes[0], [1, 1, 1])
      const page = await openPage()
      const root = await signIn(page, nodes[2])
      const pages = {
        pipelines: `/${nodes[0].child.pid}`,
        'pipelines/p': new RegExp(`main on .*/${nodes[1].child.pid}`),
      }
      expect(await flawed(page, root, 'cluster', pages)).toEqual([])
      expect(page.errors).toEqual([])
    })

    test('on an empty hub', async () => {
      const page = await openPage()
      const root = await signIn(page, await startHub({ admin: { port: 0 } }))
      const pages = {
        pipelines: 'No pipelines yet',
        'new-pipeline': 'Describe an inbound collection first',
        inbound: 'No inbound collections yet',
        'inbound/new-collection': 'No token may send rows yet',
        outbound: 'No outbound collections yet',
        'outbound/new-collection': 'Send a credential',
        'start/webhooks': 'You get a token',
        'start/api': 'import that',
        'start/copy': 'Database file',
        'outbound/import': 'Or its text',
        access: 'admin.json',
        account: 'New password',
      }
      expect(await flawed(page, root, 'empty', pages)).toEqual([])
      await page.press('Sign out')
      await page.sees('No password yet')
      expect([await flawed(page, root, 'empty', { 'sign-in': 'No password yet' }), page.errors]).toEqual([[], []])
    })

    test('on a busy hub, and when its API fails', async () => {
      const { api, hub } = await busyHub()
      const page = await openPage()
      const root = await signIn(page, hub)
      const first = async (kind) => encodeURIComponent((await hub.admin('GET', `/api-agent/${kind}`)).json[0].id)
      const outbound = await first('endpoints')
      await hub.admin('POST', `/api-agent/endpoints/${outbound}/test`, { values: { id: '3' } })
      const pages = {
        pipelines: 'Delivered',
        'pipelines/p': 'No such customer',
        'new-pipeline/p': '3 tables found',
        [`inbound/collections/${await first('inbound/collections')}`]: 'Who may call it',
        [`inbound/endpoints/${await first('inbound/endpoints')}`]: 'With a valid token',
        [`outbound/collections/${await first('collections')}`]: 'Send a credential',
        [`outbound/endpoints/${outbound}`]: '422 rejected',
        access: 'client',
      }
      expect(await flawed(page, root, 'busy', pages)).toEqual([])
      api.respond = () => ({ status: 503, body: 'x'.repeat(400) })
      await hub.send('POST', '/shop/orders/21', {})
      const failing = { pipelines: '503', 'pipelines/p': 'is being tried again' }
      expect([await flawed(page, root, 'failing', failing), page.errors]).toEqual([[], []])
    })

    test('with every section of every editor open', async () => {
      const hub = await startHub({ admin: { port: 0 } })
      await hub.admin('POST', '/api-tokens', { name: 'shop', permissionScopes: ['gluesync.https_agent'] })
      const bindings = [
        { name: 'id', location: 'PATH' },
        { name: 'shipping_address_country_subdivision_code', field: 'shipping_address.country.subdivision_code' },
      ]
      const [inbound, outbound] = [
        { name: 'shop' },
        { name: 'crm', baseUrl: 'https://crm.example', auth: { type: 'Bearer', token: 'secret' } },
      ]
      for (const [direction, collection] of Object.entries({ inbound, outbound }))
        await hub.admin('POST', '/api-agent/bundles', {
          direction,
          collection,
          endpoints: [{ name: 'orders', path: '/orders/{id}', bindings }],
        })
      const entity = {
        source: 'shop.orders',
        target: 'main.orders',
        filter: [{ column: 'id', op: 'in', value: ['1', '2'] }],
      }
      const source = { plugin: 'courier', config: { inboundPort: 0, inboundCollection: 'shop' } }
      await hub.admin('POST', '/pipelines', onePipeline(source, [sqliteTarget([entity])]).pipelines[0])
      await hub.drained()
      const page = await openPage()
      const pages = {
        'inbound/collections/shop': 'Who may call it',
        'inbound/endpoints/shop.orders': 'With a valid token',
        'outbound/collections/crm': 'Kind of credential',
        'outbound/endpoints/crm.orders': 'POST https://crm.example',
        'pipelines/p/edit': 'The mapping is valid',
      }
      expect([await flawed(page, await signIn(page, hub), 'open', pages), page.errors]).toEqual([[], []])
    })

    test('when reached by its link, with no reload', async () => {
      const { hub } = await busyHub()
      const page = await openPage()
      await signIn(page, hub)
      let loads = 0
      page.on('load', () => loads++)
      for (const [link, text] of [
        ['Inbound', 'take HTTP requests'],
        ['shop', 'Who may call it'],
        ['POST create', 'Try a request'],
        ['Copy the collection', 'A copy gets the endpoints'],
        ['Outbound', 'describes an API'],
        ['crm', 'Send a credential'],
        ['Import', 'Or its text'],
        ['Access', 'Expires in days'],
        ['admin', 'At least 12 characters.'],
        ['Pipelines', 'Delivered'],
      ]) {
        await page.follow(link)
        await page.sees(text)
      }
      await page.getByRole('heading', { name: 'p', exact: true }).click()
      await page.follow('Make a copy')
      // The copy serves the original's collection, and finds its tables without being asked.
      await page.sees('3 tables found')
      expect([await page.field('shop').isChecked(), loads, page.errors]).toEqual([true, 0, []])
    })

    test.each([
      ['VIEWER', ['Pipelines', 'Inbound', 'Outbound', 'Access', 'guest']],
      ['MONITOR', ['Pipelines', 'guest']],
    ])('for a %s, who signs in by keyboard and is offered no change', async (role, sections) => {
      const { hub } = await busyHub()
      await hub.admin('POST', '/users', { name: 'guest', role, password: 'a long password' })
      const page = await openPage()
      await page.goto(new URL('/#/pipelines/p', (await hub.admin('POST', '/sign-in-links')).json.url).href)
      await page.sees('No password yet')
      for (const text of ['guest', 'a long password']) {
        await page.keyboard.press('Tab')
        await page.keyboard.type(text)
      }
      await page.keyboard.press('Enter')
      await page.sees(role === 'VIEWER' ? 'No such customer' : 'Latest writes')
      expect(await page.getByRole('navigation').getByRole('link').allInnerTexts()).toEqual(sections)
      expect([await page.getByRole('button').allInnerTexts(), page.errors]).toEqual([
        role === 'VIEWER' ? ['Trace'] : [],
        [],
      ])
    })
  },
)
