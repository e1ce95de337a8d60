import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { lacks, ROOT } from './support/basics.js'
import { lacksPostgres, startPostgres } from './support/postgres.js'
import { blocksOf, follow } from './support/walkthrough.js'

const ON_POSTGRES = 'docs/guides/copy-a-schema.md'
const GUIDES = readdirSync(join(ROOT, 'docs/guides')).map((name) => `docs/guides/${name}`)
const PAGES = ['README.md', 'docs/getting-started.md', ...GUIDES].filter((page) => page !== ON_POSTGRES)
const lacksTools = lacks('the guides', 'bash', 'curl', 'sqlite3', 'openssl')

test.skipIf(lacksTools).each(PAGES)('%s works as printed', (page) => follow(page), 120_000)

test.skipIf(lacksPostgres(ON_POSTGRES) || lacks(ON_POSTGRES, 'psql'))(
  `${ON_POSTGRES} works as printed`,
  async () => {
    const server = await startPostgres()
    onTestFinished(() => server.remove())
    await follow(ON_POSTGRES, { 'localhost:5432': `127.0.0.1:${server.port}` })
  },
  120_000,
)

test('getting started installs the package with the lines of the README, which .ci/install runs', () => {
  const manualLines = (page: string) =>
    blocksOf(page).flatMap(({ flags, text }) => ('manual' in flags ? text.trim().split('\n') : []))
  expect(manualLines('README.md')).toEqual(expect.arrayContaining(manualLines('docs/getting-started.md')))
})
