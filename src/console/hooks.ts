import { createContext } from 'preact'
import { useCallback, useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { mayUse } from '../config/access-model.js'
import { api } from './api.js'
import type { SessionInfo } from './types.js'

export interface Fetched<T> {
  readonly data: T | undefined
  readonly error: Error | undefined
  reload(): void
}

/** Loads `path` from the admin API, and loads it again every `everyMs` if that is given. */
export function useGet<T>(path: string | undefined, everyMs?: number): Fetched<T> {
  const [state, setState] = useState<{ path?: string; data?: T; error?: Error }>({})
  const [round, setRound] = useState(0)
  useEffect(() => {
    if (path === undefined) return
    let timer: ReturnType<typeof setTimeout> | undefined
    let current = true
    api<T>('GET', path)
      .then(
        (data) => current && setState({ path, data }),
        (error) =>
          current && setState((before) => ({ path, data: before.path === path ? before.data : undefined, error })),
      )
      .then(() => {
        if (current && everyMs) timer = setTimeout(() => setRound(round + 1), everyMs)
      })
    return () => {
      current = false
      clearTimeout(timer)
    }
  }, [path, everyMs, round])
  const reload = useCallback(() => setRound((before) => before + 1), [])
  return state.path === path
    ? { data: state.data, error: state.error, reload }
    : { data: undefined, error: undefined, reload }
}

export interface Live<T> {
  readonly data?: T | undefined
  readonly error?: Error | undefined
  /** The data is still that of an earlier input. An earlier input's error is dropped, since it may have been corrected. */
  readonly pending: boolean
}

const TYPING_PAUSE_MS = 200

/** Runs `task` whenever `input` has changed and the user pauses. A result that comes too late is dropped. */
export function useLive<T>(input: string | undefined, task: () => Promise<T>): Live<T> {
  const [state, setState] = useState<{ input?: string; data?: T; error?: Error }>({})
  useEffect(() => {
    if (input === undefined) return setState({})
    let current = true
    const run = (): Promise<unknown> =>
      task().then(
        (data) => current && setState({ input, data }),
        (error) => current && setState({ input, error }),
      )
    const timer = setTimeout(run, state.input === undefined ? 0 : TYPING_PAUSE_MS)
    return () => {
      current = false
      clearTimeout(timer)
    }
  }, [input])
  if (input === undefined) return { pending: false }
  return state.input === input ? { ...state, pending: false } : { data: state.data, pending: true }
}

export interface Action {
  readonly busy: boolean
  readonly error: Error | undefined
  /** It does nothing while an earlier task runs, so that a double click acts once. */
  run(task: () => Promise<unknown>): Promise<void>
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, 'run'>>({ busy: false, error: undefined })
  const running = useRef(false)
  async function run(task: () => Promise<unknown>): Promise<void> {
    if (running.current) return
    running.current = true
    setState({ busy: true, error: undefined })
    const error = await task().then(
      () => undefined,
      (thrown: Error) => thrown,
    )
    running.current = false
    setState({ busy: false, error })
  }
  return { ...state, run }
}

/** State that belongs to no component, and so outlives a change of page. */
export class Shared<T> {
  readonly #listeners = new Set<() => void>()

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value
    for (const listener of this.#listeners) listener()
  }

  subscribe(listener: () => void): () => void {
    this.#listeners.add(listener)
    return () => this.#listeners.delete(listener)
  }
}

/** Returns the value, and draws the component again each time that it is set. */
export function useShared<T>(shared: Shared<T>): T {
  const [, setRound] = useState(0)
  useLayoutEffect(() => shared.subscribe(() => setRound((round) => round + 1)), [shared])
  return shared.value
}

/** Returns the segments of the location's hash: `['pipelines', 'orders']` for `#/pipelines/orders`. */
export function useHashSegments(): string[] {
  const [hash, setHash] = useState(location.hash)
  useLayoutEffect(() => {
    const changed = (): void => setHash(location.hash)
    addEventListener('hashchange', changed)
    return () => removeEventListener('hashchange', changed)
  }, [])
  try {
    return hash.split('/').slice(1).map(decodeURIComponent)
  } catch {
    return []
  }
}

export type Me = NonNullable<SessionInfo['user']>

export const MeContext = createContext<Me>({ name: '', role: 'MONITOR', hasPassword: false })

export function useRights(): { me: Me; reads: boolean; writes: boolean } {
  const me = useContext(MeContext)
  return { me, reads: mayUse(me.role, 'read'), writes: mayUse(me.role, 'write') }
}
