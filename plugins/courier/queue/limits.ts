import type { TableId } from '../../../sdk/index.js'

export interface QueueLimits {
  readonly maxEndpointBacklogMb: number
  readonly maxBacklogMb: number
  readonly minFreeDiskMb: number
  readonly dedupeWindowHours: number
  readonly retainHours?: number
}

/** Why rows were not stored. `detail` is for the caller, so it names no path and no server. It is no Error, to spare the stack trace. */
export class QueueRefusal {
  constructor(
    readonly code: 'STORAGE_UNAVAILABLE' | 'BACKLOG_FULL',
    readonly detail: string,
  ) {}
}

export const MB = 2 ** 20

export const STORAGE_UNAVAILABLE = new QueueRefusal('STORAGE_UNAVAILABLE', "Rows can't be stored just now.")
const DISK_NEARLY_FULL = new QueueRefusal('STORAGE_UNAVAILABLE', 'The disk is nearly full ("minFreeDiskMb").')
const QUEUE_FULL = new QueueRefusal('BACKLOG_FULL', 'Too many rows wait for delivery ("maxBacklogMb").')
const ENDPOINT_FULL = new QueueRefusal(
  'BACKLOG_FULL',
  'Too many of this endpoint\'s rows wait for delivery ("maxEndpointBacklogMb").',
)

export const dedupeWindowMs = ({ dedupeWindowHours }: QueueLimits): number => dedupeWindowHours * 3_600_000

export function diskRefusal({ minFreeDiskMb }: QueueLimits, freeBytes: number): QueueRefusal | undefined {
  return freeBytes < minFreeDiskMb * MB ? DISK_NEARLY_FULL : undefined
}

/** Pure. Returns a function that tells which limit, if any, keeps an endpoint from taking rows. */
export function limitCheck(
  limits: QueueLimits,
  freeBytes: number,
  backlogBytes: ReadonlyMap<TableId, number>,
): (table: TableId) => QueueRefusal | undefined {
  let total = 0
  for (const bytes of backlogBytes.values()) total += bytes
  return (table) => {
    const isFull = (backlogBytes.get(table) ?? 0) >= limits.maxEndpointBacklogMb * MB
    const backlog = isFull ? ENDPOINT_FULL : total >= limits.maxBacklogMb * MB ? QUEUE_FULL : undefined
    return diskRefusal(limits, freeBytes) ?? backlog
  }
}
