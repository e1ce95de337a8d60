import { once } from 'node:events'
import { createWriteStream, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { join } from 'node:path'
import { Readable } from 'node:stream'
import { pipeline } from 'node:stream/promises'
import avro from 'avsc'
import { expect, onTestFinished, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { lacks, tempDir, until } from '../../support/basics.js'
import { makeAuthority, PASSWORD } from '../../support/keystores.js'
import { CLI, launch } from '../../support/process.js'
import { write } from '../../support/write-command.js'

const lines = (count) => Array.from({ length: count }, (_, id) => `{"keys":{"id":${id}},"body":{"n":${id}}}\n`).join('')

test('a job file is read as people write them, and a bad line is named by its number', async () => {
  const [api, dir] = [await startApi(), tempDir()]
  const job = [
    '\uFEFF# A job',
    '! for the profiles',
    'job.name = profiles',
    `gobblin.writer.http.urlTemplate : ${api.url.replace(':', '\\:')}/profiles/\\`,
    '    ${memberId}  ',
    '',
    '  gobblin.writer.http.verb Update',
    'gobblin.writer.http.contentType=text/plain',
    'gobblin.writer.http.headers.Authorization=Bearer ${env:TOKEN}',
    'gobblin.writer.http.maxAtempts=9',
    'gobblin.writer.http.keyStoreType=jks',
  ]
  writeFileSync(join(dir, 'job.properties'), job.join('\r\n'))
  const records = [
    '\uFEFF{"keys":{"memberId":12345678901234567890},"queryParams":{"action":"update"},"body":"é"}',
    '',
    '{"keys":',
    '{}',
    '{"bdy":""}',
    '{"keys":{"memberId":"2"}}',
  ]
  writeFileSync(join(dir, 'in.jsonl'), records.join('\r\n'))
  const { code, stdout, stderr } = await launch(
    process.execPath,
    [CLI, 'write', '--job', 'job.properties', 'in.jsonl'],
    { cwd: dir, env: { TOKEN: 't' } },
  ).exited
  expect([code, stdout]).toEqual([1, '2 written, 0 passed over, 3 failed.\n'])
  for (const part of [
    /maxAtempts does nothing here. Did you mean "maxAttempts"/,
    /keyStoreType does nothing/,
    /^line 3: /m,
    /^line 4: The key "memberId" is missing/m,
    /^line 5: .*"body"/m,
  ]) {
    expect(stderr).toMatch(part)
  }
  expect(
    api.calls.map(({ method, url, body, headers }) => [
      method,
      url,
      body,
      headers['content-type'],
      headers.authorization,
    ]),
  ).toEqual([
    ['PUT', '/profiles/12345678901234567890?action=update', 'é', 'text/plain', 'Bearer t'],
    ['PUT', '/profiles/2', '', undefined, 'Bearer t'],
  ])
})

test.each([
  [{ verb: 'psot' }, /no verb "psot". Did you mean "post"/],
  [{ maxAttempts: 0 }, /gobblin.writer.http.maxAttempts/],
  [{ errorCodeWhitelist: '40x' }, /errorCodeWhitelist/],
  [{ ssl: true }, /"ssl" needs "keyStoreFilePath"/],
  [{ urlTemplate: 'd2://profiles' }, /needs "d2.zkHosts"/],
])('the job %j is refused', async (settings, message) => {
  expect(await write({ url: 'http://api.test' }, settings, '').exited).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(message),
  })
})

test('whitelisted statuses are passed over, and a client error stops the run where --skip resumes it', async () => {
  const api = await startApi(
    ({ url, headers }) => ({ '/r/1': 400, '/r/2': 503, '/r/3': { status: 301, body: headers } })[url] ?? 204,
  )
  const settings = { errorCodeWhitelist: ' 4XX ,503', 'headers.X-Key': 'canary-key' }
  const stopped = await write(api, settings, lines(6)).exited
  expect(stopped).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^1 written, 2 passed over, 3 failed/),
    stderr: expect.stringMatching(/^line 4: POST .* returned 301.*\n.*--skip 3\n$/),
  })
  expect(stopped.stderr).not.toContain('canary')
  api.respond = () => 204
  expect(await write(api, settings, lines(6), { args: ['--skip', '3'] }).exited).toMatchObject({ code: 0 })
  expect(api.calls.map(({ url }) => url.slice(3)).join('')).toBe('0123345')
})

test('a stop ends the run while its input is open, names the duplicates, and hides a secret in the URL', async () => {
  const api = await startApi(async ({ url }) =>
    url.includes('/0') ? until(() => api.calls.length > 2).then(() => 400) : 204,
  )
  const settings = { urlTemplate: `${api.url}/\${env:HOOK}/\${id}`, concurrency: 2 }
  const running = write(api, settings, null, { env: { HOOK: 'canary' } })
  running.child.stdin.write(lines(3))
  expect((await running.exited).stderr).toMatch(/--skip 0\nSome records up to number/)
  expect([api.calls.some(({ url }) => url === '/canary/1'), running.stderr.includes('canary')]).toEqual([true, false])
})

test('records that are not UTF-8 say so', async () => {
  const { stderr } = await write(await startApi(), {}, Buffer.from(`\uFEFF${lines(1)}`, 'utf16le')).exited
  expect(stderr).toMatch(/^line 1: .*Save the file as UTF-8/)
})

test('a null in a list is left out, and Avro bytes are refused', async () => {
  const [api, dir] = [await startApi(), tempDir()]
  await write(api, { urlTemplate: api.url }, '{"queryParams":{"a":[1,null]}}').exited
  const encoder = new avro.streams.BlockEncoder({
    type: 'record',
    name: 'R',
    fields: [{ name: 'body', type: 'bytes' }],
  })
  await pipeline(Readable.from([{ body: Buffer.from('x') }]), encoder, createWriteStream(join(dir, 'in.avro')))
  const { stderr } = await write(api, { urlTemplate: api.url }, '', { dir, args: ['in.avro'] }).exited
  expect([api.calls.map(({ url }) => url), stderr]).toEqual([['/?a=1'], expect.stringContaining('is Avro bytes')])
})

test('maxAttempts counts the first send, Retry-After is kept, and reqTimeout and connTimeout end an attempt', async () => {
  const api = await startApi(() => (api.calls.length === 1 ? { status: 429, headers: { 'retry-after': '1' } } : null))
  expect((await write(api, { maxAttempts: 2, reqTimeout: 500 }, lines(2)).exited).stderr).toMatch(
    /within 500 ms.*attempt 2/,
  )
  expect([api.calls.length, api.calls[1].at - api.calls[0].at >= 1000]).toEqual([2, true])
  const silent = createServer((socket) => socket.on('error', () => {}).resume()).listen(0, '127.0.0.1')
  await once(silent, 'listening')
  onTestFinished(() => void silent.close())
  const stalled = write(
    { url: `https://127.0.0.1:${silent.address().port}` },
    { maxAttempts: 1, connTimeout: 100, reqTimeout: 3_600_000 },
    lines(1),
  )
  expect((await stalled.exited).stderr).toMatch(/Connect Timeout/)
})

test('concurrency, maxOutstandingWrites, the rate and the builder class do what they say', async () => {
  for (const [settings, most] of [
    [{}, 1],
    [{ concurrency: 5 }, 5],
    [{ concurrency: 5, maxOutstandingWrites: 2 }, 2],
  ]) {
    let [under, seen] = [0, 0]
    const api = await startApi(async () => {
      seen = Math.max(seen, ++under)
      await until(() => seen >= most)
      under--
    })
    await write(api, settings, lines(20)).exited
    expect([seen, api.calls.length]).toEqual([most, 20])
  }
  const api = await startApi()
  const started = performance.now()
  await write(
    api,
    {
      '.gobblin.broker.limiter.qps': 2,
      '.writer.builder.class': 'org.apache.gobblin.writer.R2RestWriterBuilder',
      verb: 'create',
      protocolVersion: '1.0.0',
    },
    lines(5),
  ).exited
  expect(api.calls.at(-1).at - started).toBeGreaterThanOrEqual(2000)
  expect(api.calls[0].headers).toMatchObject({ 'x-restli-method': 'create', 'x-restli-protocol-version': '1.0.0' })
})

test('Ctrl-C lets the request under way finish, and says where to resume', async () => {
  let release
  const api = await startApi(({ url }) =>
    url === '/r/2'
      ? new Promise((resolve) => {
          release = resolve
        })
      : 204,
  )
  const running = write(api, {}, lines(9))
  await until(() => release)
  running.child.kill('SIGINT')
  await until(() => running.stderr.includes('Interrupted'))
  release(204)
  expect(await running.exited).toMatchObject({ code: 1, stderr: expect.stringContaining('--skip 3') })
})

test.skipIf(lacks('the writer over TLS', 'openssl', 'keytool'))(
  'ssl gives mutual TLS, with passwords from the environment and a file',
  async () => {
    const pki = makeAuthority(tempDir())
    pki.pkcs12('rsa', 'client.p12')
    pki.truststore('trust.jks', 'JKS')
    writeFileSync(pki.path('password'), `${PASSWORD}\n`)
    const api = await startApi(undefined, { tls: { ...pki.server, ca: pki.ca, requestCert: true } })
    const stores = {
      keyStoreFilePath: 'client.p12',
      keyStoreType: 'pkcs12',
      keyStorePassword: '${env:P}',
      trustStoreFilePath: 'trust.jks',
      trustStorePassword: '${file:password}',
    }
    expect(
      await write(api, { ssl: 'TRUE', ...stores }, lines(1), { dir: pki.dir, env: { P: PASSWORD } }).exited,
    ).toMatchObject({ code: 0, stderr: '' })
    expect(api.calls).toHaveLength(1)
  },
)

test('an Avro container is read, and one that is cut short says so', async () => {
  const [api, dir] = [await startApi(), tempDir()]
  const map = { type: 'map', values: 'string' }
  const fields = [
    ...['keys', 'queryParams', 'headers'].map((name) => ({ name, type: map, default: {} })),
    { name: 'body', type: 'string', default: '' },
  ]
  const encoder = new avro.streams.BlockEncoder(
    { type: 'record', name: 'HttpOperation', fields },
    { codec: 'deflate', blockSize: 64 },
  )
  const records = Array.from({ length: 30 }, (_, id) => ({
    keys: { id: `${id}` },
    headers: { 'x-n': 'é' },
    body: `${id}`,
  }))
  await pipeline(Readable.from(records), encoder, createWriteStream(join(dir, 'in.avro')))
  expect(await write(api, {}, '', { dir, args: ['in.avro'] }).exited).toMatchObject({ code: 0 })
  expect(api.calls.map(({ url, body }) => [url, body])).toEqual(records.map(({ body }) => [`/r/${body}`, body]))
  expect(await write(api, {}, readFileSync(join(dir, 'in.avro')).subarray(0, -20)).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('cut short'),
  })
})
