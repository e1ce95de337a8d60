import { errorMessage } from '../../sdk/kit/index.js'
import type { Consent, Loss } from '../common/consent.js'
import { readerName } from '../runtime/checkpoints.js'
import { firstCheckpoint } from '../runtime/entity-checkpoints.js'
import { hasEntity, type Pipeline } from '../runtime/pipeline.js'

/** A source may wait for open transactions, and no other change can run meanwhile. */
const START_POSITION_MS = 30_000

/**
 * The entities that replace renamed or moved ones. A database goes on taking writes during the change, and a write between the
 * last check of the old entity's backlog and the new one's start position would reach neither. So the new entities get their
 * start positions before that check.
 */
export class Successors {
  readonly #started: { pipeline: Pipeline; reader: string; id: string }[] = []

  get any(): boolean {
    return this.#started.length > 0
  }

  /** For a pipeline that is under its new spec, with its lanes stopped. */
  async start(pipeline: Pipeline, consent: Consent): Promise<void> {
    const { spec, checkpoints, source } = pipeline
    if (!spec.source.role.evolves) return
    await pipeline.readCheckpoints()
    const handedOver = [...checkpoints.saved].flatMap(([reader, lane]) =>
      Object.entries(lane).flatMap(([id, { table }]) => (hasEntity(spec, reader, id) ? [] : table)),
    )
    for (const { name, role, entities } of spec.targets) {
      for (const entity of entities) {
        const reader = readerName(name, entity.lane)
        if (!handedOver.includes(entity.source) || checkpoints.saved.get(reader)?.[entity.id]) continue
        const subject = `${entity.id} can't take over in ${spec.name}/${reader} just now`
        const loss: Loss = { code: 'WOULD_STRAND', message: subject, subject }
        if (consent.covers(loss)) continue
        const options = { source: await source.get(), reader, signal: AbortSignal.timeout(START_POSITION_MS) }
        const started = await firstCheckpoint(options, entity).catch((error) =>
          consent.add([
            { ...loss, message: `${subject}, so changes made meanwhile could be lost: ${errorMessage(error)}` },
          ]),
        )
        if (!started) continue
        this.#started.push({ pipeline, reader, id: entity.id })
        // An API can't be read back, so only the old lane's record shows what the same change has done to the mapping.
        const lanes = role.compares ? [] : [...checkpoints.saved].filter(([other]) => other.startsWith(`${name}/`))
        const [{ mapped, isUnsent } = started] = lanes.flatMap(([, lane]) => lane[entity.id] ?? [])
        await checkpoints.save(reader, {
          ...checkpoints.saved.get(reader),
          [entity.id]: { ...started, mapped, isUnsent },
        })
      }
    }
  }

  /** For a change that is rolled back. */
  async forget(): Promise<void> {
    for (const { pipeline, reader, id } of this.#started) {
      const { [id]: _started, ...others } = pipeline.checkpoints.saved.get(reader) ?? {}
      await pipeline.checkpoints.save(reader, others)
    }
  }
}
