import type { MessagePort } from 'node:worker_threads'
import type { ClientSettings } from './client.js'

/** Starts a client in the sending thread. It posts an empty list once it is ready, and ends with its port. */
export interface Opening {
  readonly settings: ClientSettings
  readonly port: MessagePort
}

/** A request under the number of its abort signal, or just the number of a signal that has aborted. */
export type Order =
  | readonly [
      signal: number,
      id: number,
      origin: string,
      method: string,
      path: string,
      headers: readonly string[],
      body: string | undefined,
      once: boolean | undefined,
      statusOnly: boolean | undefined,
    ]
  | readonly [signal: number]

/** A response, with its headers' names and values on lines of their own, only its status, or a failure. */
export type Reply =
  | readonly [id: number, status: number, headers: string, text: string, flaw: string | undefined]
  | readonly [id: number, status: number, headers?: undefined, text?: undefined, flaw?: undefined]
  | readonly [id: number, status: undefined, code: string | undefined, message: string, flaw?: undefined]

/** Enough to spread the cost of a message, and few enough that both threads have work at once. */
const AT_ONCE = 24

/** Returns a function that posts items in lists, at the latest when the work at hand is done. */
export function postInLists<Item>(port: MessagePort): (item: Item) => void {
  const items: Item[] = []
  const post = (): void => {
    if (items.length > 0) port.postMessage(items.splice(0))
  }
  return (item) => {
    if (items.push(item) === 1) process.nextTick(post)
    else if (items.length === AT_ONCE) post()
  }
}
