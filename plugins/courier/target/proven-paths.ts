import type { Operation, Vault } from '../../../sdk/index.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import { pathPatternOf, remoteIdOf, requestShapeOf } from '../definitions/request-shape.js'

/**
 * Whether a request to a path has ever succeeded. Until one has, a 404 to a Delete may as well mean a wrong path as a record that
 * is gone. It is stored, since the Delete that is sent again after a crash gets a 404 too.
 */
export class PathProof {
  hasWorked = false

  constructor(
    private readonly vault: Vault,
    private readonly name: string,
  ) {}

  async load(): Promise<this> {
    if (await this.vault.read<boolean>(this.name)) this.hasWorked = true
    return this
  }

  /** If storing fails, the path has to work once more after a restart. */
  async worked(): Promise<void> {
    if (this.hasWorked) return
    this.hasWorked = true
    await this.vault.update(this.name, () => true).catch(() => {})
  }
}

/** For each route whose success shows that some Delete's path is right. */
export type PathProofs = Partial<Record<Operation, PathProof>>

/** The paths of one target, which its endpoints and lanes share. */
export class ProvenPaths {
  readonly #byName = new Map<string, PathProof>()

  constructor(private readonly vault: Vault) {}

  /** `all` are the endpoints of its collection. */
  async of(endpoint: OutboundEndpoint, all: readonly OutboundEndpoint[], baseUrl: string): Promise<PathProofs> {
    const remoteId = remoteIdOf(endpoint)
    // A lookup can tell whether a record is gone. And a stored id shows that it existed, so there only a Delete is proof.
    if (remoteId)
      return remoteId.lookup
        ? {}
        : { Delete: await this.#proof(`DELETE ${baseUrl}${pathPatternOf(endpoint, 'Delete')}`) }
    const deleting = all.filter((one) => requestShapeOf(one, 'Delete').verb === 'DELETE')
    const paths = new Set(deleting.map((one) => pathPatternOf(one, 'Delete')))
    const proofs: PathProofs = {}
    for (const operation of ['Insert', 'Update', 'Delete'] as const) {
      const path = pathPatternOf(endpoint, operation)
      if (paths.has(path)) proofs[operation] = await this.#proof(baseUrl + path)
    }
    return proofs
  }

  /** It is read anew each time, since another node may have run the lane meanwhile. */
  #proof(name: string): Promise<PathProof> {
    const proof = this.#byName.get(name) ?? new PathProof(this.vault, `courier/proven-path/${name}`)
    this.#byName.set(name, proof)
    return proof.load()
  }
}
