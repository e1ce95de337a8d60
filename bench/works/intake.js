import { courier, courierCluster } from '../contenders/courier.js'
import { bareServer as bare, bullmq, postgres } from '../contenders/peers.js'
import { bulks, small } from '../fixtures/bodies.js'
import { measureRequests, sender } from '../fixtures/requests.js'
import { startAll } from '../fixtures/rounds.js'
import { makeIdentity, slowDisk } from '../fixtures/servers.js'

const ALL = { Courier: courier, BullMQ: bullmq, PostgreSQL: postgres, bare }

const onTwoThreads = async (scope, options) =>
  Object.assign(await courier(scope, { ...options, limits: { serverThreads: 2 } }), { threads: 2 })

function intake(starters, optionsIn) {
  return async (scope, settings) => {
    const options = optionsIn(scope)
    const { perRequest, connections } = options
    const send = sender(scope, perRequest ? bulks(perRequest) : small().requests, connections)
    return measureRequests(await startAll(scope, starters, options), settings, { send, perRequest })
  }
}

export const intakeWorks = {
  'Intake, 1 connection': intake(ALL, () => ({ connections: 1 })),
  'Intake, 64 connections': intake(ALL, () => ({ connections: 64 })),
  'Intake, 256 connections': intake(ALL, () => ({ connections: 256 })),
  'Intake on two threads': intake({ Courier: onTwoThreads, 'one thread': courier, BullMQ: bullmq, bare }, () => ({
    connections: 64,
  })),
  'Intake on two threads, 256 connections': intake({ Courier: onTwoThreads, 'one thread': courier, bare }, () => ({
    connections: 256,
  })),
  'Intake by a cluster node': intake({ Courier: courierCluster, PostgreSQL: postgres, bare }, () => ({
    connections: 64,
  })),
  'Intake over TLS': intake({ Courier: courier, bare }, (scope) => ({
    connections: 64,
    identity: makeIdentity(scope),
  })),
  'Intake in bulks of 100': intake({ Courier: courier }, () => ({ connections: 64, perRequest: 100 })),
  'Intake, fsync 5 ms slower': intake({ Courier: courier, BullMQ: bullmq, PostgreSQL: postgres }, (scope) => ({
    connections: 64,
    env: slowDisk(scope),
  })),
}
