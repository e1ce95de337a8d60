/** A listener thread. It serves its own connections as the hub's thread would, and hands their rows to the one writer. */
import { once } from 'node:events'
import { type MessagePort, parentPort, workerData } from 'node:worker_threads'
import { keepTicksFast } from '../../../../sdk/kit/index.js'
import { Intake } from '../intake.js'
import { Load } from '../load.js'
import { Router } from '../router.js'
import { IntakeServer } from '../server.js'
import type { Definitions } from '../writer.js'
import { Calls } from './calls.js'
import type { HubSide, ThreadData, ThreadDefinitions, ThreadSide } from './messages.js'
import { remoteHub } from './remote-hub.js'
import { copySocket } from './socket.js'
import { takingTurns } from './turns.js'

keepTicksFast()

const { definitions, isClustered, cells, place }: ThreadData = workerData
const deadline = new AbortController()

function compile({ revision, served, settings, storedNames }: ThreadDefinitions): Definitions {
  return { revision, settings, storedNames, router: new Router(served, settings.inboundPathPrefix) }
}

const side: ThreadSide = {
  async listen(fd) {
    await once(serving.server.listen(await copySocket(fd), definitions.settings.acceptQueueSize), 'listening')
  },
  redefine: (next) => serving.redefine(compile(next), next.identity),
  flush: () => hub.flush(),
  close: () => serving.close(deadline.signal).then(hub.flush),
  cut: () => deadline.abort(),
}

const hub = remoteHub(new Calls<HubSide>(parentPort as MessagePort, [side]), isClustered)
const load = new Load(cells, place)
const serving = new IntakeServer(new Intake(hub, hub, load, compile(definitions)), definitions.identity)
serving.server.on('connection', takingTurns(load))
