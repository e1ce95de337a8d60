import type { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import type { Force } from '../../common/consent.js'
import { type Losses, REFUSALS, Refusal } from '../../common/refusal.js'
import { ConfigError } from '../../config/document.js'

/** Carries one request to the admin API: over a socket for the CLI, and within the process for an embedded hub. */
export type Transport = (method: string, path: string, json?: string) => Promise<{ status: number; content: Readable }>

type Query = Readonly<Record<string, string | number | Force | readonly string[] | undefined>>

/** Turns values into requests, and problem documents back into the errors that they came from. */
export class Connection {
  constructor(private readonly transport: Transport) {}

  async stream(method: string, path: string, body?: object): Promise<Readable> {
    const { status, content } = await this.transport(method, path, body && JSON.stringify(body))
    if (status < 300) return content
    const { code, detail, ...losses }: { code: string; detail: string } & Losses = JSON.parse(await text(content))
    if (code === 'CONFIG_INVALID') throw new ConfigError(detail.split('\n'))
    if (Object.hasOwn(REFUSALS, code)) throw new Refusal(code as Refusal['code'], detail, losses)
    throw Object.assign(new Error(detail), { code })
  }

  async text(path: string): Promise<string> {
    return text(await this.stream('GET', path))
  }

  async call<T = void>(method: string, path: string, body?: object): Promise<T> {
    const received = await text(await this.stream(method, path, body))
    return received === '' ? (undefined as T) : JSON.parse(received)
  }
}

/** The path of a pipeline, or of one of its agents. */
export function agentPath(pipeline: string, agent?: string): string {
  const path = `/pipelines/${encodeURIComponent(pipeline)}`
  return agent === undefined ? path : `${path}/agents/${encodeURIComponent(agent)}`
}

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => [name, String(item)]),
  )
  return given.length === 0 ? path : `${path}?${new URLSearchParams(given as [string, string][])}`
}
