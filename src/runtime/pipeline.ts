import { isDeepStrictEqual } from 'node:util'
import { errorKind, type Host, type Listener, type Source } from '../../sdk/index.js'
import { errorMessage, oneAtATime } from '../../sdk/kit/index.js'
import { ConfigError } from '../config/document.js'
import { type EntitySpec, type PipelineSpec, pipelineKey, type TargetSpec } from '../config/setup.js'
import { noSnapshots } from '../config/shared-tables.js'
import { ownerOf } from '../config/stored.js'
import type { ParkedEntry } from '../delivery/parking.js'
import { deletionsUnder, type StoreEntry } from '../store/store.js'
import { attentionOf } from './attention.js'
import { type ChangedLanes, changedLanes } from './changed-lanes.js'
import { Checkpoints, type LaneCheckpoint, readerName } from './checkpoints.js'
import { leftBehind } from './cleanup.js'
import { LazyAgent } from './lazy-agent.js'
import { type PipelineStatus, startingStatus } from './status.js'
import { lazyTarget, pausedKey, TargetLanes, type TargetOptions } from './target-lanes.js'
import { targetStatus, unfollowedStatus } from './target-status.js'

export interface PipelineOptions extends TargetOptions {
  readonly hubId: string
}

/**
 * One source agent and its targets. Intake and delivery are configured apart, so that a reload can try the
 * first and still roll back.
 */
export class Pipeline {
  readonly source: LazyAgent<Source>
  targets: TargetLanes[] = []
  /** The spec that `targets` were made from, while they run. */
  delivering: PipelineSpec | undefined
  listener: Listener | undefined
  /** Why tables that come and go under its patterns can't be taken up, if they can't. */
  patternFailure: string | undefined
  /** Commits go one at a time. */
  readonly #mutex = oneAtATime()
  #accepting = false

  private constructor(
    public spec: PipelineSpec,
    readonly checkpoints: Checkpoints,
    /** Begins its keys in the store. */
    readonly prefix: string,
    private readonly options: PipelineOptions,
  ) {
    this.source = new LazyAgent(
      () => options.hosts.create(this.spec.name, this.spec.source),
      (host) => this.#openSource(host),
    )
  }

  /** Opens nothing yet. */
  static async load(spec: PipelineSpec, options: PipelineOptions): Promise<Pipeline> {
    const prefix = pipelinePrefix(pipelineKey(spec))
    const checkpoints = new Checkpoints(options.store, prefix)
    await checkpoints.read()
    return new Pipeline(spec, checkpoints, prefix, options)
  }

  async #openSource(host: Host): Promise<Source> {
    const { role, settings } = this.spec.source
    const source = await role.open(settings, host)
    try {
      await this.readCheckpoints()
      await source.commit?.(this.checkpoints.cursors(this.spec))
      if (this.#accepting) this.listener = await source.listen?.()
      return source
    } catch (error) {
      await source.close()
      throw error
    }
  }

  /** In a cluster, takes in what the other nodes have saved. */
  async readCheckpoints(): Promise<void> {
    if (this.options.cluster) await this.checkpoints.read()
  }

  /** By reader. Those of the lanes that run here may be ahead of the saved ones. */
  async laneCheckpoints(): Promise<Map<string, Readonly<LaneCheckpoint>>> {
    await this.readCheckpoints()
    const running = this.targets.flatMap(({ lanes }) =>
      lanes.map((lane) => [lane.options.reader, lane.checkpoint] as const),
    )
    return new Map([...this.checkpoints.saved, ...running])
  }

  /** Puts the source under `spec`: in place where it can take that, and else by closing it. */
  async reconfigure(spec: PipelineSpec): Promise<void> {
    const { settings, resources } = spec.source
    const running = this.source.current
    const same = isDeepStrictEqual([settings, resources], [this.spec.source.settings, this.spec.source.resources])
    this.spec = spec
    if (running?.update ? await running.update(settings, resources) : same) return
    await this.options.deadlines.run((deadline) => this.close(deadline))
  }

  /**
   * Opens the source and lets it listen. One that is merely down is left to its lanes, which keep trying.
   * A cluster's node may have no lane, and tries again itself.
   */
  async accept(): Promise<void> {
    const source = await this.source.get().catch((error) => {
      if (errorKind(error) === 'invalid' || this.options.cluster) throw error
      this.options.log.warn({ pipeline: this.spec.name }, `The source can't be opened yet: ${errorMessage(error)}`)
    })
    // Only an open source shows whether it has snapshots.
    const mirrors = this.spec.targets.some(({ entities }) => entities.some(({ extraRows }) => extraRows === 'delete'))
    if (mirrors && source && !source.snapshot)
      throw new ConfigError([`${this.spec.name}: ${noSnapshots(this.spec.source)}`])
    this.listener ??= await source?.listen?.()
    this.#accepting = true
  }

  async stopAccepting(deadline: AbortSignal): Promise<void> {
    const { listener } = this
    this.#accepting = false
    this.listener = undefined
    await listener?.close(deadline)
  }

  /**
   * Runs the targets of the current spec. Unless `restart` is set, the lanes that it leaves as they were go on running.
   * With `forget`, what is stored for other entities goes.
   */
  async deliver(restart: boolean, forget = false): Promise<void> {
    const changed = restart ? undefined : this.lanesChangedBy(this.spec)
    if (changed) return this.#redefine(changed)
    await this.options.deadlines.run((deadline) => this.stopDelivering(deadline))
    if (forget) await this.#forgetRemoved()
    const context = {
      name: this.spec.name,
      allEntities: this.spec.targets.flatMap(({ entities }) => entities),
      prefix: this.prefix,
      sourceId: `${this.options.hubId}/${pipelineKey(this.spec)}`,
      source: { spec: this.spec.source, agent: this.source },
      checkpoints: this.checkpoints,
      commit: () => this.#commit(),
    }
    const targets: TargetLanes[] = []
    for (const spec of this.spec.targets) {
      const replaced = this.targets.find((target) => target.spec.name === spec.name)
      targets.push(await TargetLanes.load(spec, context, this.options, replaced))
    }
    const replaced = this.targets
    this.targets = targets
    this.delivering = this.spec
    for (const target of this.targets) target.start()
    // A SQL endpoint may have opened one again while it could still be found.
    await Promise.all(replaced.map(({ agent }) => agent.close()))
  }

  /** Undefined if all lanes would have to start anew. */
  lanesChangedBy(next: PipelineSpec): ChangedLanes | undefined {
    return this.delivering && changedLanes(this.delivering, next)
  }

  /** Until the next `deliver`. */
  async suspend(changed: ChangedLanes, deadline: AbortSignal): Promise<void> {
    await Promise.all(this.targets.map((target) => target.suspend(changed.get(target.spec.name) ?? [], deadline)))
  }

  async #redefine(changed: ChangedLanes): Promise<void> {
    const { spec } = this
    await this.options.deadlines.run((deadline) => this.suspend(changed, deadline))
    for (const [index, target] of this.targets.entries())
      await target.redefine(spec.source, spec.targets[index] as TargetSpec)
    this.delivering = spec
  }

  #commit(): Promise<void> {
    return this.#mutex(async () => {
      await this.readCheckpoints()
      // A node that is behind may know nothing of a new entity, and so of what the source must keep for it.
      if (this.options.cluster?.unavailableReason() === undefined)
        await this.source.current?.commit?.(this.checkpoints.cursors(this.spec))
    })
  }

  /** All parked rows, with the reader that each belongs to. */
  async *parkedRows(): AsyncGenerator<{ key: string; reader: string; entity: string; discarded: boolean }> {
    const prefix = `${this.prefix}parked/`
    for await (const [key, { entity, state }] of this.options.store.list<ParkedEntry>(prefix)) {
      yield { key, reader: key.slice(prefix.length, key.lastIndexOf('/')), entity, discarded: state === 'discarded' }
    }
  }

  /** Whether it has checkpoints of entities that are not in `spec`, as a crash during a change leaves. */
  async hasRemoved(spec: PipelineSpec): Promise<boolean> {
    await this.readCheckpoints()
    return [...this.checkpoints.saved].some(([reader, lane]) =>
      Object.keys(lane).some((id) => !hasEntity(spec, reader, id)),
    )
  }

  async #forgetRemoved(): Promise<void> {
    await this.readCheckpoints()
    const gone = (reader: string, id: string): boolean => !hasEntity(this.spec, reader, id)
    const orphans: StoreEntry[] = []
    for await (const { key, reader, entity } of this.parkedRows()) if (gone(reader, entity)) orphans.push([key, null])
    if (orphans.length > 0) await this.options.store.write(orphans)
    for (const [reader, lane] of this.checkpoints.saved) {
      if (!Object.keys(lane).some((id) => gone(reader, id))) continue
      await this.checkpoints.save(reader, Object.fromEntries(Object.entries(lane).filter(([id]) => !gone(reader, id))))
      await this.#commit().catch((error) => this.options.log.warn({ pipeline: this.spec.name }, errorMessage(error)))
    }
  }

  /** Once its configuration is stored: the source deletes the rows of tables that have left. The next change tries again. */
  async dropRemoved(): Promise<void> {
    try {
      await this.#confirmChange()
      await this.source.current?.dropRemoved?.()
    } catch (error) {
      this.options.log.warn(
        { pipeline: this.spec.name },
        `The rows of removed tables stay for now: ${errorMessage(error)}`,
      )
    }
  }

  /** Throws if this node has lost the right to change its cluster. What it would remove may be in use again by now. */
  async #confirmChange(): Promise<void> {
    if (this.options.cluster) await this.options.store.write([])
  }

  /** Removes what a target that has left the configuration installed and stored. Returns warnings of what stays. */
  async destroyTarget(spec: TargetSpec): Promise<string[]> {
    await this.#confirmChange()
    const failure = await lazyTarget(this.options.hosts, this.spec.name, { spec }).destroy()
    await this.options.hosts.dropDatabases(this.spec.name, spec.name)
    await this.options.store.write([[pausedKey(this.prefix, spec.name), null]])
    return failure === undefined ? [] : [this.#notRemoved(spec.name, failure)]
  }

  #notRemoved(agent: string, reason: string): string {
    return `What ${this.spec.name}/${agent} installed could not be removed (${this.options.redact(reason).replace(/\.$/, '')}).`
  }

  /** Returns warnings of what stays. */
  async destroy(): Promise<string[]> {
    const { store, hubId } = this.options
    const { source } = this.spec
    const warnings: string[] = []
    await this.options.deadlines.run((deadline) => this.close(deadline))
    for (const spec of this.spec.targets) warnings.push(...(await this.destroyTarget(spec)))
    await this.#confirmChange()
    const failure = await this.source.destroy()
    if (failure !== undefined)
      warnings.push(this.#notRemoved(source.name, failure) + leftBehind(hubId, source.role, this.spec))
    await store.write(await deletionsUnder(store, this.prefix))
    await this.options.hosts.dropDatabases(this.spec.name, source.name)
    return warnings
  }

  /** Until the next `deliver`. They still show in the status. */
  async stopDelivering(deadline: AbortSignal): Promise<void> {
    this.delivering = undefined
    await Promise.all(this.targets.map((target) => target.close(deadline)))
  }

  /** Stop accepting, let writes finish, save, commit, close. */
  async close(deadline: AbortSignal): Promise<void> {
    await Promise.all([this.stopAccepting(deadline), this.stopDelivering(deadline)])
    await this.#mutex(() => this.source.close())
  }

  /** Why its source can't take input, if it can't. A database that is away takes none anyway, and its lanes show the error. */
  unavailableReason(): string | undefined {
    const { failure } = this.source
    const isShut = failure !== undefined && !this.spec.source.role.evolves
    return isShut ? `The source can't be opened: ${this.options.redact(failure)}` : this.listener?.trouble?.()
  }

  async status(): Promise<PipelineStatus> {
    const { name, source } = this.spec
    // A target that has yet to load must not look like one with no entities.
    const loading = this.spec.targets
      .filter((spec) => !this.targets.some((target) => target.spec.name === spec.name))
      .flatMap((spec) => spec.entities.map((entity) => startingStatus(spec.name, entity)))
    const targets = await Promise.all(
      this.targets.map(async (target) => ({ spec: target.spec, ...(await targetStatus(target)) })),
    )
    const unfollowed = this.spec.targets.flatMap((target) => unfollowedStatus(target, this.patternFailure))
    const notes = (await this.source.current?.notes?.().catch(() => undefined)) ?? []
    const urgent = notes.find(({ needsAttention }) => needsAttention)
    const status = {
      name,
      owner: ownerOf(this.spec),
      source: {
        name: source.name,
        plugin: source.specifier,
        url: this.listener?.url,
        trouble: this.unavailableReason() ?? (urgent && `${urgent.about}: ${urgent.text}`),
        ...(notes.length > 0 && { notes }),
      },
      targets: targets.map(({ spec, paused }) => ({ name: spec.name, plugin: spec.specifier, paused })),
      entities: [...targets.flatMap(({ entities }) => entities), ...loading],
      ...(unfollowed.length > 0 && { unfollowed }),
    }
    return { ...status, attention: attentionOf(status) }
  }
}

/** Begins a pipeline's keys in the store. */
export const pipelinePrefix = (key: string): string => `pipeline/${key}/`

export function entityIn(spec: PipelineSpec | undefined, reader: string, id: string): EntitySpec | undefined {
  for (const { name, entities } of spec?.targets ?? []) {
    const found = entities.find((entity) => entity.id === id && readerName(name, entity.lane) === reader)
    if (found) return found
  }
  return undefined
}

export const hasEntity = (...place: Parameters<typeof entityIn>): boolean => entityIn(...place) !== undefined
