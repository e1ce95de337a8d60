import { isDeepStrictEqual } from 'node:util'
import { proxySecrets } from '../../sdk/kit/index.js'
import { Consent, type Force } from '../common/consent.js'
import type { Secrets } from '../common/log.js'
import { type Applied, appliedTarget, readApplied } from '../config/applied.js'
import { type ConfigDocument, ConfigError } from '../config/document.js'
import { egressOf } from '../config/egress.js'
import { withMatches } from '../config/patterns.js'
import { resolveSetup } from '../config/resolve.js'
import type { Loaded, Setup } from '../config/setup.js'
import { digestOfFile, documentOf, NODE_KEYS, type SharedFile, shareFile } from '../config/shared-file.js'
import { sharingErrors } from '../config/shared-tables.js'
import type { ConfigSource } from '../config/source.js'
import type { Edit, Stored } from '../config/stored.js'
import { type ApplyContext, applyChange, followChange } from './apply.js'
import { loadSetup } from './check.js'
import { confineNewFiles } from './confine-files.js'
import { describeErrors } from './inspect.js'
import { type HistoryOf, historyIn } from './patterns/history.js'
import { lessUnfollowed, matchPatterns } from './patterns/match.js'
import { patternWarnings } from './patterns/notes.js'
import { type Candidate, DISCOVERY_MS, type Resolved } from './validate.js'

const OUTDATED_FILE =
  'This node has an earlier configuration file of the cluster, so it runs the current one instead. To go back to this file, run "courier reload".'

/** Makes the hub's file, what the admin API has stored, and a cluster's file into the configuration that runs. */
export class Configurator {
  /** In a cluster it may be another node's file. */
  document: ConfigDocument

  constructor(
    private source: ConfigSource,
    /** The hub's own file. */
    public own: Loaded,
    private readonly secrets: Secrets,
  ) {
    this.document = own.document
  }

  async start(hub: ApplyContext, force: Force): Promise<void> {
    const { file, stored } = await readApplied(hub.state)
    // A node that merely restarts must not undo a change that was made on another.
    const outdated = force !== true && file?.replaced.includes(digestOfFile(this.own))
    if (outdated) hub.log.warn(OUTDATED_FILE)
    await this.#apply(hub, this.own, outdated ? file : shareFile(this.own, file), {
      stored,
      consent: new Consent(force),
    })
  }

  /** Reads the file again, or takes `config` in its place. */
  async reload(hub: ApplyContext, force: Force, config: object | undefined): Promise<string[]> {
    const { plugins, env } = this.source
    const source = config ? { config, baseDir: this.own.document.baseDir, plugins, env } : this.source
    const own = await loadSetup(source)
    for (const key of NODE_KEYS) {
      if (isDeepStrictEqual(own.setup[key], this.own.setup[key])) continue
      throw new ConfigError([`${own.document.locate([key])} "${key}" changes only with a restart.`])
    }
    const { file, stored } = await readApplied(hub.state)
    const warnings = await this.#apply(hub, own, shareFile(own, file), {
      stored,
      consent: new Consent(force),
      isReload: true,
    })
    this.source = source
    this.own = own
    return warnings
  }

  async edit(hub: ApplyContext, force: Force, edit: (setup: Setup) => Edit): Promise<string[]> {
    const { file } = await readApplied(hub.state)
    const { stored, path, losses = [] } = edit(hub.runtime.running)
    const consent = new Consent(force)
    consent.add(losses)
    return this.#apply(hub, this.own, file, { stored, consent, edited: path })
  }

  /** Applies what the patterns match now, unless the hub has moved on from the setup that `next` was made from. */
  async rematch(hub: ApplyContext, from: Setup, next: Setup): Promise<void> {
    if (hub.runtime.setup !== from) return
    const { file } = await readApplied(hub.state)
    const { egress } = hub.runtime
    await applyChange(hub, { document: this.document, setup: next, file, egress, consent: new Consent() })
    this.#logPatterns(hub, from, next)
  }

  /** Stops listing a pattern's table that was dropped or renamed. Returns how many there were under this name. */
  async acceptGone(hub: ApplyContext, pipeline: string, target: string, table: string): Promise<number> {
    const { running } = hub.runtime
    const spec = hub.runtime.pipeline(pipeline).spec.targets.find(({ name }) => name === target)
    const accepted = (spec?.matches?.unfollowed ?? []).filter(
      ({ cause, source, target }) =>
        cause === 'gone' && [source, target].includes(table) && !spec?.matches?.followed.includes(source),
    )
    if (accepted.length === 0) return 0
    const pipelines = withMatches(running.pipelines, (_, { matches }) =>
      lessUnfollowed(matches, (each) => accepted.includes(each)),
    )
    await this.rematch(hub, running, { ...running, pipelines })
    return accepted.length
  }

  async follow(hub: ApplyContext, applied: Applied): Promise<void> {
    const { setup, ...candidate } = await this.#resolve(hub, this.own, applied.file, applied.stored)
    const pipelines = withMatches(setup.pipelines, (...place) => appliedTarget(applied, ...place)?.matches)
    await followChange(hub, { ...candidate, setup: { ...setup, pipelines } })
    this.document = candidate.document
  }

  async #apply(
    hub: ApplyContext,
    own: Loaded,
    file: SharedFile | undefined,
    { stored, ...change }: { stored: Stored } & Omit<Candidate, keyof Resolved>,
  ): Promise<string[]> {
    const candidate = await this.#resolve(hub, own, file, stored)
    if (change.edited) confineNewFiles(hub.runtime.running, candidate)
    const historyOf = historyIn(hub.runtime, await readApplied(hub.state))
    // The tables that failed to start get another try.
    const retrying: HistoryOf = async (...place) => {
      const history = await historyOf(...place)
      return { ...history, matches: lessUnfollowed(history.matches, ({ cause }) => cause === 'failed') }
    }
    const [before, setup] = [hub.runtime.setup, await matchPatterns(candidate.setup, retrying, DISCOVERY_MS)]
    const errors = sharingErrors(setup.pipelines)
    if (errors.length > 0) throw new ConfigError(describeErrors(errors, candidate.document, setup))
    const warnings = await applyChange(hub, { ...candidate, ...change, setup })
    this.document = candidate.document
    this.#logPatterns(hub, before, setup)
    return warnings
  }

  /** Logs the warnings about patterns that are new. */
  #logPatterns({ log }: ApplyContext, before: Setup | undefined, now: Setup): void {
    const lines = (setup: Setup): string[] =>
      describeErrors(setup.pipelines.flatMap(patternWarnings), this.document, setup)
    const known = new Set(before && lines(before))
    for (const line of lines(now)) if (!known.has(line)) log.warn(line)
  }

  async #resolve(
    { plugins }: ApplyContext,
    own: Loaded,
    file: SharedFile | undefined,
    stored: Stored,
  ): Promise<Resolved> {
    const document = documentOf(file, own)
    const { setup, errors } = await resolveSetup(document, plugins, stored)
    if (errors.length > 0) throw new ConfigError(describeErrors(errors, document, setup))
    const egress = egressOf({ document, setup }, this.source)
    this.secrets.add([...setup.secrets, ...proxySecrets(egress)])
    return { document, setup, file, egress }
  }
}
