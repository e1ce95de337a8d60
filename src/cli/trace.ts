import type { Command } from 'commander'
import { describeKey, parseKey, type Trace, type TracedChange } from '../index.js'
import { hubOf } from './admin.js'
import { collect, command, namesOf } from './command.js'
import { print, printable, table } from './output.js'

interface Options {
  readonly key?: string[]
  readonly sequence?: string
  readonly json?: boolean
}

export function addTrace(program: Command): void {
  command(program, 'trace', "show what has become of a row's changes", 'courier trace intake --key id=4711')
    .argument('<pipeline>', 'PIPELINE or PIPELINE/TARGET')
    .argument('[table]', 'only the entities with this source or target table')
    .option('--key <column=value>', "the row's key; once for each of its columns", collect)
    .option('--sequence <number>', 'one change, by the sequence in its 202')
    .option('--json', 'print JSON')
    .action(async (name: string, only: string | undefined, { key = [], sequence, json }: Options, self) => {
      const [pipeline, target] = namesOf(name)
      const found = await hubOf(self).trace(pipeline, { target, table: only, key: parseKey(key), sequence })
      print(found, json, () => describe(found))
    })
}

const sequenceOf = ({ position }: TracedChange): string => position?.replace(/^0+(?=\d+$)/, '') ?? 'copy'

function describe({ changes, notes }: Trace): string {
  const accepts = changes.some(({ acceptedAt }) => acceptedAt)
  const rows = changes.map((change) => [
    change.agent,
    `${change.source} -> ${change.target}`,
    [change.op, describeKey(change.key ?? {})].join(' '),
    sequenceOf(change),
    change.acceptedAt ?? change.readAt ?? '-',
    change.parkedId === undefined ? change.state : `${change.state}, id ${change.parkedId}`,
    change.at ?? '-',
    change.tries,
    change.status ?? '-',
  ])
  const header = [
    'TARGET',
    'ENTITY',
    'CHANGE',
    'SEQUENCE',
    accepts ? 'ACCEPTED' : 'READ',
    'STATE',
    'AT',
    'TRIES',
    'STATUS',
  ]
  // The changes that wait behind one error share it, so only the first of them shows it.
  const reasons = changes
    .filter(
      ({ agent, reason }, place) =>
        reason && !changes.slice(0, place).some((one) => one.agent === agent && one.reason === reason),
    )
    .map((change) => `${change.agent}, ${sequenceOf(change)}: ${change.reason}`)
  const lines = [...reasons, ...notes].map(printable).join('\n')
  return [rows.length > 0 ? table(header, rows) : 'No such change was found.', lines].filter(Boolean).join('\n\n')
}
