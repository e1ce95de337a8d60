import { execFileSync } from 'node:child_process'
import axe from 'axe-core'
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
  const page = await (await browser.newContext({ viewport: { width: 1280, height: 800 } })).newPage()
  page.setDefaultTimeout(15_000)
  const errors = []
  page.on('pageerror', (error) => errors.push(error.message))
  page.on('console', (message) => {
    // Chromium logs each refusal, and a preview is refused whenever its form is half typed.
    if (message.type() === 'error' && !/status of 4(00|09|12)/.test(message.text()))
      errors.push(`${message.text()} ${message.location().url}`)
  })
  return Object.assign(page, {
    errors,
    press: (name, within = page) => within.getByRole('button', { name, exact: true }).click(),
    /** Presses a button, and then the dialog's button of the name `answer`. Returns what the dialog said. */
    async confirms(name, answer = name, within = page) {
      await page.press(name, within)
      const text = await page.getByRole('dialog').innerText()
      await page.press(answer, page.getByRole('dialog'))
      return text
    },
    opens: (title, within = page) => within.locator('summary', { hasText: title }).first().click(),
    region: (name) => page.getByRole('region', { name, exact: true }),
    group: (name) => page.getByRole('group', { name, exact: true }).first(),
    heading: (name) => page.getByRole('heading', { name, exact: true }).first().waitFor(),
    async saves() {
      await page.press('Save')
      await page
        .getByRole('status')
        .getByText(/^Saved$/)
        .waitFor()
    },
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

/** Returns what axe finds wrong with the page as it is. */
export async function accessibilityViolations(page) {
  if (!(await page.evaluate('"axe" in window'))) await page.evaluate(axe.source)
  const { violations } = await page.evaluate('axe.run({ resultTypes: ["violations"] })')
  return violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 200)}`))
}
