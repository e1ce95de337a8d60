import { execFileSync } from 'node:child_process'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import pg from 'pg'
import { freePort, until } from './scope.js'

export async function startRedis(scope, env) {
  const port = await freePort()
  // With no snapshot and no rewrite of its log, which would only slow it.
  const settings = {
    port,
    bind: '127.0.0.1',
    appendonly: 'yes',
    appendfsync: 'always',
    save: '',
    'auto-aof-rewrite-percentage': 0,
  }
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)])
  scope.launch('redis-server', args, { cwd: scope.folder(), env })
  await until(() => execFileSync('redis-cli', ['-p', String(port), 'ping'], { stdio: 'pipe' }))
  return { host: '127.0.0.1', port }
}

export async function startPostgres(scope, env, settings = []) {
  const bin = join('/usr/lib/postgresql', readdirSync('/usr/lib/postgresql').at(-1), 'bin')
  const id = (flag) => Number(execFileSync('id', [flag, 'postgres']))
  const options = {
    cwd: scope.folder(),
    stdio: 'ignore',
    ...(process.getuid() === 0 && { uid: id('-u'), gid: id('-g') }),
  }
  const port = await freePort()
  execFileSync(join(bin, 'initdb'), ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-sync'], options)
  const all = [`port=${port}`, 'listen_addresses=127.0.0.1', 'unix_socket_directories=', ...settings]
  scope.launch(join(bin, 'postgres'), ['-D', 'data', ...all.flatMap((setting) => ['-c', setting])], { ...options, env })
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`
  const pool = new pg.Pool({ connectionString: url, max: 1 })
  scope.defer(() => pool.end())
  await until(() => pool.query('SELECT 1'))
  return { url, query: (text, values) => pool.query(text, values) }
}

/** The environment in which each fsync takes 5 ms longer. */
export function slowDisk(scope) {
  const library = join(scope.folder(), 'slow-fsync.so')
  execFileSync('gcc', ['-shared', '-fPIC', '-o', library, new URL('slow-fsync.c', import.meta.url).pathname])
  return { LD_PRELOAD: library }
}

/** A PEM file with a key and its self-signed certificate. */
export function makeIdentity(scope) {
  const file = join(scope.folder(), 'identity.pem')
  const args = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1'.split(' ')
  execFileSync('openssl', [...args, '-keyout', file, '-out', file], { stdio: 'ignore' })
  return file
}
