import type { Change, Column, Row, Value } from '../../sdk/index.js'

/** How one target column gets its value. */
export interface CompiledRule {
  /** What it yields, under the target column's name. */
  readonly column: Column
  /** The source columns that it reads. */
  readonly inputs: readonly string[]
  /** Whether it passes its one input on unchanged. */
  readonly plain: boolean
  /** It runs an expression or a function, so `read` may throw. */
  readonly computed?: boolean
  /** It reads the operation or the before-image. */
  readonly readsChange?: boolean
  /** Undefined when the row doesn't carry an input. `row` is the change's `before` or `after`. */
  read(row: Row, change?: Change): Value | undefined
}
