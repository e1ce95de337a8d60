import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startApi } from '../../support/api.js'
import { sql, tempDir, until } from '../../support/basics.js'
import {
  httpSource,
  httpTarget,
  onePipeline,
  orderEndpoints,
  orderEntities,
  sqliteTarget,
} from '../../support/configs.js'
import { courier, launchHub, runHub, writeConfig } from '../../support/process.js'

const toSqlite = (endpoints = orderEndpoints()) =>
  onePipeline(httpSource(endpoints), [sqliteTarget(orderEntities('main.orders'))])

test('init writes a valid file and never overwrites, and check and discover create nothing', async () => {
  const dir = tempDir()
  expect(await courier(dir, 'init')).toMatchObject({ code: 0 })
  expect(await courier(dir, 'check')).toMatchObject({ code: 0, stdout: 'courier.yaml is valid.\n' })
  expect((await courier(dir, 'discover', 'source')).stdout).toMatch(/shop\.orders\n.*\n {2}id +NUMERIC\(18,2\) +key\n/)
  expect(JSON.parse((await courier(dir, 'discover', 'intake/db', '--json')).stdout)).toEqual([])
  expect(readdirSync(dir)).toEqual(['courier.yaml'])

  writeFileSync(join(dir, 'courier.yaml'), '# mine')
  expect(await courier(dir, 'init')).toMatchObject({ code: 1, stderr: expect.stringContaining('exists') })
  expect(readFileSync(join(dir, 'courier.yaml'), 'utf8')).toBe('# mine')
})

test('bad usage and bad configuration exit with 2, and failure with 1', async () => {
  const dir = tempDir()
  expect(await courier(dir, 'run')).toMatchObject({ code: 2, stderr: expect.stringContaining('courier init') })
  expect(await courier(dir, 'stauts')).toMatchObject({ code: 2, stderr: expect.stringContaining('status') })
  writeConfig(dir, 'pipelnes: []')
  expect(await courier(dir, 'run')).toMatchObject({
    code: 2,
    stderr: 'courier.yaml:1:1 Unknown key "pipelnes". Did you mean "pipelines"?\n',
  })
  writeConfig(dir, 'allowEgress: ["${env:NOT_SET_ANYWHERE}"]')
  expect(await courier(dir, 'status')).toMatchObject({ code: 1, stderr: expect.stringContaining('No hub is running') })

  const taken = await startApi()
  writeConfig(dir, onePipeline(httpSource(orderEndpoints(), { inboundPort: Number(taken.host.split(':')[1]) })))
  expect(await launchHub(dir).exited).toMatchObject({ code: 1, stderr: expect.stringMatching(/in use.*"inboundPort"/) })
})

test('every command has help with an example', async () => {
  const namesIn = (help) =>
    [...(help.split(/Commands:|Set up:|Example:/).slice(1, -1)[0] ?? '').matchAll(/^ {2}(?!help)([a-z-]+) /gm)].map(
      (match) => match[1],
    )
  const pending = [[]]
  for (const path of pending) {
    const { code, stdout } = await courier('.', ...path, '--help')
    expect({ code, stdout }).toEqual({
      code: 0,
      stdout: expect.stringMatching(/--config[\s\S]*Example:\n {2}.*courier /),
    })
    pending.push(...namesIn(stdout).map((name) => [...path, name]))
  }
  expect(pending.length).toBeGreaterThan(20)
})

test('pause lasts across a restart while intake goes on, and status shows the lag', async () => {
  const dir = writeConfig(tempDir(), toSqlite())
  let hub = await runHub(dir)
  await hub.drained()
  expect(await courier(dir, 'pause', 'p/db')).toMatchObject({ code: 0 })
  expect((await hub.kill('SIGTERM')).code).toBe(0)
  hub = await runHub(dir)
  expect((await hub.send('POST', '/shop/orders/1', { note: 'a' })).status).toBe(202)
  expect((await courier(dir, 'status')).stdout).toMatch(/p\/db +shop\.create -> main\.orders +paused +1 +\d+s +0 +0/)
  expect(await courier(dir, 'resume', 'q')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no pipeline "q"'),
  })
  await courier(dir, 'resume', 'p')
  await hub.drained()
  expect(sql(join(dir, 'target.db'), 'SELECT * FROM orders')).toEqual([{ id: 1, note: 'a' }])
  expect(await courier(dir, 'status', '--check')).toMatchObject({ code: 0 })
  for (const line of hub.stderr.split('\n').filter(Boolean)) expect(JSON.parse(line)).toHaveProperty('level')
  for (const [file, mode] of [
    ['data', 0o700],
    ['data/admin.json', 0o600],
    ['data/master.key', 0o600],
    ['client-token.json', 0o600],
  ]) {
    expect(statSync(join(dir, file)).mode & 0o777).toBe(mode)
  }
})

test('reload and SIGHUP apply the file, and a bad one changes nothing', async () => {
  const dir = writeConfig(tempDir(), toSqlite())
  const hub = await runHub(dir)
  const withEndpoint = (name) => toSqlite([...orderEndpoints(), { name, bindings: ['text'] }])
  writeConfig(dir, withEndpoint('first'))
  expect(await courier(dir, 'reload')).toMatchObject({ code: 0 })
  expect((await hub.send('POST', '/shop/first', { text: 'waits for an entity' })).status).toBe(202)

  writeConfig(dir, 'pipelines: 7')
  expect(await courier(dir, 'reload')).toMatchObject({ code: 2, stderr: expect.stringContaining('courier.yaml:1:1') })
  writeConfig(dir, withEndpoint('second'))
  expect(await courier(dir, 'reload')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('lose 1 undelivered row.'),
  })
  hub.child.kill('SIGHUP')
  await until(() => hub.stderr.includes('The reload changed nothing'))
  expect((await hub.send('POST', '/shop/second', { text: 'x' })).status).toBe(404)
  expect(await courier(dir, 'reload', '--force')).toMatchObject({ code: 0 })
  expect((await hub.send('POST', '/shop/second', { text: 'x' })).status).toBe(202)
})

test('tokens and users are made, listed, rotated and removed', async () => {
  const hub = await runHub(writeConfig(tempDir(), toSqlite()))
  const run = async (...args) => (await courier(hub.dir, ...args)).stdout
  const statusWith = async (token) => (await hub.send('POST', '/shop/orders/1', {}, { token })).status
  await run('user', 'add', 'ada', '--role', 'manager')
  const made = JSON.parse(await run('token', 'create', 'devices', '--pipeline', 'p', '--owner', 'ada', '--json'))
  expect(await statusWith(made.token)).toBe(202)
  const listed = await run('token', 'list')
  expect(listed).toMatch(new RegExp(`${made.id} +devices +ada +active +gluesync.https_agent +p +never`))
  expect(listed).not.toContain(made.token)

  const successor = (await run('token', 'rotate', made.id)).trim()
  expect([await statusWith(made.token), await statusWith(successor)]).toEqual([202, 202])
  await run('token', 'revoke', made.id)
  await run('user', 'set-role', 'ada', 'VIEWER')
  expect([await statusWith(made.token), await statusWith(successor)]).toEqual([401, 403])
  await run('user', 'remove', 'ada')
  expect(JSON.parse(await run('user', 'list', '--json'))).toMatchObject([{ name: 'admin', role: 'SUPER_ADMIN' }])
})

test('a blocking row is parked, listed, replayed and discarded by hand', async () => {
  const api = await startApi(({ body }) => (body.includes('bad') ? { status: 422, body: 'no \u001b[31mthanks' } : 204))
  const hub = await runHub(
    writeConfig(tempDir(), onePipeline(httpSource(), [httpTarget(api, orderEntities('crm.orders'))])),
  )
  const run = (...args) => courier(hub.dir, ...args)
  await hub.send('POST', '/shop/orders/1', { note: 'bad' })
  await hub.send('PUT', '/shop/orders/1', { note: 'held' })
  await hub.send('POST', '/shop/orders/2', { note: 'free' })
  await hub.failing(/422/)
  expect(await run('status', '--check')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('returned 422: no [31mthanks'),
  })

  expect((await run('parked', 'add', 'p/api')).stdout).toBe('Parked 1 row.\n')
  await hub.drained()
  expect((await run('status', '--check')).code).toBe(1)
  expect((await run('parked', 'list', 'p/api')).stdout).toMatch(
    /^\d+ {2}rejected .*"bad".*\n.*422.*\n\d+ {2}held .*"held"/,
  )
  await run('parked', 'replay', 'p/api')
  await expect.poll(hub.parked).toMatchObject([{ state: 'rejected', tries: expect.any(Number) }, { state: 'held' }])
  const [{ id }] = JSON.parse((await run('parked', 'list', 'p/api', '--json')).stdout)
  expect((await run('parked', 'discard', 'p/api', String(id))).stdout).toBe('Discarded 1 row.\n')
  await expect.poll(hub.parked).toEqual([])
  expect(api.accepted().map((call) => call.json().note)).toEqual(['free', 'held'])
})
