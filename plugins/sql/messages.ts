import type { Host } from '../../sdk/index.js'

export const RESYNC = 'Copy it again with "courier resync".'

export const keyless = (table: string): string =>
  `${table} has no primary key, so its rows can't be told apart. Add one, or a unique index on NOT NULL columns.`

export const unappliedCounter = ({ metrics }: Host): ((changes: number) => void) =>
  metrics.counter(
    'courier_target_unapplied_total',
    'Partial Updates that found no row, and changes that a higher version stopped.',
  )
