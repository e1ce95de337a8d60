import type { Vault } from '../../../sdk/index.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import { remoteIdOf, requestShapeOf } from '../definitions/request-shape.js'

/**
 * Remembers whether a Delete route has ever deleted a record. Until it has, a 404 for a record that the API itself created more
 * likely means a wrong path than a record that is gone. It is stored, since the Delete that is sent again after a crash gets a 404 too.
 */
export class DeleteRoute {
  private constructor(
    private readonly vault: Vault,
    private readonly name: string,
    public hasWorked: boolean,
  ) {}

  /** Undefined where a lookup can tell, and where no stored id shows that a record existed. */
  static async load(endpoint: OutboundEndpoint, baseUrl: string, vault: Vault): Promise<DeleteRoute | undefined> {
    const remoteId = remoteIdOf(endpoint)
    if (!remoteId || remoteId.lookup) return undefined
    const name = `courier/delete-route/${baseUrl}${requestShapeOf(endpoint, 'Delete').template}`
    return new DeleteRoute(vault, name, (await vault.read<boolean>(name)) === true)
  }

  /** If storing fails, the route has to work once more after a restart. */
  async worked(): Promise<void> {
    if (this.hasWorked) return
    this.hasWorked = true
    await this.vault.update(this.name, () => true).catch(() => {})
  }
}
