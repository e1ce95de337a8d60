import { hash } from 'node:crypto'
import { type LossCode, Refusal } from './refusal.js'

/** `true` agrees to whatever a change loses. A refusal's `consent` agrees to the losses that it listed, and to no other. */
export type Force = boolean | string

/** Something that a change would lose or break. */
export interface Loss {
  readonly code: LossCode
  /** A whole sentence for the person who decides. */
  readonly message: string
  /** Tells this loss from every other, and stays the same when the count or the wording of a cause changes. Default: the message. */
  readonly subject?: string
  readonly rows?: number | undefined
}

/** The advice for each kind of loss. A refusal with several kinds has the code that comes first here. */
const REMEDIES: Readonly<Record<LossCode, string | undefined>> = {
  WOULD_LOCK_OUT: undefined,
  WOULD_MOVE_SECRETS: undefined,
  WOULD_BREAK: undefined,
  WOULD_STRAND: 'Let those rows be delivered first, or force the change.',
}

const STILL_ARRIVING = 'More are still arriving, and those would be lost too.'

const idOf = ({ message, subject = message }: Loss): string => hash('sha256', subject).slice(0, 8)

/**
 * Collects the losses of one change, and refuses it unless they were agreed to. A consent is the losses' ids, each with the
 * most rows that it may take, so it holds on every node and across restarts with nothing stored.
 */
export class Consent {
  readonly #agreed = new Map<string, number>()
  readonly #losses = new Map<string, Loss>()

  constructor(private readonly force: Force = false) {
    for (const part of typeof force === 'string' ? force.trim().toLowerCase().split('.') : []) {
      const [id = '', rows = 'Infinity'] = part.split('-')
      this.#agreed.set(id, Number(rows))
    }
  }

  get coversAll(): boolean {
    return this.force === true
  }

  covers(loss: Loss): boolean {
    return this.coversAll || (loss.rows ?? 0) <= (this.#agreed.get(idOf(loss)) ?? -1)
  }

  add(losses: readonly Loss[]): void {
    for (const loss of losses) this.#losses.set(idOf(loss), loss)
  }

  /** Throws a refusal that lists all the losses so far, unless each of them is covered. */
  require(more: readonly Loss[] = []): void {
    this.add(more)
    const losses = [...this.#losses.values()]
    if (losses.every((loss) => this.covers(loss))) return
    // Under steady traffic no count would ever hold, so a loss that has outgrown its consent is then offered without one.
    const isGrowing = (loss: Loss): boolean => {
      const agreed = this.#agreed.get(idOf(loss)) ?? Number.NaN
      return loss.rows !== undefined && (agreed === Number.POSITIVE_INFINITY || loss.rows > agreed)
    }
    const lines = losses.map((loss) => (isGrowing(loss) ? `${loss.message} ${STILL_ARRIVING}` : loss.message))
    const ids = losses.map((loss) =>
      loss.rows === undefined || isGrowing(loss) ? idOf(loss) : `${idOf(loss)}-${loss.rows}`,
    )
    const codes = (Object.keys(REMEDIES) as LossCode[]).filter((code) => losses.some((loss) => loss.code === code))
    const message = [...lines, ...codes.flatMap((code) => REMEDIES[code] ?? [])].join('\n')
    throw new Refusal(codes[0] as LossCode, message, { losses: lines, consent: ids.join('.') })
  }
}
