import { randomBytes } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { basename, dirname, relative } from 'node:path'
import { ClassicLevel } from 'classic-level'
import { filesUnder } from '../test/support/basics.js'

export const TOKEN_FILE = 'client-token.json'

/** A text as itself, in hex, and in Base64 from each of the three places in a group at which it may start. */
function formsOf(text) {
  const base64 = [0, 1, 2].map((skip) => Buffer.from(text.slice(skip)).toString('base64').slice(0, -4))
  return [text, Buffer.from(text).toString('hex'), ...base64]
}

/** The run's secrets, and the search for them. All share one random word, which no escaping alters. */
export class Canary {
  searchedBytes = 0
  #word = `canary${randomBytes(12).toString('hex')}`
  #forms = formsOf(this.#word)
  #tokenForms = []
  /** The hubs get them as environment variables. */
  secrets = Object.fromEntries(
    ['API_TOKEN', 'SIGNING_SECRET', 'DATABASE_PASSWORD', 'COURIER_MASTER_KEY'].map((name) => [
      name,
      `${name.toLowerCase()}-${this.#word}`,
    ]),
  )

  constructor(findings) {
    this.findings = findings
  }

  /** A token that a hub made. Only the file that it was written to may hold it. */
  addToken(token) {
    this.#tokenForms.push(...formsOf(token.slice(-30)))
  }

  search(place, content, forms = [...this.#forms, ...this.#tokenForms]) {
    this.searchedBytes += content.length
    if (forms.some((form) => content.includes(form))) this.findings.at(place)('secret', 'It holds a secret.')
  }

  /** A hub may delete a file while the folder is read. */
  searchFiles(place, dir) {
    for (const path of filesUnder(dir)) {
      try {
        const forms = basename(path) === TOKEN_FILE ? this.#forms : undefined
        this.search(`${place}, file ${relative(dir, path)}`, readFileSync(path), forms)
      } catch (error) {
        if (error.code !== 'ENOENT') throw error
      }
    }
  }

  /** LevelDB compresses its tables, so a stopped hub's databases are also read entry by entry. */
  async searchStores(place, dir) {
    for (const folder of filesUnder(dir)
      .filter((path) => basename(path) === 'CURRENT')
      .map(dirname)) {
      const db = new ClassicLevel(folder, { createIfMissing: false, keyEncoding: 'buffer', valueEncoding: 'buffer' })
      for await (const entry of db.iterator()) this.search(`${place}, ${relative(dir, folder)}`, Buffer.concat(entry))
      await db.close()
    }
  }
}
