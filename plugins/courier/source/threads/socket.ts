import { spawn } from 'node:child_process'

/** Node's own handle of a socket, which `server.listen` takes. */
export interface SocketHandle {
  readonly fd: number
  close(closed: () => void): void
}

/** It neither reads nor accepts. */
const SEND_BACK =
  "process.send('', new (require('node:net').Socket)({ fd: 4, readable: false })._handle, () => process.disconnect())"

/**
 * Gives the calling thread a descriptor of its own for a listening socket. A thread closes its descriptors when it ends, so
 * one that threads shared would be closed for all, and then again after the number has gone to another file. Node has no `dup`,
 * but a descriptor that comes back from a child process is a new one. `fd` may be closed as soon as this call returns.
 */
export function copySocket(fd: number): Promise<SocketHandle> {
  return new Promise((resolve, reject) => {
    const env = { ...process.env, NODE_OPTIONS: undefined }
    const child = spawn(process.execPath, ['-e', SEND_BACK], { env, stdio: ['ignore', 'ignore', 'ignore', 'ipc', fd] })
    let copy: SocketHandle | undefined
    child.on('message', (_, handle) => {
      copy = handle as unknown as SocketHandle
    })
    child.on('error', reject)
    child.on('close', (code, signal) =>
      copy ? resolve(copy) : reject(new Error(`the process that passes the socket on ended with ${signal ?? code}`)),
    )
  })
}
