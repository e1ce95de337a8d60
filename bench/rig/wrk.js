import { execFile } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { rowsFrom } from './row.js'

const SCRIPT = `
local requests, last = {}, 0
function init(args)
  local headers = { ["Content-Type"] = "application/json", Authorization = "Bearer " .. args[1] }
  for body in io.lines("bodies") do requests[#requests + 1] = wrk.format("POST", nil, headers, body) end
end
function request()
  last = last % #requests + 1
  return requests[last]
end
function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  io.write(string.format('{"requests":%d,"microseconds":%d,"failed":%d}', summary.requests, summary.duration, failed))
end`

/** Answers a function that posts 1,000 rows in turn, `perRequest` at a time, and counts those that were accepted. */
export function loader(scope, { connections, perRequest = 1 }) {
  const dir = scope.folder()
  const bodies = Array.from({ length: 1000 / perRequest }, (_, index) => rowsFrom(index * perRequest, perRequest))
  writeFileSync(join(dir, 'bodies'), bodies.map((rows) => JSON.stringify(perRequest > 1 ? rows : rows[0])).join('\n'))
  writeFileSync(join(dir, 'post.lua'), SCRIPT)
  return async (url, token, seconds) => {
    const args = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '30s', '-s', 'post.lua', url, '--', token]
    const { stdout } = await promisify(execFile)('wrk', args, { cwd: dir })
    const { requests, microseconds, failed } = JSON.parse(stdout.slice(stdout.indexOf('{')))
    if (failed > 0) throw new Error(`${failed} requests to ${url} failed.`)
    return { rows: requests * perRequest, rate: (requests * perRequest * 1e6) / microseconds }
  }
}
