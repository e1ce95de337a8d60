import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { dirname, join, relative } from 'node:path'
import { expect, test } from 'vitest'
import { PROBLEMS } from '../plugins/courier/source/problem.js'
import { REFUSALS } from '../src/common/refusal.js'
import { loadSetup } from '../src/reconcile/check.js'
import { resourceErrors } from '../src/reconcile/inspect.js'
import { filesUnder, ROOT, tempDir } from './support/basics.js'
import { launch, writeConfig } from './support/process.js'

const PAGES = [
  'README.md',
  ...readdirSync(join(ROOT, 'docs'), { recursive: true }).flatMap((name) =>
    name.endsWith('.md') ? `docs/${name}` : [],
  ),
]
/** Stands in for the reader's own plugin, which docs/reference/plugins.md names. */
const LOCAL_PLUGIN = `export default {
  name: 'csv', apiVersion: 1, target: { settings: { type: 'object' }, evolves: true, discover: async () => [], open() {} },
}`
const read = (page) => readFileSync(join(ROOT, page), 'utf8')

test('the settings tables are those of the schemas', async () => {
  expect(await launch(process.execPath, ['scripts/settings-tables.js', '--check']).exited).toMatchObject({
    code: 0,
    stdout: '',
  })
})

test.each(PAGES.flatMap((page) => [...read(page).matchAll(/```yaml\n([^`]+)```/g)].map(([, text]) => [page, text])))(
  'the YAML in %s is valid: %#',
  async (_page, text) => {
    const configFile = join(writeConfig(tempDir(), text.startsWith(' ') ? `pipelines:\n${text}` : text), 'courier.yaml')
    writeFileSync(join(dirname(configFile), 'csv.js'), LOCAL_PLUGIN)
    const env = new Proxy(
      {},
      { get: (_, name) => (/DATABASE/.test(name) ? 'postgres://db.example.com/shop' : 'https://example.com') },
    )
    expect(resourceErrors((await loadSetup({ configFile, env })).setup, () => undefined)).toEqual([])
  },
)

test.each([
  ['docs/reference/http-source.md', PROBLEMS],
  ['docs/reference/admin-api.md', { ...REFUSALS, CONFIG_INVALID: 400, INTERNAL: 500 }],
])('%s has a remedy for each error code, and for no other', (page, codes) => {
  const rows = [...read(page).matchAll(/^\| `([A-Z_]+)` \| (\d{3}) \| \S.+ \|$/gm)]
  expect(Object.fromEntries(rows.map(([, code, status]) => [code, Number(status)]))).toEqual(codes)
})

test('every metric is documented', () => {
  const source = ['src', 'plugins']
    .flatMap((folder) => filesUnder(join(ROOT, folder)))
    .map((path) => readFileSync(path, 'utf8'))
  const names = [...source.join().matchAll(/(?:counter|gauge|histogram)\(\s*'(\w+_\w+)'/g)].map(([, name]) => name)
  expect(names.length).toBeGreaterThan(10)
  expect(names.filter((name) => !read('docs/reference/operations.md').includes(`\`${name}`))).toEqual([])
})

test.each(PAGES)('the links in %s lead somewhere', (page) => {
  const anchorsOf = (path) =>
    [...read(path).matchAll(/^#+ (.+)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    )
  const broken = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].filter(([, file, anchor]) => {
    const path = file ? join(dirname(page), file) : page
    return !existsSync(join(ROOT, path)) || (anchor && !anchorsOf(path).includes(anchor))
  })
  expect(broken.map(([link]) => link)).toEqual([])
})

test('the index lists every page', () => {
  const index = read('docs/README.md')
  const pages = PAGES.filter((page) => !page.endsWith('README.md')).map((page) => relative('docs', page))
  expect(pages.filter((page) => !index.includes(`](${page})`))).toEqual([])
})
