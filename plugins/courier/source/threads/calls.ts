import { ChurningMap, errorMessage } from '../../../../sdk/kit/index.js'
import { QueueRefusal } from '../../queue/limits.js'
import { Problem } from '../problem.js'

interface Port {
  postMessage(items: unknown[]): void
  on(event: 'message', heard: (items: unknown[]) => void): unknown
}

type Methods<Side> = { [Name in keyof Side]: (...args: never[]) => unknown }
type Failure = Pick<Problem, 'code' | 'detail'> & Partial<Pick<Problem, 'more'>>

/** These stand in place of a method's name. */
const [RETURNED, THREW] = [0, 1]
/** The number of a call that gets no result. */
const UNANSWERED = 0

/** A message keeps no class, so a refusal travels as its fields, and any other error as its text. */
const packError = (error: unknown): Failure | string =>
  error instanceof Problem || error instanceof QueueRefusal ? error : errorMessage(error)
const unpackError = (failure: Failure | string): unknown =>
  typeof failure === 'string' ? new Error(failure) : new Problem(failure.code, failure.detail, failure.more)

/**
 * Calls methods on another thread, and runs that thread's calls, in order, on the first of `locals` that has the method. The calls
 * and results of one tick travel as one message: a flat list with a number, a name and a value for each.
 */
export class Calls<Remote extends Methods<Remote>> {
  readonly #waiting = new ChurningMap<number, { resolve(value: never): void; reject(error: unknown): void }>()
  #items: unknown[] = []
  #last = UNANSWERED
  #ended: Error | undefined

  constructor(
    private readonly port: Port,
    private readonly locals: readonly object[],
  ) {
    port.on('message', (items) => {
      for (let at = 0; at < items.length; at += 3)
        this.#hear(items[at] as number, items[at + 1] as string | number, items[at + 2])
    })
  }

  call<Name extends keyof Remote>(
    name: Name,
    ...args: Parameters<Remote[Name]>
  ): Promise<Awaited<ReturnType<Remote[Name]>>> {
    return new Promise((resolve, reject) => {
      if (this.#ended) return reject(this.#ended)
      this.#waiting.set(++this.#last, { resolve, reject })
      this.#send(this.#last, name, args)
    })
  }

  /** As `call`, with no result. */
  report<Name extends keyof Remote>(name: Name, ...args: Parameters<Remote[Name]>): void {
    this.#send(UNANSWERED, name, args)
  }

  /** For when the other thread has ended. */
  end(reason: Error): void {
    this.#ended = reason
    for (const [, { reject }] of this.#waiting.entries()) reject(reason)
    this.#waiting.clear()
  }

  #hear(number: number, name: string | number, value: unknown): void {
    if (typeof name === 'number') {
      const waiting = this.#waiting.get(number)
      this.#waiting.delete(number)
      if (name === RETURNED) waiting?.resolve(value as never)
      else waiting?.reject(unpackError(value as Failure))
      return
    }
    const returned = (result: unknown): void => this.#send(number, RETURNED, result)
    const threw = (error: unknown): void => this.#send(number, THREW, packError(error))
    try {
      const local = this.locals.find((object) => name in object) as object
      const result = Reflect.apply(Reflect.get(local, name), local, value as unknown[])
      if (result instanceof Promise) result.then(returned, threw)
      else returned(result)
    } catch (error) {
      threw(error)
    }
  }

  #send(number: number, name: unknown, value: unknown): void {
    if (number === UNANSWERED && typeof name === 'number') return
    if (this.#items.push(number, name, value) === 3) process.nextTick(this.#post)
  }

  readonly #post = (): void => {
    const items = this.#items
    this.#items = []
    this.port.postMessage(items)
  }
}
