import type { Fault } from '../../sdk/index.js'
import type { Setup } from '../config/setup.js'

/** A listener on one of these takes its port on every address. */
const EVERY_ADDRESS = ['0.0.0.0', '::']

const addressOf = (host: string): string => host.toLowerCase().replace(/^localhost$/, '127.0.0.1')

/** An error for each source that would listen where the admin API or an earlier source does. */
export function listenerClashes({ admin, pipelines }: Setup): Fault[] {
  const taken = admin.enabled
    ? [{ ...admin, owner: 'the admin API' }]
    : ([] as { host: string; port: number; owner: string }[])
  return pipelines.flatMap(({ name, source: { role, settings, resources, path } }) => {
    const socket = role.listensOn?.(settings, resources)
    if (!socket || socket.port === 0) return []
    const other = taken.find(
      ({ host, port }) =>
        port === socket.port &&
        (addressOf(host) === addressOf(socket.host) ||
          [host, socket.host].some((each) => EVERY_ADDRESS.includes(each))),
    )
    taken.push({ ...socket, owner: `the pipeline "${name}"` })
    if (!other) return []
    const message = `The pipeline "${name}" can't listen on port ${socket.port}, since ${other.owner} does. Change "${socket.setting}".`
    return [{ path: [...path, 'config', socket.setting], message }]
  })
}
