import type { Vault } from '../../../sdk/index.js'
import type { OutboundEndpoint } from '../definitions/outbound.js'
import { remoteIdOf, requestShapeOf } from '../definitions/request-shape.js'

const fixedParts = (template: string): string => template.replace(/\$?\{[^{}]*\}/g, '{}')

/**
 * Remembers whether a Delete route has ever deleted a record. Until it has, a 404 may as well mean a wrong path as a record
 * that is gone. It is stored, since the Delete that is sent again after a crash gets a 404 too.
 */
export class DeleteRoute {
  private constructor(
    private readonly vault: Vault,
    private readonly name: string,
    public hasWorked: boolean,
  ) {}

  /** Undefined where a lookup can tell, and where the Updates of one of `all` would show a wrong path, since they go to the same one. */
  static async load(
    endpoint: OutboundEndpoint,
    all: readonly OutboundEndpoint[],
    baseUrl: string,
    vault: Vault,
  ): Promise<DeleteRoute | undefined> {
    const remoteId = remoteIdOf(endpoint)
    const { verb, template } = requestShapeOf(endpoint, 'Delete')
    const updates = all.map((other) => requestShapeOf(other, 'Update'))
    const isShown =
      verb !== 'DELETE' ||
      updates.some((other) => other.verb !== verb && fixedParts(other.template) === fixedParts(template))
    if (remoteId ? remoteId.lookup : isShown) return undefined
    const name = `courier/delete-route/${baseUrl}${template}`
    return new DeleteRoute(vault, name, (await vault.read<boolean>(name)) === true)
  }

  /** If storing fails, the route has to work once more after a restart. */
  async worked(): Promise<void> {
    if (this.hasWorked) return
    this.hasWorked = true
    await this.vault.update(this.name, () => true).catch(() => {})
  }
}
