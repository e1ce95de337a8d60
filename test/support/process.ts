import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { onTestFinished } from 'vitest'
import { stringify } from 'yaml'
import { ROOT, until } from './basics.js'
import { clientsOf, LOCAL_EGRESS } from './hub.js'

export const CLI = join(ROOT, 'dist/cli.js')

/** A process that is killed, if it still runs, when the test ends. An `input` of null leaves its input open. */
export function launch(program, args, { cwd = ROOT, env = {}, input = undefined } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } })
  const running = { child, stdout: '', stderr: '' }
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      running[stream] += text
    })
  }
  child.stdin.on('error', () => {})
  if (input !== null) child.stdin.end(input)
  const exited = once(child, 'close').then(([code]) => ({ code, stdout: running.stdout, stderr: running.stderr }))
  const kill = (signal = 'SIGKILL') => {
    child.kill(signal)
    return exited
  }
  onTestFinished(() => kill().then(() => {}))
  const printed = async (pattern) => {
    await Promise.race([exited, until(() => child.exitCode !== null || pattern.test(running.stdout))])
    return pattern.exec(running.stdout) ?? Promise.reject(new Error(`It ended: ${running.stdout}${running.stderr}`))
  }
  return Object.assign(running, { exited, kill, printed })
}

export const courier = (dir, ...args) => launch(process.execPath, [CLI, ...args], { cwd: dir }).exited

export function writeConfig(dir, config) {
  writeFileSync(join(dir, 'courier.yaml'), typeof config === 'string' ? config : stringify(config))
  return dir
}

/** `courier run` from the build. `wrap` is a command that runs it. */
export function launchHub(dir, { args = [], env = LOCAL_EGRESS, wrap = [], cli = CLI } = {}) {
  const [program, ...rest] = [...wrap, process.execPath, cli, 'run', ...args]
  return launch(program, rest, { cwd: dir, env })
}

/** As `launchHub`, once it accepts. */
export async function runHub(dir, options = {}) {
  const running = launchHub(dir, options)
  await running.printed(/Running\./)
  const url = /listens on (\S+)\./.exec(running.stdout)?.[1]
  return Object.assign(
    running,
    { dir, url },
    clientsOf(dir, () => url),
  )
}

/** Pastes the `curl` line that a hub printed into a shell. */
export async function pasteCurl(running) {
  const [line] = await running.printed(/curl .*(?=\n)/)
  return (await launch('sh', ['-c', line], { cwd: '/', env: { no_proxy: '*' } }).exited).stdout
}
