/** Rows and errors come from outside, and must not be able to steer the terminal. */
export const printable = (text: string): string => text.replace(/\p{Cc}+/gu, ' ')

export function table(header: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  const lines = [header, ...rows].map((row) => row.map((cell) => printable(String(cell))))
  const widths = header.map((_, column) => Math.max(...lines.map((line) => line[column]?.length ?? 0)))
  return lines
    .map((line) =>
      line
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n')
}

export function print(value: unknown, json: boolean | undefined, describe: () => string): void {
  console.log(json ? JSON.stringify(value, null, 2) : describe())
}

export const counted = (count: number, one: string, many = `${one}s`): string => `${count} ${count === 1 ? one : many}`
