import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { checkConfig } from '../../../src/index.js'
import { httpSource, onePipeline } from '../../support/configs.js'
import { startHub } from '../../support/hub.js'

test("a token's file that can't be written fails the check, and a reload changes nothing", async () => {
  const { hub, dir, send } = await startHub(onePipeline(httpSource()))
  writeFileSync(join(dir, 'plain'), '')
  const source = httpSource()
  const config = onePipeline({ ...source, tokens: [...source.tokens, { name: 'new', outputFile: 'plain/new.json' }] })
  const cannotWrite = expect.stringMatching(/The token "new" can't be written to .*new\.json\. .*"outputFile"/)
  expect((await checkConfig({ config, baseDir: dir })).outages).toEqual([cannotWrite])
  await expect(hub.reload({ config })).rejects.toMatchObject({ code: 'CONFIG_INVALID', message: cannotWrite })
  expect((await send('PUT', '/shop/orders/1', {})).status).toBe(202)
})

test("a declared token is not rotated while its file can't be written", async () => {
  const { hub, dir } = await startHub(onePipeline(httpSource()))
  rmSync(join(dir, 'client-token.json'))
  mkdirSync(join(dir, 'client-token.json'))
  const before = await hub.tokens.list()
  const { id } = before.find(({ name }) => name === 'client')
  await expect(hub.tokens.rotate(id)).rejects.toThrow(/It is a folder/)
  expect(await hub.tokens.list()).toEqual(before)
})
