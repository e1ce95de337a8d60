import { readdirSync } from 'node:fs'

const FOLDER = new URL('works/', import.meta.url)

/** Files whose names start with these come first, in this order. */
const FIRST = ['intake', 'delivery', 'through', 'write', 'replication', 'copy', 'sqlite', 'start', 'backlog']

function rankOf(file) {
  const place = FIRST.findIndex((start) => file.startsWith(start))
  return place >= 0 ? place : FIRST.length
}

/**
 * Returns `[name, measure]` for each work. A file in `works/` exports its works by name, in an object whose own name ends
 * in `Works`. `measure(scope, { rounds, seconds, cpu })` returns a list of `{ figure, values }`, with our value first.
 * A `measure` with a long set-up has `extraSeconds`, which adds to its time limit.
 */
export async function findWorks() {
  const names = readdirSync(FOLDER).flatMap((file) => /^(.*)\.js$/.exec(file)?.[1] ?? [])
  const works = []
  for (const name of names.sort().sort((a, b) => rankOf(a) - rankOf(b))) {
    // A file that can't be loaded is one failing work.
    const exported = await import(new URL(`${name}.js`, FOLDER)).catch((error) => ({
      brokenWorks: { [`works/${name}.js`]: () => Promise.reject(error) },
    }))
    for (const [key, value] of Object.entries(exported)) if (key.endsWith('Works')) works.push(...Object.entries(value))
  }
  return works
}
