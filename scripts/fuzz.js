// `npm run fuzz`: runs the fuzzers in test/fuzz for longer than `npm test` does, a minute and a new seed at a time.
import { spawnSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { Argument, Command } from 'commander'
import { counting, positive } from '../soak/options.js'

const SLICE_MS = 60_000
const all = readdirSync('test/fuzz').flatMap((file) => /^(.*)\.test\.ts$/.exec(file)?.[1] ?? [])
const command = new Command('npm run fuzz --')
  .addArgument(new Argument('[names...]', 'the fuzzers to run (default: all)').choices(all))
  .option('--minutes <n>', 'how long each one runs', positive, 1)
  .option('--seed <n>', 'the first seed', counting, 1)
  .parse()
const { minutes, seed: firstSeed } = command.opts()

/** Returns the number of cases, or prints the failure and returns nothing. */
function runSlice(name, seed, ms) {
  const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--project', 'integration', `test/fuzz/${name}.test.ts`]
  const { status, stdout, stderr } = spawnSync(process.execPath, vitest, {
    env: { ...process.env, COURIER_FUZZ_SEED: seed, COURIER_FUZZ_MS: ms, COURIER_TEST_NO_SKIPS: '1' },
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
    // A loop that never yields would keep the test's own time limit from firing.
    timeout: ms + 300_000,
  })
  const cases = Number(/Fuzzed (\d+) cases/.exec(stdout)?.[1])
  if (status === 0 && cases > 0) return cases
  console.error(`${stdout}${stderr}\nTo repeat it: npm run fuzz -- --seed ${seed} ${name}`)
}

console.log('| Fuzzer | Minutes | Cases | Result |\n|---|---|---|---|')
for (const name of command.args.length > 0 ? command.args : all) {
  let [total, seed, passed] = [0, firstSeed, true]
  for (let left = minutes * 60_000; passed && left > 0; left -= SLICE_MS) {
    const cases = runSlice(name, seed++, Math.ceil(Math.min(left, SLICE_MS)))
    passed = cases !== undefined
    total += cases ?? 0
  }
  if (!passed) process.exitCode = 1
  console.log(`| ${name} | ${minutes} | ${total.toLocaleString('en')} | ${passed ? 'Passed' : 'FAILED'} |`)
}
