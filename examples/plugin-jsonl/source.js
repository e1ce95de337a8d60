// @ts-check
import { createReadStream } from 'node:fs'
import { stat } from 'node:fs/promises'
import { sleep } from 'courier-agent/sdk/kit'

/** A position is the offset at which a line ends, padded so that later sorts later. @param {number} offset */
const positionOf = (offset) => String(offset).padStart(16, '0')

/**
 * @param {{ path: string, pollIntervalMs: number, tables: { name: string, columns: Record<string, string> }[] }} settings
 * @returns {import('courier-agent/sdk').Source}
 */
export function openSource({ path, pollIntervalMs, tables }) {
  /** @param {string} line @param {number} end @returns {import('courier-agent/sdk').Change} */
  function parse(line, end) {
    const { table, op, before, after } = JSON.parse(line)
    if (!['Insert', 'Update', 'Delete'].includes(op)) throw new Error('"op" must be Insert, Update or Delete.')
    for (const [name, type] of Object.entries(tables.find(({ name }) => name === table)?.columns ?? {})) {
      // JSON.parse has rounded such a number already, so it can't be passed on as exact.
      const isNumber = [before, after].some((row) => typeof row?.[name] === 'number')
      if (isNumber && type !== 'float') throw new Error(`Write "${name}" in quotes.`)
    }
    return { table: `file.${table}`, op, before, after, position: positionOf(end) }
  }

  return {
    // The file keeps every change, so a new entity starts at its top and needs no snapshot.
    anchor: async () => positionOf(0),

    async *changes(cursors, signal) {
      let offset = Math.min(...cursors.map(({ position }) => Number(position)))
      for (; !signal.aborted; await sleep(pollIntervalMs, signal)) {
        const { size } = await stat(path)
        if (size < offset) throw new Error(`${path} has been cut short. It may only be appended to.`)
        // A last line without its line break is still being written, and is read again next time.
        let rest = Buffer.alloc(0)
        for await (const chunk of createReadStream(path, { start: offset, signal })) {
          rest = Buffer.concat([rest, chunk])
          const changes = []
          for (let end = rest.indexOf('\n') + 1; end > 0; end = rest.indexOf('\n') + 1) {
            const line = new TextDecoder().decode(rest.subarray(0, end))
            rest = rest.subarray(end)
            offset += end
            try {
              if (line.trim() !== '') changes.push(parse(line, offset))
            } catch (cause) {
              throw new Error(`${path}: the line that ends at byte ${offset} is not a change`, { cause })
            }
          }
          const wanted = changes.filter(({ table, position }) =>
            cursors.some((c) => c.table === table && c.position < position),
          )
          yield { changes: wanted, upTo: positionOf(offset) }
        }
      }
    },

    close: async () => {},
  }
}
