import { execFileSync } from 'node:child_process'
import { chromium } from 'playwright-core'
import { onTestFinished } from 'vitest'

/** Chromium would otherwise call its makers. */
const OFFLINE = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
]

/** A page in Chromium. `page.errors` gathers what it throws or logs as an error. */
export async function openPage() {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
  const browser = await chromium.launch({ executablePath, args: OFFLINE })
  onTestFinished(() => browser.close())
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
  page.setDefaultTimeout(15_000)
  const errors = []
  page.on('pageerror', (error) => errors.push(error.message))
  page.on(
    'console',
    (message) => message.type() === 'error' && errors.push(`${message.text()} ${message.location().url}`),
  )
  return Object.assign(page, {
    errors,
    press: (name, within = page) => within.getByRole('button', { name, exact: true }).click(),
    follow: (name) => page.getByRole('link', { name, exact: true }).first().click(),
    field: (label, within = page) => within.getByLabel(label, { exact: true }),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
  })
}

export async function signIn(page, hub) {
  const { url } = (await hub.admin('POST', '/sign-in-links')).json
  await page.goto(url)
  await page.getByRole('heading', { name: 'Pipelines', exact: true }).waitFor()
  return new URL('/', url).href
}
