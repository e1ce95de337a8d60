import { Command, InvalidArgumentError } from 'commander'

export const PLANTS = ['lost', 'changed', 'reordered', 'secret', 'memory', 'descriptors']

const above = (least, isWhole) => (text) => {
  const value = Number(text)
  if (value > least && value < 1e6 && (!isWhole || Number.isInteger(value))) return value
  throw new InvalidArgumentError(`It must be a ${isWhole ? 'whole ' : ''}number above ${least} and below a million.`)
}
export const positive = above(0, false)
export const counting = above(0, true)

function plants(text) {
  const names = text === 'all' ? PLANTS : text.split(',')
  if (names.every((name) => PLANTS.includes(name))) return names
  throw new InvalidArgumentError(`It must be "all", or some of ${PLANTS}.`)
}

export function readOptions() {
  const options = new Command('npm run soak --')
    .description('Runs every path under load and faults, and compares the targets with what was acknowledged.')
    .option('--minutes <n>', 'stop after this long (default: 2, or no limit with --kills)', positive)
    .option('--kills <n>', 'stop after this many kills', counting)
    .option('--seed <n>', 'chooses the changes and the faults', counting, 1)
    .option('--rate <n>', 'changes a second for each source', positive, 10)
    .option('--plant <faults>', `break a hub on purpose: "all", or some of ${PLANTS}`, plants, [])
    .parse()
    .opts()
  return { ...options, minutes: options.minutes ?? (options.kills ? undefined : 2) }
}
