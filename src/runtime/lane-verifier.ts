import { randomUUID } from 'node:crypto'
import { invalid, type Position, type Source, type Table, type Target, tableId } from '../../sdk/index.js'
import { errorMessage, Signal, sleep } from '../../sdk/kit/index.js'
import type { EntitySpec } from '../config/setup.js'
import { Comparison, type Difference, type Finding } from '../delivery/comparison.js'
import type { Job, PreparedEntity } from '../delivery/job.js'
import { type EntityCheckpoint, isRepairing, type LaneCheckpoint, type ResendRequest } from './checkpoints.js'
import { merged, mergedDivergences } from './divergence.js'
import type { LaneStream } from './lane-stream.js'
import { compileChoice, resendRows } from './resend.js'
import { divergencesIn, emptyReport, MAX_KEYS, shownKey, type VerifyReport } from './verify-report.js'

export interface VerifierOptions {
  readonly source: Source
  readonly target: Target
  readonly reader: string
  readonly sourceId: string
  readonly entities: readonly EntitySpec[]
  readonly sourceTables: ReadonlyMap<string, Table>
  readonly checkpoint: LaneCheckpoint
  readonly destinations: ReadonlyMap<string, PreparedEntity>
  redact(text: string): string
  /** Tells which of an entity's source columns are masked, under any name that the pipeline gives them. */
  maskOf(entity: string): (column: string) => boolean
  /** Whether the entity's source table is as it was when the session began, and no row has changed with no event. */
  isUnchanged(entity: string): Promise<boolean>
  /** Stores the report of a person's request. */
  reported(entity: string, report: VerifyReport): Promise<void>
  /** Puts a repair on record for the tables to which deletions from this entity's can cascade. Returns whether there are any. */
  expectCascades(entity: EntitySpec): boolean
  /** Returns once the checkpoint is on disk. */
  save(): Promise<void>
  progressed(): void
}

const POLL_MS = 20
const KINDS: readonly Difference[] = ['missing', 'differing', 'extra']

/** Runs a lane's comparisons, repairs and requests to send rows again, one entity at a time, beside its stream. */
export class LaneVerifier {
  #running: { readonly entity: string; readonly comparison: Comparison; readonly abort: AbortController } | undefined
  /** The causes for which the latest comparison began. */
  #causes: readonly string[] | undefined
  readonly #asked = new Signal()

  constructor(
    private readonly options: VerifierOptions,
    private readonly stream: LaneStream,
    private readonly schedule: (job: Job) => void,
  ) {}

  /** How many source rows the running comparison has read, if it is this entity's. */
  rowsOf(entity: string): number | undefined {
    return this.#running?.entity === entity ? this.#running.comparison.rows : undefined
  }

  /** An entity has a new request. A comparison that runs for it starts again. */
  wake(entity?: string): void {
    if (entity !== undefined && this.#running?.entity === entity) this.#running.abort.abort()
    this.#asked.notify()
  }

  /** Puts a repair on record, unless one has yet to begin. A comparison that runs now may be past the row, so another follows it. */
  async suspect(entity: string, cause: string): Promise<void> {
    if (this.isDue(entity)) return
    const checkpoint = this.options.checkpoint[entity] as EntityCheckpoint
    checkpoint.repairCauses = merged(checkpoint.repairCauses, [cause])
    await this.options.save()
    this.#asked.notify()
  }

  /** Whether a repair of the entity is on record, and its comparison has yet to begin. */
  isDue(entity: string): boolean {
    const causes = this.options.checkpoint[entity]?.repairCauses
    return causes !== undefined && causes !== this.#causes
  }

  /** Returns on stop, or after the last repair if `endsAfterRepairs` says so. It throws if a repair can't go on. */
  async run(stop: AbortSignal, endsAfterRepairs: () => boolean): Promise<void> {
    const { entities, checkpoint } = this.options
    for (let repaired = false; !stop.aborted; ) {
      const due = entities.find(({ id }) => checkpoint[id]?.repairCauses ?? checkpoint[id]?.verify)
      if (due) {
        repaired ||= isRepairing(checkpoint[due.id] as EntityCheckpoint)
        await this.#verify(due, stop)
        continue
      }
      if (repaired && endsAfterRepairs()) return
      repaired = false
      const [resend] = entities.flatMap(
        ({ id }) => checkpoint[id]?.resends?.flatMap((one) => (one.done ? [] : { id, one })) ?? [],
      )
      await (resend ? this.#resend(resend.id, resend.one, stop) : this.#asked.wait(stop))
    }
  }

  async #resend(id: string, request: ResendRequest, signal: AbortSignal): Promise<void> {
    const { source, reader, sourceId, checkpoint, destinations, sourceTables, isUnchanged, redact, maskOf } =
      this.options
    const entity = checkpoint[id] as EntityCheckpoint
    Object.assign(request, { rows: 0, filtered: 0 })
    try {
      await resendRows({
        source,
        reader,
        entity,
        signal,
        idPrefix: `${sourceId}:${request.id}:`,
        destination: destinations.get(id) as PreparedEntity,
        choice: compileChoice(request, sourceTables.get(entity.table) as Table),
        stream: this.stream,
        schedule: this.schedule,
        isMasked: maskOf(id),
        passed: (position) => this.#passed(id, position, signal),
        counted(rows, filtered) {
          request.rows += rows
          request.filtered += filtered
        },
      })
    } catch (error) {
      if (signal.aborted) return
      // A new session tries again, under the tables as they are then, or once the source is back.
      if (error === CHANGED || !(await isUnchanged(id).catch(() => false))) throw error
      request.error = redact(errorMessage(error))
    }
    Object.assign(request, { done: true, key: undefined, where: undefined })
    await this.options.save()
  }

  /** Returns once the stream has delivered all up to `position`, and calls `meanwhile` now and then. */
  async #passed(id: string, position: Position, signal: AbortSignal, meanwhile?: () => Promise<void>): Promise<void> {
    const entity = this.options.checkpoint[id] as EntityCheckpoint
    for (; entity.position < position; await sleep(POLL_MS, signal)) {
      signal.throwIfAborted()
      await meanwhile?.()
    }
    // Rows that were read under another definition, or across a TRUNCATE, prove nothing.
    if (!(await this.options.isUnchanged(id))) throw CHANGED
  }

  async #verify(spec: EntitySpec, stop: AbortSignal): Promise<void> {
    const { checkpoint, reported, redact, progressed } = this.options
    const entity = checkpoint[spec.id] as EntityCheckpoint
    const { verify: request, repairCauses: causes } = entity
    this.#causes = causes
    const report = emptyReport(request?.id ?? '', notChecked(spec))
    const abort = new AbortController()
    const giveUp = (): void => abort.abort()
    stop.addEventListener('abort', giveUp)
    try {
      await this.#compare(spec, entity, report, abort)
      // Its own deletions may have given it a new cause.
      if (entity.repairCauses === causes) entity.repairCauses = undefined
      entity.divergences = mergedDivergences(
        entity.divergences?.filter(({ remedy }) => remedy !== 'repair' && remedy !== 'prune'),
        divergencesIn(report, causes ?? [], spec.extraRows === 'delete'),
      )
    } catch (error) {
      if (abort.signal.aborted) return
      // A new session tries again, under the tables as they are then.
      if (causes || error === CHANGED || !(await this.options.isUnchanged(spec.id).catch(() => true))) throw error
      report.error = redact(errorMessage(error))
    } finally {
      stop.removeEventListener('abort', giveUp)
    }
    if (request) await reported(spec.id, report)
    if (entity.verify === request) entity.verify = undefined
    progressed()
  }

  async #compare(
    spec: EntitySpec,
    entity: EntityCheckpoint,
    report: VerifyReport,
    abort: AbortController,
  ): Promise<void> {
    const { source, target, reader, sourceId, destinations, maskOf } = this.options
    const { signal } = abort
    const destination = destinations.get(spec.id) as PreparedEntity
    const { output, origins, unverifiable } = destination.mapper
    if (unverifiable) {
      report.error = `${spec.target} can't be verified, since ${unverifiable}.`
      report.unverifiable = true
      return
    }
    const comparer = output.key.length > 0 ? target.comparer?.(tableId(output), output.key) : undefined
    if (!comparer || !source.snapshot) {
      report.error = `${spec.target} has no key by which to compare its rows.`
      report.unverifiable = true
      return
    }
    const comparison = new Comparison({
      destination,
      comparer,
      kinds: KINDS.filter((kind) => !report.notChecked[kind]),
      overridesVersions: spec.extraRows === 'delete',
      idPrefix: `${sourceId}:${randomUUID()}:`,
      signal,
      whileQuiet: (task) => this.stream.whileQuiet(task, signal),
    })
    const passed = (position: Position): Promise<void> =>
      this.#passed(spec.id, position, signal, () => comparison.relieve())
    const masks = maskOf(spec.id)
    const isMasked = (name: string): boolean => [name, ...(origins[name] ?? [])].some(masks)
    const take = (repairs: boolean) => (findings: Finding[]) => {
      for (const { kind, job, isShared } of findings) {
        if (repairs) this.schedule({ ...job, order: entity.position })
        if (isShared) continue
        const [{ before, after = before }] = job.writes
        const found = report[kind]
        if (found.count++ < MAX_KEYS) found.keys.push(shownKey(after ?? {}, output.key, isMasked))
        if (repairs) found.repaired++
      }
    }

    this.#running = { entity: spec.id, comparison, abort }
    this.stream.onJob = (job) => job.destination === destination && comparison.touch(job)
    try {
      const start = await source.anchor(reader, entity.table, signal)
      comparison.startAt(start)
      await passed(start)
      const end = await comparison.scan(source.snapshot(entity.table, undefined, signal))
      await passed(end ?? (await source.anchor(reader, entity.table, signal)))
      report.rows = comparison.rows

      // Extra rows go first, since they may hold a unique value that another row needs.
      const repairs = isRepairing(entity)
      const prune = repairs && spec.extraRows === 'delete' ? Number.POSITIVE_INFINITY : entity.verify?.prune
      await comparison.resolve('extra', take(false))
      const { count } = report.extra
      if (prune !== undefined && count > prune) {
        report.error = `The target has ${count} extra rows, which is more than the ${prune} that may be pruned. None was deleted.`
      } else if (prune !== undefined && count > 0) {
        if (this.options.expectCascades(spec)) await this.options.save()
        Object.assign(report.extra, { count: 0, keys: [] })
        await comparison.resolve('extra', take(true))
      }
      const differing = (findings: Finding[]): Finding[] => findings.map(({ job }) => ({ kind: 'differing', job }))
      await comparison.resolve('merged', (findings) => take(false)(differing(findings)))
      if (report.differing.count > 0) report.merged = report.differing.count
      await comparison.resolve('others', take(repairs))
      report.newer = comparison.newer
      if (repairs) await this.stream.whileQuiet(async () => {}, signal)
    } finally {
      this.#running = this.stream.onJob = undefined
      await comparison.close()
    }
  }
}

/** Ends the session with no error, so that the next one compares under the table's new definition. */
export const CHANGED = invalid('A table has changed during its comparison.')

/** The differences that an entity's own settings bring about. */
function notChecked({ operations, snapshot, extraRows, sharesTable }: EntitySpec): VerifyReport['notChecked'] {
  const without = (operation: (typeof operations)[number]): string | undefined =>
    operations.includes(operation) ? undefined : `"operations" leaves out ${operation}`
  const kept = without('Delete') ?? (extraRows === 'keep' ? '"extraRows" is keep' : undefined)
  return {
    missing: without('Insert') ?? (snapshot ? undefined : '"snapshot" is false'),
    differing: without('Update'),
    extra: sharesTable ? 'another entity writes the table too' : kept,
  }
}
