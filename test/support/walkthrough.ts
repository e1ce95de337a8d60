/**
 * Follows a Markdown page as a reader would. The words after a fenced block's language say what to do with it:
 *
 * - `file=NAME` saves the block, and `append=NAME` adds it to the end of that file.
 * - A `console` block holds commands after `$ `, each followed by all that it prints, in which `…` stands for any text.
 *   A command must exit with 0, unless the next one is `echo $?`. An `sh` block holds commands whose output is not shown.
 * - `terminal=NAME` runs the block in another shell, and leaves its last command running. `^C` interrupts that command,
 *   and a block with no command shows what it has printed by then.
 * - `manual` marks what needs the network or root, which is not run.
 */
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { freePort, ROOT, tempDir, until } from './basics.js'

export interface Block {
  readonly language: string
  readonly flags: Readonly<Record<string, string>>
  readonly text: string
  /** The paragraph before the block. */
  readonly lead: string
}

interface Step {
  readonly command?: string
  readonly output?: string
}

/** Delivery takes a moment, so a command that only reads is repeated until it prints what the page shows. */
const ONLY_READS =
  /^(sqlite3|psql) [^;]*["']SELECT |^npx courier (status|parked list|trace)|^curl (?!.* -[dX] )|^(cat|ls) /s
/** A lane may be 30 seconds from its next try. */
const RETRIES = { interval: 200, timeout: 40_000 }
const PORTS = ['1717', '3000', '8090']

export function blocksOf(page: string): Block[] {
  const markdown = readFileSync(join(ROOT, page), 'utf8')
  return [...markdown.matchAll(/^```(\w+)(.*)\n([\s\S]*?)^```$/gm)].map(
    ({ 1: language, 2: words, 3: text, index }) => ({
      language,
      flags: Object.fromEntries([...words.matchAll(/(\w+)(?:=(\S+))?/g)].map(([, name, value = '']) => [name, value])),
      text,
      lead: markdown.slice(0, index).trimEnd().split('\n\n').at(-1),
    }),
  )
}

function stepsOf({ language, text }: Block): Step[] {
  if (language === 'sh') return [{ command: `{ set -e\n${text}set +e; }` }]
  if (!/^(\$ |\^C)/.test(text)) return [{ output: text }]
  return text.split(/^(?=\$ |\^C$)/m).map((part) => {
    // A command goes on past a line that ends in a backslash or a pipe.
    const [, command, output] = /^(?:\$ )?((?:.*[\\|]\n)*.*)\n([\s\S]*)/.exec(part)
    return { command, output }
  })
}

/** Returns `shown` if that is what was printed, and else what was printed, for a readable difference. */
function asShown(printed: string, shown: string): string {
  const tidy = (text: string) => text.replace(/[ \r]+$/gm, '').trim()
  const parts = tidy(shown)
    .split('…')
    .map((part) => part.replace(/[^\w\s]/g, (sign) => (sign < '\x7f' ? `\\${sign}` : sign)))
  return new RegExp(`^${parts.join('.*')}$`, 's').test(tidy(printed)) ? shown : printed
}

/** A shell in a process group of its own, so that Ctrl-C and the end of the test reach all that it started. */
function openTerminal(cwd: string, env: NodeJS.ProcessEnv) {
  const shell = spawn('bash', ['--norc'], { cwd, env, detached: true, stdio: ['pipe', 'pipe', 'ignore'] })
  const closed = once(shell, 'close')
  let screen = ''
  shell.stdout.setEncoding('utf8').on('data', (text) => {
    screen += text
  })
  shell.stdin.on('error', () => {}).write('exec 2>&1; trap : INT; set -o pipefail\n')
  onTestFinished(async () => {
    if (shell.exitCode === null) process.kill(-shell.pid, 'SIGKILL')
    await closed
  })
  /** A running command's log is JSON here, since this is no real terminal, and the pages leave it out. */
  const printed = () => screen.replace(/^\{"level".*\n/gm, '')
  const ended = async () => {
    await until(() => screen.endsWith('\0') || shell.exitCode !== null)
    const [text, code = shell.exitCode] = screen.split('\0')
    return { printed: text, code: Number(code) }
  }
  return {
    printed,
    type(command: string) {
      screen = ''
      shell.stdin.write(`{ ${command}\n} < /dev/null; code=$?; printf '\\0%s\\0' $code; (exit $code)\n`)
    },
    ended,
    async interrupt() {
      screen = ''
      process.kill(-shell.pid, 'SIGINT')
      await ended()
      return printed().split('\0')[0]
    },
  }
}

/** An empty project with this checkout installed. Its `npx` runs the same programs as npm's, without npm's start-up time. */
function emptyProject(): { dir: string; env: NodeJS.ProcessEnv } {
  const dir = tempDir()
  const bin = join(dir, 'node_modules/.bin')
  mkdirSync(bin, { recursive: true })
  symlinkSync(ROOT, join(dir, 'node_modules/courier-agent'))
  const npx = `#!/bin/sh
program=$1; shift
case $program in
  courier) exec node '${ROOT}dist/cli.js' "$@" ;;
  json-server@0.17) exec node '${ROOT}node_modules/.bin/json-server' "$@" ;;
esac
echo "$program is not installed."; exit 127
`
  writeFileSync(join(bin, 'npx'), npx, { mode: 0o755 })
  const { HOME, PATH, TMPDIR } = process.env
  return { dir, env: { HOME, TMPDIR, PATH: bin + delimiter + PATH, NO_COLOR: '1', no_proxy: '*' } }
}

/** Runs the page in an empty project. Only ports, and the `addresses` of stand-ins, differ from what it prints. */
export async function follow(page: string, addresses: Readonly<Record<string, string>> = {}): Promise<void> {
  const { dir, env } = emptyProject()
  const actual = { ...addresses }
  for (const port of PORTS) actual[port] = String(await freePort())
  const printedAddress = new RegExp(`\\b(${Object.keys(actual).join('|')})\\b`, 'g')
  const localize = (text: string) => text.replace(printedAddress, (address) => actual[address])

  // The admin port is a default, so there is no text to replace. It is set on the last line, which moves no other.
  const adminLine = `admin: { port: ${actual[1717]} }\n`
  const read = (name: string) => readFileSync(join(dir, name), 'utf8').replace(adminLine, '')
  const save = (name: string, text: string) =>
    writeFileSync(join(dir, name), localize(text) + (name === 'courier.yaml' ? adminLine : ''))

  const terminals = new Map<string, ReturnType<typeof openTerminal>>()
  async function run(block: Block): Promise<void> {
    const name = block.flags.terminal ?? ''
    if (!terminals.has(name)) terminals.set(name, openTerminal(dir, env))
    const terminal = terminals.get(name)
    const steps = stepsOf({ ...block, text: localize(block.text) })
    for (const [index, { command, output = '…' }] of steps.entries()) {
      const next = steps[index + 1]
      const where = `${page}: ${command}`
      if (command === '^C') {
        expect(asShown(await terminal.interrupt(), output), where).toBe(output)
      } else if (name && !next) {
        if (command) terminal.type(command)
        await expect.poll(() => asShown(terminal.printed(), output), { message: where }).toBe(output)
      } else {
        const attempt = async () => {
          terminal.type(command)
          const { printed, code } = await terminal.ended()
          return code === 0 || next?.command === 'echo $?' ? asShown(printed, output) : `${printed}(exit code ${code})`
        }
        if (ONLY_READS.test(command)) await expect.poll(attempt, { message: where, ...RETRIES }).toBe(output)
        else expect(await attempt(), where).toBe(output)
        if (command.endsWith('courier init')) save('courier.yaml', read('courier.yaml'))
      }
    }
  }

  for (const block of blocksOf(page)) {
    const { file, append, manual } = block.flags
    if (file ?? append) {
      expect(block.lead, 'The reader must be told the name of the file.').toContain(`\`${file ?? append}\``)
      save(file ?? append, (append ? read(append) : '') + block.text)
    } else if (manual === undefined) {
      expect(['console', 'sh'], `${page} has a block that is neither saved nor run.`).toContain(block.language)
      await run(block)
    }
  }
}
