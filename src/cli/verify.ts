import { createInterface } from 'node:readline/promises'
import type { Command } from 'commander'
import { shellWord } from '../../sdk/kit/index.js'
import { describeKey, type VerifyResult as Result, type VerifyOptions } from '../index.js'
import { hubOf } from './admin.js'
import { command, namesOf } from './command.js'
import { counted, print, printable } from './output.js'

interface Options {
  readonly repair?: boolean
  readonly prune?: boolean
  readonly json?: boolean
}

const KINDS = ['missing', 'differing', 'extra'] as const
const SHOWN_KEYS = 20
/** A terminal's line is written over. A log gets a new one, and so gets it less often. */
const PROGRESS_MS = process.stderr.isTTY ? 250 : 5000

export function addVerify(program: Command): void {
  command(
    program,
    'verify',
    'compare a database target with its source',
    'courier verify feed/copy main.orders --repair',
  )
    .argument('<pipeline>', 'PIPELINE or PIPELINE/TARGET')
    .argument('[table]', 'only the entities with this source or target table')
    .option('--repair', 'write the rows that are missing or differ')
    .option('--prune', 'with --repair: count the rows that only the target has, and then delete them')
    .option('--json', 'print JSON')
    .action(async (name: string, table: string | undefined, options: Options, self: Command) => {
      if (options.prune && !options.repair) self.error('error: --prune needs --repair.')
      await verify(self, name, table, options)
    })
}

/** Prints what it finds, and sets the exit code to 1 if a difference is left, or what was asked for can't be verified. */
export async function verify(self: Command, name: string, table: string | undefined, options: Options): Promise<void> {
  const { repair, prune, json } = options
  const results = await hubOf(self).verify(...namesOf(name), {
    table,
    repair,
    prune: prune && agreesToPrune,
    onProgress: progress(),
    onSkipped: (reason) => console.error(`Skipped: ${reason}`),
  })
  const verifiedAny = results.some(({ unverifiable }) => !unverifiable)
  const isSkipped = ({ unverifiable, target }: Result): boolean => verifiedAny && !!unverifiable && target !== table
  print(results, json, () => results.map((result) => (isSkipped(result) ? skipping : describe)(result)).join('\n'))
  const isWrong = (result: Result): boolean =>
    result.error !== undefined || KINDS.some((kind) => result[kind].count > result[kind].repaired)
  if (results.some((result) => !isSkipped(result) && isWrong(result))) process.exitCode = 1
}

async function agreesToPrune(found: readonly Result[]): Promise<boolean> {
  for (const { agent, extra, target } of found)
    console.error(printable(`${agent}: deleting ${counted(extra.count, 'row')} that only ${target} has.`))
  if (!process.stdin.isTTY) return true
  const prompt = createInterface({ input: process.stdin, output: process.stderr })
  return /^y(es)?$/i.test((await prompt.question('Go on? [y/N] ').finally(() => prompt.close())).trim())
}

function progress(): NonNullable<VerifyOptions['onProgress']> {
  let shownAt = Date.now()
  return (agent, open, total) => {
    if (open.length === 0) return showProgress('')
    if (Date.now() - shownAt < PROGRESS_MS) return
    shownAt = Date.now()
    const now = open.find(({ compared }) => compared) ?? open[0]
    const doing = now?.compared ? `${counted(now.compared, 'row')} compared` : 'waiting for the lane to catch up'
    showProgress(`${agent}, table ${total - open.length + 1} of ${total}, ${now?.target}: ${doing}`)
  }
}

function showProgress(line: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${printable(line).slice(0, process.stderr.columns - 1)}`)
  else if (line) console.error(printable(line))
}

const skipping = ({ agent, source, target, error }: Result): string =>
  `${printable(`${agent}, ${source} -> ${target}: skipped.`)}\n  ${printable(String(error))}`

function remedyOf({ agent, target, missing, differing, extra, merged = 0 }: Result): string[] {
  const command = `courier verify ${agent} ${shellWord(target)} --repair`
  if (extra.count > extra.repaired) return [`  To repair the table and delete what is extra, run "${command} --prune".`]
  const left = missing.count - missing.repaired + differing.count - differing.repaired - merged
  return left > 0 ? [`  To repair the table, run "${command}".`] : []
}

function describe(result: Result): string {
  const { agent, source, target, rows, newer, merged, notChecked, error } = result
  const counts = KINDS.flatMap((kind) => {
    const { count, repaired } = result[kind]
    return count === 0
      ? []
      : `${count} ${kind}${repaired > 0 ? ` (${repaired < count ? `${repaired} ` : ''}${kind === 'extra' ? 'deleted' : 'repaired'})` : ''}`
  })
  const keys = KINDS.flatMap((kind) => {
    const { count, keys } = result[kind]
    const shown = keys.slice(0, SHOWN_KEYS).map(describeKey)
    return [...shown, ...(count > shown.length ? [`and ${count - shown.length} more`] : [])].map(
      (line) => `  ${kind}: ${line}`,
    )
  })
  const outcome = counts.join(', ') || (error ? 'not verified' : 'no differences')
  return [
    `${agent}, ${source} -> ${target}: ${counted(rows, 'row')} compared, ${outcome}.`,
    ...keys,
    ...KINDS.flatMap((kind) => (notChecked[kind] ? `  It did not look for ${kind} rows: ${notChecked[kind]}.` : [])),
    ...(newer > 0 ? [`  It left out ${counted(newer, 'row')} of which the target has a higher version.`] : []),
    ...(merged
      ? [
          `  No repair helps the first ${counted(merged, 'differing row')}: each stands for several source rows, whose keys are one value in the target.`,
        ]
      : []),
    ...(error ? [`  ${error}`] : remedyOf(result)),
  ]
    .map(printable)
    .join('\n')
}
