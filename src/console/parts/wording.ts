/** The hub words its messages for the command line and the file. These put the console's controls in their place. */

/** A command's arguments up to its first option, which the control may lack. A quoted table name may hold a `"` itself. */
const ARGUMENTS = `(?: (?:'[^']*'|(?! --)[^"'])*?)?`

/** Each command that has a control, the most specific first. One with none, such as `courier cleanup`, stays as it is. */
const CONTROLS = [
  [`verify${ARGUMENTS} --repair --prune`, '"Verify" and then "Delete the extra rows"'],
  [`verify${ARGUMENTS} --repair`, '"Verify" and then "Repair"'],
  ['verify', '"Verify"'],
  [`resync${ARGUMENTS}`, '"Copy again"'],
  [`accept${ARGUMENTS}`, '"Accept"'],
  [`resume${ARGUMENTS}`, '"Resume"'],
  [`parked list${ARGUMENTS}`, `"Parked rows" on the pipeline's page`],
  ['status', "The pipeline's page"],
].map(([command, control]) => [new RegExp(`([Rr]un )?"courier ${command}"`, 'g'), String(control)] as const)

const PHRASES = [
  [/^([\w-]+ ".*?"), \S+: /gm, 'The $1: '],
  [/run ("courier parked list)/g, 'look under $1'],
  [/run "courier parked replay" for this target with --latest/g, 'press "Replay newest states"'],
  [/Set what you don't want to null under "columns"/g, "Leave out what you don't want in the pipeline's editor"],
  [/set it to null under "columns"/g, 'map it from "Nothing"'],
] as const

export function inConsoleWords(message: string): string {
  let text = message
  for (const [phrase, words] of PHRASES) text = text.replace(phrase, words)
  for (const [command, control] of CONTROLS)
    text = text.replace(command, (_all, run = '') => run.replace('Run', 'Press').replace('run', 'press') + control)
  return text
}
