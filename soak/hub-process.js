import { execFile, execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { request } from 'undici'
import { readJson } from '../test/support/basics.js'

const CLI = new URL('../dist/cli.js', import.meta.url).pathname
const PROBE = ['--expose-gc', '--import', new URL('probe.js', import.meta.url).href]
/** A process that lives for two seconds gains nothing from the optimizing compiler, which is a quarter of its cost. */
const SHORT_LIVED = ['--no-opt', '--single-threaded-gc']
const MB = 2 ** 20

/** One folder and port, and the `courier run` that has them now. All that it prints or returns is searched for secrets. */
export class HubProcess {
  /** The present process: whether it has said that it runs, and how many changes it has accepted. */
  life = undefined
  samples = []

  constructor({ name, root, port, isKilled, canary, env, onExit }) {
    Object.assign(this, { name, port, isKilled, canary, onExit })
    this.env = { ...process.env, ...canary.secrets, ...env }
    this.dir = join(root, name)
    this.logFile = join(root, `${name}.log`)
    mkdirSync(this.dir)
  }

  /** A process that is starting must not read half a file. */
  writeConfig(config) {
    writeFileSync(join(this.dir, 'next.yaml'), JSON.stringify(config))
    renameSync(join(this.dir, 'next.yaml'), join(this.dir, 'courier.yaml'))
  }

  start() {
    const [flags, channel] = this.isKilled ? [SHORT_LIVED, []] : [PROBE, ['ipc']]
    const stdio = ['ignore', 'pipe', 'pipe', ...channel]
    const child = spawn(process.execPath, [...flags, CLI, 'run'], { cwd: this.dir, env: this.env, stdio })
    const life = { child, isRunning: false, isOver: false, accepted: 0, lastLine: '' }
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on('line', (line) => {
        this.canary.search(`${this.name}, log`, line)
        appendFileSync(this.logFile, `${line}\n`)
        life.lastLine = line
        if (line.startsWith('Running.') && !life.isOver) life.isRunning = true
      })
    }
    life.ended = once(child, 'close').then(([code, signal]) => {
      const wasAsked = life.isOver
      Object.assign(life, { isOver: true, isRunning: false })
      if (!wasAsked) this.onExit(life, code ?? signal)
      return code
    })
    this.life = life
    return life
  }

  /** Resolves with the exit code. */
  end(signal) {
    if (!this.life) return undefined
    Object.assign(this.life, { isOver: true, isRunning: false })
    this.life.child.kill(signal)
    return this.life.ended
  }

  async call(url, options) {
    const { statusCode, headers, body } = await request(url, { ...options, signal: AbortSignal.timeout(30_000) })
    const text = await body.text()
    this.canary.search(`${this.name}, response`, `${Object.values(headers)} ${text}`)
    return { status: statusCode, text }
  }

  async admin(method, path, body = undefined) {
    // The file of a process that is gone names a port that may be another program's by now.
    if (!this.life.isRunning) throw new Error(`${this.name} is not running.`)
    const { url, token } = readJson(this.dir, 'data/admin.json')
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' }
    const { status, text } = await this.call(url + path, { method, headers, body: body && JSON.stringify(body) })
    if (status >= 300) throw new Error(`${method} ${path} returned ${status}: ${text}`)
    return text
  }

  /** Runs another `courier` command in its folder. */
  command(...args) {
    return new Promise((resolve) => {
      execFile(process.execPath, [CLI, ...args], { cwd: this.dir, env: this.env }, (error, stdout, stderr) => {
        this.canary.search(`${this.name}, courier ${args[0]}`, stdout + stderr)
        resolve({ failed: error !== null, output: stdout + stderr })
      })
    })
  }

  /** The changes that this very process has delivered, by pipeline and target. */
  async delivered() {
    const lanes = new Map()
    for (const [, labels, count] of (await this.admin('GET', '/metrics')).matchAll(
      /^courier_changes_total{(.*)} (\d+)$/gm,
    )) {
      const lane = String(labels.match(/\b(pipeline|agent)="\w+"/g))
      if (labels.includes('outcome="delivered"') && count > 0) lanes.set(lane, (lanes.get(lane) ?? 0) + Number(count))
    }
    return lanes
  }

  /** Past this size, a write to any file fails as it does on a full disk. */
  limitFiles(life, bytes) {
    if (life.isOver) return
    execFileSync('prlimit', ['--pid', String(life.child.pid), `--fsize=${bytes}:unlimited`], { stdio: 'ignore' })
  }

  async sample() {
    const { child, isRunning } = this.life
    if (!isRunning) return
    child.send('measure')
    const [heap] = await once(child, 'message', { signal: AbortSignal.timeout(60_000) })
    // Mapped files are left out, since the kernel takes their pages back as it likes.
    const [, residentKb] = /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))
    const descriptors = readdirSync(`/proc/${child.pid}/fd`).length
    this.samples.push({ heap: heap / MB, resident: residentKb / 1024, descriptors })
  }
}
