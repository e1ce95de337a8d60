import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { CLI, courier, msToRestart, runHub } from '../contenders/courier.js'
import { startFastApi } from '../fixtures/apis.js'
import { apiDescription } from '../fixtures/openapi.js'
import { interleave } from '../fixtures/rounds.js'
import { peerFile } from '../fixtures/scope.js'

const inMs = async (run) => ({ ms: await run() })

async function startUp(scope, { rounds }) {
  const [api, dir] = [await startFastApi(scope), scope.folder()]
  const hub = await courier(scope, { api })
  async function plain() {
    const started = performance.now()
    const { child } = await scope.peer('plain-service', { dir, url: api.url })
    const ms = performance.now() - started
    await child.stop()
    return ms
  }
  return interleave({ Courier: () => msToRestart(hub), 'Fastify, LevelDB and undici': plain }, rounds, inMs)
}

/** Both are whole runs of a program. Ours sends the file to a running hub, which validates, applies and stores the result. */
async function importing(scope, { rounds }) {
  const hub = await runHub(scope, { pipelines: [] })
  const file = join(hub.dir, 'api.json')
  writeFileSync(file, apiDescription(200))
  async function ours() {
    const ms = await scope.msToRun([CLI, 'import', file], { cwd: hub.dir })
    const { length } = await hub.admin('GET', '/api-agent/endpoints')
    if (length !== 600) throw new Error(`The import made ${length} of 600 endpoints.`)
    await hub.admin('DELETE', '/api-agent/collections/things')
    return ms
  }
  const plain = () => scope.msToRun([peerFile('plain-import'), file, join(hub.dir, 'fields.json')])
  return interleave({ Courier: ours, plain }, rounds, inMs)
}

export const startWorks = { 'Start-up': startUp, 'Import of a 13 MB API description': importing }
