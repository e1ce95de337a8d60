import { readFile } from 'node:fs/promises'
import { createRequire } from 'node:module'
import { dirname, join } from 'node:path'
import type { Route } from './route.js'

const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Courier</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="console.css">
<script type="module" src="console.js"></script>
<div id="console"></div>
`

function file(path: string, type: string, read: () => Promise<string>): Route {
  const headers = {
    'content-type': `${type}; charset=utf-8`,
    'content-security-policy': POLICY,
    'referrer-policy': 'no-referrer',
  }
  return {
    method: 'GET',
    path,
    access: 'anyone',
    isFile: true,
    summary: 'The console.',
    handle: async () => new Response(await read(), { headers }),
  }
}

function bundled(name: string): Promise<string> {
  return readFile(
    join(dirname(createRequire(import.meta.url).resolve('courier-agent/package.json')), 'dist', name),
    'utf8',
  )
}

export const consoleFiles: Route[] = [
  file('/', 'text/html', async () => PAGE),
  file('/console.js', 'text/javascript', () => bundled('console.js')),
  file('/console.css', 'text/css', () => bundled('console.css')),
]
