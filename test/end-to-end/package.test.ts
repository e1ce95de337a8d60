import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { freePort, lacks, ROOT, readJson, sql, until } from '../support/basics.js'
import { install, pack } from '../support/install.js'
import { launch, pasteCurl, writeConfig } from '../support/process.js'

let dir
const node = (...args) => launch(process.execPath, args, { cwd: dir }).exited
const courier = (...args) => launch(join(dir, 'node_modules/.bin/courier'), args, { cwd: dir })

beforeAll(() => {
  dir = mkdtempSync(join(tmpdir(), 'courier-installed-'))
  install(dir, pack(ROOT, dir), pack(join(ROOT, 'examples/plugin-jsonl'), dir))
}, 300_000)
afterAll(() => rmSync(dir, { recursive: true, force: true }))

test.skipIf(lacks('the packed CLI', 'curl'))('the packed package runs init and run, and takes a row', async () => {
  expect(await courier('init').exited).toMatchObject({ code: 0 })
  // The default ports may be taken on this machine.
  const written = readFileSync(join(dir, 'courier.yaml'), 'utf8')
  writeConfig(dir, `${written.replace('8090', await freePort())}admin: { port: 0 }\n`)
  expect(await pasteCurl(courier('run'))).toContain('"sequence"')
  await expect
    .poll(() => sql(join(dir, 'shop.db'), 'SELECT * FROM orders'))
    .toEqual([{ id: 1, total: 9.99, email: 'ada@example.com' }])
})

test('the package has the SDK sources that the plugin guide lists', () => {
  const installed = join(dir, 'node_modules/courier-agent')
  const listed = readFileSync(join(installed, 'docs/reference/plugins.md'), 'utf8').match(/sdk\/\w+\.ts/g)
  expect(listed).toContain('sdk/contract.ts')
  expect(listed.filter((file) => !existsSync(join(installed, file)))).toEqual([])
})

test('the packed JSONL plugin is loaded by name, in both roles', async () => {
  const tables = [{ name: 'orders', key: ['id'], columns: { id: 'decimal', total: 'decimal' } }]
  const source = { plugin: 'courier-plugin-jsonl', config: { path: 'in.jsonl', tables } }
  const target = {
    name: 'out',
    plugin: 'courier-plugin-jsonl',
    config: { path: 'out.jsonl' },
    entities: [{ source: 'file.orders', target: 'file.copy' }],
  }
  writeFileSync(
    join(dir, 'jsonl.json'),
    JSON.stringify({ dataDir: 'jsonl', admin: { port: 0 }, pipelines: [{ name: 'copy', source, targets: [target] }] }),
  )
  const after = { id: '1', total: '9999999999999999.99' }
  writeFileSync(
    join(dir, 'in.jsonl'),
    `\uFEFF${JSON.stringify({ table: 'orders', op: 'Insert', after })}\r\n\r\n{"table":`,
  )
  writeFileSync(join(dir, 'out.jsonl'), '{"torn')
  await courier('run', '-c', 'jsonl.json').printed(/Running/)
  expect(await until(() => readJson(dir, 'out.jsonl'))).toMatchObject({ table: 'copy', op: 'Insert', after })
})

test("the JSONL plugin passes the conformance suite under Node's own test runner", async () => {
  cpSync(join(ROOT, 'examples/plugin-jsonl'), join(dir, 'author'), { recursive: true })
  const { code, stdout } = await node('--test', '--test-reporter=tap', 'author/plugin.test.js')
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/# pass [23]\d\n# fail 0/) })
})

test('the embedded example greets, and its process ends by itself', async () => {
  cpSync(join(ROOT, 'examples/embedded/main.js'), join(dir, 'embedded.js'))
  const { code, stdout } = await node('embedded.js')
  expect([code, ...stdout.trim().split('\n').sort()]).toEqual([0, 'Hello, Ada!', 'Responded with 202.'])
})

test.each([
  ['nodenext', 'nodenext'],
  ['bundler', 'esnext'],
])(
  'types resolve under %s, and settings are typed from their schema',
  { timeout: 120_000 },
  async (moduleResolution, module) => {
    const folder = join(dir, moduleResolution)
    cpSync(join(ROOT, 'examples/plugin-jsonl'), folder, { recursive: true })
    cpSync(join(ROOT, 'test/sdk/types.test-d.ts'), join(folder, 'types.ts'))
    symlinkSync(join(ROOT, 'node_modules'), join(folder, 'tools'))
    const entries = Object.entries(readJson(ROOT, 'package.json').exports).filter(([, target]) => target.types)
    writeFileSync(
      join(folder, 'entries.ts'),
      entries.map(([path], n) => `export * as e${n} from 'courier-agent${path.slice(1)}'`).join('\n'),
    )
    const tools = {
      typeRoots: ['tools/@types'],
      types: ['node'],
      paths: { vitest: ['./tools/expect-type/dist/index.d.ts'] },
    }
    const compilerOptions = {
      module,
      moduleResolution,
      target: 'es2023',
      strict: true,
      noEmit: true,
      checkJs: true,
      allowJs: true,
      ...tools,
    }
    writeFileSync(
      join(folder, 'tsconfig.json'),
      JSON.stringify({ compilerOptions, files: ['types.ts', 'entries.ts', 'index.js'] }),
    )
    expect(await node(join(ROOT, 'node_modules/typescript/bin/tsc'), '-p', folder)).toMatchObject({
      code: 0,
      stdout: '',
    })
  },
)
