import type { JSX } from 'preact'
import { counted } from '../parts/notices.js'
import { More } from '../parts/sections.js'
import { inConsoleWords } from '../parts/wording.js'
import type { EntityStatus, Verification } from '../types.js'
import type { Command } from './commands.js'
import { keyText, title } from './summary.js'

const KINDS = { missing: 'missing in the target', differing: 'different', extra: 'only in the target' } as const
const SHOWN_KEYS = 20

interface Props {
  readonly verification: Verification
  /** What a command must name to reach this entity, and all the entities that it then reaches. */
  readonly table: string
  readonly reached: readonly EntityStatus[]
  readonly command: Command | undefined
}

/** Shows an entity's running or last comparison, and offers to put right what that has found. */
export function VerifyResult({ verification, table, reached, command }: Props): JSX.Element {
  const { pending, compared = 0, report, target } = verification
  if (pending || !report)
    return (
      <p class="notice busy" role="status">
        Verifying: {counted(compared, 'row')} compared.
      </p>
    )
  const kinds = (Object.keys(KINDS) as (keyof typeof KINDS)[]).map((kind) => ({ kind, ...report[kind] }))
  const found = kinds.filter(({ count }) => count > 0)
  const [missing = 0, differing = 0, extra = 0] = kinds.map(({ count, repaired }) => count - repaired)
  const summary = found.map(
    ({ kind, count, repaired }) =>
      `${count} ${KINDS[kind]}${repaired > 0 ? ` (${repaired} ${kind === 'extra' ? 'deleted' : 'repaired'})` : ''}`,
  )
  const repairing = `Rows that are missing or differ are written from the source, in ${reached.map(title).join(', ')}.`
  const repair = (): void =>
    command?.('verify', { table, repair: true }, { title: `Repair ${target}?`, body: repairing, action: 'Repair' })
  const prune = (): void => {
    const body = `They can't be brought back. If there are more than ${extra} by now, none is deleted. ${repairing}`
    const question = { title: `Delete ${counted(extra, 'row')} from ${target}?`, body, action: 'Delete' }
    command?.('verify', { table, repair: true, prune: { [target]: extra } }, question)
  }
  const skipped = Object.entries(report.notChecked).map(
    ([kind, reason]) => `It did not look for ${kind} rows: ${reason}.`,
  )
  return (
    <div class={missing + differing + extra > 0 || report.error ? 'notice warn' : 'notice good'} role="status">
      <p>
        Last verify: {counted(report.rows, 'row')} compared,{' '}
        {summary.join(', ') || (report.error ? 'not verified' : 'no differences')}.{' '}
        {inConsoleWords([...skipped, report.error].join(' '))}
      </p>
      {found.length > 0 && (
        <More title="Keys">
          {found.map(({ kind, keys, count }) => (
            <p key={kind}>
              {KINDS[kind]}: <code>{keys.slice(0, SHOWN_KEYS).map(keyText).join('; ')}</code>
              {count > SHOWN_KEYS && ` and ${count - SHOWN_KEYS} more`}
            </p>
          ))}
        </More>
      )}
      {command && missing + differing + extra > 0 && (
        <span class="bar">
          {missing + differing > 0 && (
            <button type="button" onClick={repair}>
              Repair
            </button>
          )}
          {extra > 0 && (
            <button type="button" onClick={prune}>
              Delete the extra rows
            </button>
          )}
        </span>
      )}
    </div>
  )
}
