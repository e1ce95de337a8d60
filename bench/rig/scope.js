import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, mkdtempSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'

/** The folders and processes of one work, which end together. */
export class Scope {
  #cleanups = []

  defer(cleanup) {
    this.#cleanups.push(cleanup)
  }

  folder() {
    const dir = mkdtempSync(join(tmpdir(), 'courier-bench-'))
    // PostgreSQL and nginx give up root.
    chmodSync(dir, 0o777)
    this.defer(() => rmSync(dir, { recursive: true, force: true }))
    return dir
  }

  launch(program, args, { env, ...options } = {}) {
    const stdio = ['ignore', 'ignore', 'inherit']
    const child = spawn(program, args, { stdio, ...options, env: { ...process.env, ...env } })
    const exited = once(child, 'exit')
    const stop = () => {
      child.kill('SIGTERM')
      return exited
    }
    this.defer(stop)
    return Object.assign(child, { stop })
  }

  /** A program from `peers/`. `ready` is its first message. */
  async peer(name, settings) {
    const file = new URL(`../peers/${name}.js`, import.meta.url).pathname
    const stdio = ['ignore', 'ignore', 'inherit', 'ipc']
    const child = this.launch(process.execPath, [file, JSON.stringify(settings)], { stdio })
    const [ready] = await once(child, 'message', { signal: AbortSignal.timeout(30_000) })
    return { child, ready }
  }

  async close() {
    for (let cleanup = this.#cleanups.pop(); cleanup; cleanup = this.#cleanups.pop()) await cleanup()
  }
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await new Promise((resolve) => server.close(resolve))
  return port
}

/** Asks until the answer is truthy. A throw counts as no. */
export async function until(ask, { everyMs = 50, timeoutMs = 60_000 } = {}) {
  let cause
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await setTimeout(everyMs)) {
    try {
      const answer = await ask()
      if (answer) return answer
    } catch (error) {
      cause = error
    }
  }
  throw new Error(`Never came true: ${ask}`, { cause })
}
