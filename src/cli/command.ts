import { type Command, InvalidArgumentError } from 'commander'

/** A subcommand whose help ends with an example. */
export function command(parent: Command, usage: string, description: string, example: string): Command {
  return parent.command(usage).description(description).addHelpText('after', `\nExample:\n  ${example}`)
}

export function configFileOf(command: Command): string {
  return command.optsWithGlobals<{ config: string }>().config
}

export function parseNumber(text: string): number {
  if (text.trim() === '' || !Number.isFinite(Number(text))) throw new InvalidArgumentError('It is not a number.')
  return Number(text)
}

export function parseCount(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('It is not a whole number.')
  return Number(text)
}

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value]

/** The parts of `PIPELINE` or `PIPELINE/TARGET`. */
export function namesOf(name: string): [pipeline: string, target: string | undefined] {
  const [pipeline = '', target] = name.split(/\/(.+)/)
  return [pipeline, target]
}

function parseTarget(name: string): string {
  if (!/^[^/]+\/[^/]+$/.test(name)) throw new InvalidArgumentError('Write it as PIPELINE/TARGET.')
  return name
}

/** The two names in a `PIPELINE/TARGET` that `parseTarget` has passed. */
export const targetOf = (name: string): [pipeline: string, target: string] => namesOf(name) as [string, string]

export const TARGET = ['<pipeline/target>', 'PIPELINE/TARGET', parseTarget] as const
