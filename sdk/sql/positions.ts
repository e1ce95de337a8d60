import { invalid, type WriteContext } from '../index.js'
import { type Dialect, runOnce, type Transaction } from './dialect.js'
import type { OwnTable } from './own-tables.js'

const NAME = '_courier_positions'

/** Each lane's position, which is written in the same transaction as its rows. */
export class Positions {
  readonly table: OwnTable

  constructor(
    private readonly dialect: Dialect,
    private readonly agent: string,
  ) {
    const epoch = dialect.shared ? 'epoch BIGINT NOT NULL, ' : ''
    const columns = `agent TEXT NOT NULL, lane TEXT NOT NULL, receipt TEXT NOT NULL, ${epoch}PRIMARY KEY (agent, lane)`
    this.table = { name: NAME, columns }
  }

  /** Returns the stored position. It first waits for a crashed hub's commit to end, and fences off the lane's earlier nodes. */
  async read(lane: string, epoch: number | undefined): Promise<string | undefined> {
    if (this.dialect.isAbsent?.()) return undefined
    return this.dialect.transaction({ purpose: 'read' }, async (transaction) => {
      if (!(await transaction.hasTable(NAME))) return undefined
      if (epoch !== undefined) await transaction.evict?.(lane, epoch)
      if (this.dialect.shared) await this.#addRow(transaction, lane)
      if (this.dialect.shared && epoch !== undefined) {
        await this.#onRow(transaction, lane, `UPDATE ${NAME} SET epoch = ${epoch}`, `AND epoch < ${epoch}`)
      }
      const { rows } = await this.#onRow(transaction, lane, `SELECT receipt FROM ${NAME}`)
      return (rows[0]?.[0] as string | undefined) || undefined
    })
  }

  /**
   * Comes first in a write, so that it waits for an earlier try whose connection was lost. Returns false if that try was
   * committed, so that this one has nothing left to do.
   */
  async store(transaction: Transaction, { lane, receipt, replaces, epoch }: WriteContext): Promise<boolean> {
    if (receipt === undefined) return true
    const fence = this.dialect.shared && epoch !== undefined ? `AND epoch <= ${epoch}` : ''
    const swap = async (expected: string): Promise<boolean> => {
      const { count } = await runOnce(
        transaction,
        [receipt, this.agent, lane, expected],
        ([next, agent, name, old]) =>
          `UPDATE ${NAME} SET receipt = ${next} WHERE agent = ${agent} AND lane = ${name} AND receipt = ${old} ${fence}`,
      )
      return count > 0
    }
    if (replaces !== undefined && (await swap(replaces))) return true

    await this.#addRow(transaction, lane)
    const { rows } = await this.#onRow(transaction, lane, `SELECT receipt FROM ${NAME}`, fence)
    const stored = rows[0]?.[0] as string | undefined
    if (stored === undefined) throw new Error('The lane has moved to another node.')
    if (stored === receipt) return false
    if (await swap(replaces ?? stored)) return true
    throw invalid("The position in the target is not the one that the lane's last write stored.")
  }

  /** If the row is being written, this waits for that transaction to end. */
  async #addRow(transaction: Transaction, lane: string): Promise<void> {
    const empty = this.dialect.shared ? "'', 0" : "''"
    await runOnce(
      transaction,
      [this.agent, lane],
      (values) => `INSERT INTO ${NAME} VALUES (${values}, ${empty}) ON CONFLICT (agent, lane) DO NOTHING`,
    )
  }

  #onRow(transaction: Transaction, lane: string, start: string, condition = ''): ReturnType<typeof runOnce> {
    return runOnce(
      transaction,
      [this.agent, lane],
      ([agent, name]) => `${start} WHERE agent = ${agent} AND lane = ${name} ${condition}`,
    )
  }
}
