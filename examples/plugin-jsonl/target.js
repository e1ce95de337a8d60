// @ts-check
import { open } from 'node:fs/promises'
import { oneAtATime, valueText } from 'courier-agent/sdk/kit'

/** JSON has no bytes, NaN or infinities, so those go as text. @param {import('courier-agent/sdk').Row} [row] */
function jsonRow(row) {
  const needsText = (/** @type {unknown} */ value) =>
    value instanceof Uint8Array || (typeof value === 'number' && !Number.isFinite(value))
  return (
    row &&
    Object.fromEntries(
      Object.entries(row).map(([name, value]) => [name, value !== null && needsText(value) ? valueText(value) : value]),
    )
  )
}

/** @param {string} path @returns {Promise<import('courier-agent/sdk').Target>} */
export async function openTarget(path) {
  const file = await open(path, 'a+')
  const inTurn = oneAtATime()

  /** A crash or a full disk can leave half a line. Its write never returned, so the hub sends it again. */
  async function dropTornLine() {
    const { size } = await file.stat()
    let end = size
    while (end > 0 && (await file.read(Buffer.alloc(1), 0, 1, end - 1)).buffer[0] !== 0x0a) end--
    if (end < size) await file.truncate(end)
  }

  return {
    prepare: async () => ({ maxRows: 1000, updatesKeys: true }),

    // Lanes write beside each other, and their lines must not mix.
    write: (changes) =>
      inTurn(async () => {
        const lines = changes.map(({ id, table, op, partial, before, after }) => {
          const name = table.slice(table.indexOf('.') + 1)
          return `${JSON.stringify({ id, table: name, op, partial: partial || undefined, before: jsonRow(before), after: jsonRow(after) })}\n`
        })
        await dropTornLine()
        await file.appendFile(lines.join(''))
        await file.datasync()
      }),

    close: () => file.close(),
  }
}
