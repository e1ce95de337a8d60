import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { lacks } from '../../support/basics.js'
import { openPage, signIn } from '../../support/browser.js'
import { startHub } from '../../support/hub.js'

/** With this seed, the walk saves an item of every kind. */
const USUAL_SEED = 30
const SEED = Number(process.env.COURIER_SEED ?? USUAL_SEED)
const STEPS = Number(process.env.COURIER_STEPS ?? 70)

/** For each kind of item: the labels of its boxes, and how each is read from what the hub stores. */
const BOXES = {
  collection: { 'Base URL': (item) => item.baseUrl, 'User name': (item) => item.auth.username },
  endpoint: {
    Path: (item) => item.pathTemplate,
    'Binding 1': (item) => item.bindings[0].name,
    'Binding 2': (item) => item.bindings[1].name,
  },
  'inbound collection': { 'Base path': (item) => item.basePath, Sender: (item) => item.verify.scheme },
  'inbound endpoint': {
    Path: (item) => item.path,
    'Binding 1': (item) => item.bindings[0].name,
    'Wire name of y': (item) => item.bindings[1].field,
  },
  pipeline: {
    'Database file': (item) => item.targets[0].config.path,
    'Path prefix': (item) => item.source.config.inboundPathPrefix,
  },
}
const TEXTS = {
  'Base URL': (word) => `https://api.example/${word}`,
  Sender: (word) => ['github', 'shopify', 'stripe'][word.slice(1) % 3],
  Path: (word) => `/${word}`,
  'Database file': (word) => `${word}.db`,
}

async function seededHub() {
  const hub = await startHub({ admin: { port: 0 }, pipelines: [] })
  const items = []
  for (const name of ['a', 'b']) {
    const collection = {
      name,
      baseUrl: `https://api.example/${name}`,
      auth: { type: 'Basic', username: name, password: name },
    }
    const endpoints = [1, 2].map((count) => ({
      name: name + count,
      pathTemplate: `/${count}`,
      bindings: [`x${name}${count}`, 'y'],
    }))
    await hub.admin('POST', '/api-agent/bundles', { direction: 'outbound', collection, endpoints })
    await hub.admin('POST', '/api-agent/bundles', {
      direction: 'inbound',
      collection: {
        name: `in${name}`,
        basePath: name,
        verify: { scheme: name === 'a' ? 'github' : 'shopify', secret: name },
      },
      endpoints: [{ name: `e${name}`, path: `/${name}`, bindings: [`x${name}`, { name: 'y', field: name }] }],
    })
    const source = {
      plugin: 'courier',
      config: { inboundPort: 0, inboundCollection: `in${name}`, inboundPathPrefix: name },
    }
    const made = await hub.admin('POST', '/pipelines', {
      name: `p${name}`,
      source,
      targets: [{ name: 'db', plugin: 'sqlite', config: { path: `${name}.db` } }],
    })
    expect(made.status, made.text).toBe(201)
    items.push(
      { kind: 'collection', link: name, title: name, path: `/api-agent/collections/${name}` },
      { kind: 'pipeline', link: `p${name}`, title: `Edit p${name}`, path: `/pipelines/p${name}/config` },
      {
        kind: 'inbound collection',
        link: `in${name} signed`,
        title: `in${name}`,
        path: `/api-agent/inbound/collections/in${name}`,
      },
      {
        kind: 'inbound endpoint',
        link: `POST e${name}`,
        title: `in${name} / e${name}`,
        path: `/api-agent/inbound/endpoints/in${name}.e${name}`,
      },
      ...endpoints.map((one) => ({
        kind: 'endpoint',
        link: `POST ${one.name}`,
        title: `${name} / ${one.name}`,
        path: `/api-agent/endpoints/${name}.${one.name}`,
      })),
    )
  }
  return { hub, items }
}

describe.skipIf(lacks("a random walk through the console's editors", 'chromium'))(
  'in a browser',
  { timeout: 120_000 + STEPS * 1000 },
  () => {
    test(`a save stores the form that is on screen and changes nothing else, with seed ${SEED}`, async () => {
      const { hub, items } = await seededHub()
      const page = await openPage()
      await signIn(page, hub)
      const everything = () => Promise.all(items.map(async ({ path }) => (await hub.admin('GET', path)).json))
      const boxesOf = ({ kind }, value) =>
        Object.fromEntries(Object.entries(BOXES[kind]).map(([label, read]) => [label, read(value)]))
      let stored = await everything()
      /** What each form should show, whether it is saved or not. */
      const forms = items.map((item, index) => boxesOf(item, stored[index]))
      const visited = []

      async function onScreen(index) {
        const { title, kind } = items[index]
        await page.heading(title)
        if (kind === 'pipeline' && (await page.field('Path prefix').count()) === 0) await page.opens('More settings')
        const shown = {}
        for (const label of Object.keys(BOXES[kind])) shown[label] = await page.field(label).inputValue()
        return shown
      }
      async function open(index) {
        const { kind, link } = items[index]
        if (kind === 'pipeline') {
          await page.follow('Pipelines')
          await page.getByRole('heading', { name: link, exact: true }).click()
          await page.follow('Edit')
        } else {
          const section = kind.startsWith('inbound') ? 'Inbound' : 'Outbound'
          if (!page.url().includes(`#/${section.toLowerCase()}`)) await page.follow(section)
          await page.field('Collections').getByRole('link', { name: link, exact: true }).click()
        }
        visited.push({ index, url: page.url() })
      }

      const action = fc.constantFrom('open', 'open', 'edit', 'edit', 'edit', 'save', 'save', 'back', 'discard')
      const steps = fc.sample(fc.tuple(action, fc.noBias(fc.nat(1000))), { seed: SEED, numRuns: STEPS })
      const savedKinds = new Set()
      await open(0)
      for (const [count, [step, choice]] of steps.entries()) {
        const { index } = visited.at(-1)
        const item = items[index]
        const isDirty = JSON.stringify(forms[index]) !== JSON.stringify(boxesOf(item, stored[index]))
        if (step === 'open' && choice % items.length !== index) await open(choice % items.length)
        if (step === 'back' && visited.length > 1) {
          visited.pop()
          while (page.url() !== visited.at(-1).url) await page.goBack()
        }
        if (step === 'edit') {
          const labels = Object.keys(BOXES[item.kind])
          const label = labels[choice % labels.length]
          forms[index][label] = TEXTS[label]?.(`w${count}`) ?? `w${count}`
          await page.field(label)[label === 'Sender' ? 'selectOption' : 'fill'](forms[index][label])
        }
        if (step === 'discard' && isDirty) {
          await page.confirms('Discard', 'Discard changes')
          forms[index] = boxesOf(item, stored[index])
        }
        if (step === 'save' && isDirty) {
          const shown = await onScreen(index)
          if (item.kind === 'pipeline') {
            await page.press('Save')
            await page.follow('Edit')
          } else await page.saves()
          const now = await everything()
          expect(boxesOf(item, now[index]), `step ${count}`).toEqual(shown)
          expect(now[index].missingSecrets, `step ${count}`).toBeUndefined()
          if (item.kind === 'inbound collection') expect(now[index].verify.secret).toBe('********')
          stored = stored.with(index, now[index])
          savedKinds.add(item.kind)
        }
        expect(await onScreen(visited.at(-1).index), `step ${count}`).toEqual(forms[visited.at(-1).index])
        expect(await everything(), `step ${count}`).toEqual(stored)
      }
      if (SEED === USUAL_SEED) expect([...savedKinds].sort()).toEqual(Object.keys(BOXES).sort())
      expect(page.errors).toEqual([])
    })
  },
)
