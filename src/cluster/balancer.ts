import type { Lease } from './leases.js'
import { CHANGE_LEASE, type ClusterNode } from './node.js'
import { type Placeable, place } from './placement.js'

/** A lane, which runs here while this node has the lease of its name. */
export interface LanePlacement extends Placeable {
  /** Starts the lane under the lease, unless it runs already. */
  start(lease: Lease): Promise<void>
}

const REPORT_MS = 200

/** Balances the lanes after each heartbeat from now on. Returns once the other nodes know of this one. */
export function keepBalanced(node: ClusterNode, placements: () => readonly LanePlacement[]): Promise<void> {
  const { membership, leases } = node
  let reportAt = 0
  membership.each(() => balance(node, placements()))
  membership.each(async () => {
    if (performance.now() < reportAt) return
    reportAt = performance.now() + REPORT_MS
    await leases.sendReports()
  })
  return membership.refresh()
}

/** Gives up the lanes that belong on other nodes, and takes the free ones that belong here. */
async function balance(node: ClusterNode, placements: readonly LanePlacement[]): Promise<void> {
  const { membership, leases } = node
  const { view, term, others } = membership
  const wanted = new Set(Object.entries(view.nodes).flatMap(([id, { wants = [] }]) => (id === term.id ? [] : wants)))
  const serving = Object.keys(view.nodes).filter((id) => view.nodes[id]?.config)
  const plan = place(serving, placements, (lane) => view.leases[lane]?.node)
  // Nodes that serve different configurations have different lanes, and would not agree on the plan.
  const agreed = node.isCurrent && others.every(({ config }) => config === membership.announced.config)

  for (const lease of leases.held.values()) {
    const misplaced = !node.isChanging && (!membership.announced.config || (agreed && plan.get(lease.name) !== term.id))
    // Not awaited: one lane's slow last write must hold up no other.
    if (lease.name !== CHANGE_LEASE && (!lease.term.lasts() || wanted.has(lease.name) || misplaced))
      void leases.release(lease)
  }
  const moves = (node.isCurrent ? placements : []).map(async ({ name, start }) => {
    const due = plan.get(name) === term.id && !view.leases[name] && !wanted.has(name) && !leases.isMoving(name)
    const lease = leases.held.get(name) ?? (due ? await leases.take(name) : undefined)
    if (lease?.isUsable) await start(lease)
  })
  await Promise.all([...moves, leases.releaseStrays()])
}
