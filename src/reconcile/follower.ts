import { errorMessage, type Redact } from '../../sdk/kit/index.js'
import { CHANGE_LEASE, type ClusterNode } from '../cluster/node.js'
import { configIdOf, readApplied } from '../config/applied.js'
import type { ApplyContext } from './apply.js'
import type { Configurator } from './configurator.js'

const RETRY_MS = 2000
const CLEAN_UP_MS = 10_000

/** How a follower runs a task under its hub's mutex. */
export interface HubLock {
  /** Between the hub's own changes. */
  between(task: () => Promise<void>): Promise<void>
  /** As a change of its own. */
  change(task: () => Promise<void>): Promise<void>
  /** Whether the hub has work of its own that waits for a change, such as replacing the CLI's token. */
  awaitsChange(): boolean
}

/** Keeps a node on the configuration that its cluster has stored, or that another node proposes. */
export class Follower {
  #retryAt = 0
  #cleanUpAt = performance.now() + CLEAN_UP_MS

  constructor(
    private readonly node: ClusterNode,
    private readonly hub: ApplyContext,
    private readonly configurator: Configurator,
    private readonly redact: Redact,
  ) {}

  /** Looks for work after each heartbeat from now on. Its tasks are not awaited, since the mutex's holder may be stopping the node. */
  keepUp(lock: HubLock): void {
    const { node } = this
    const whenever = (isDue: () => boolean, task: () => Promise<void>): void => {
      let running: Promise<unknown> | undefined
      node.membership.each(() => {
        if (running || !isDue()) return
        running = task()
          .catch(
            (error) =>
              node.outage() ?? this.hub.log.warn(`A cluster task failed, and will be retried: ${errorMessage(error)}`),
          )
          .finally(() => {
            running = undefined
          })
      })
    }
    whenever(
      () => this.#isBehind(),
      () => lock.between(() => this.catchUp()),
    )
    whenever(
      () => performance.now() > this.#cleanUpAt && node.isCurrent,
      () => this.#cleanUp(lock),
    )
    whenever(
      () => node.isCurrent && lock.awaitsChange(),
      () => lock.change(async () => {}),
    )
  }

  #isBehind(): boolean {
    const { announced, view } = this.node.membership
    const due = this.node.dueConfig
    if (announced.config === due)
      return announced.refuses !== undefined || (announced.onTrial === true && due === view.config)
    return announced.refuses?.config !== due || (due === view.config && performance.now() > this.#retryAt)
  }

  async catchUp(): Promise<void> {
    if (!this.#isBehind()) return
    const { node, hub } = this
    const { membership } = node
    const { runtime, state, log } = hub
    const proposal = node.dueConfig !== membership.view.config
    const applied = await readApplied(state, proposal ? 'proposed' : 'applied')
    const config = configIdOf(applied)
    try {
      if (config !== membership.announced.config) await this.configurator.follow(hub, applied)
      if (!proposal) runtime.pending.end()
      node.serves(config, proposal)
    } catch (error) {
      const reason = this.redact(errorMessage(error))
      if (reason !== membership.announced.refuses?.reason)
        log.error(`This node can't serve the cluster's configuration: ${reason}`)
      // A proposal that this node refuses is rolled back. A stored configuration is not, so the node must stop serving its old one.
      if (!proposal) await runtime.close()
      this.#retryAt = proposal ? 0 : performance.now() + RETRY_MS
      membership.announce({ refuses: { config, reason }, ...(!proposal && { config: undefined }) })
    }
  }

  /** A node that failed just after storing its change has left checkpoints, which would keep rows for ever. */
  async #cleanUp(lock: HubLock): Promise<void> {
    const { node, hub } = this
    this.#cleanUpAt = performance.now() + CLEAN_UP_MS
    const left = await Promise.all(hub.runtime.pipelines.map((pipeline) => pipeline.hasRemoved(pipeline.spec)))
    if (!left.includes(true) || node.holderOf(CHANGE_LEASE)) return
    await lock.change(
      async () => void (await this.configurator.edit(hub, true, ({ stored }) => ({ stored, path: [] }))),
    )
  }
}
