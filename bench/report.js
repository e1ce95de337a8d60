import { readFileSync, writeFileSync } from 'node:fs'
import { cpus } from 'node:os'

const shown = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 })

export const TABLE_HEAD = '| Work | Figure | Ours | Ours divided by |\n|---|---|---|---|'

/** The first value is ours, and the others are given as ratios. */
export function tableRow({ work, figure, values }) {
  const [[, ours] = [], ...others] = Object.entries(values)
  const ratios = others.map(([name, value]) => `${name}: **${(ours / value).toFixed(2)}**`)
  return `| ${work} | ${figure} | ${ours === undefined ? '' : shown(ours)} | ${ratios.join(', ')} |`
}

const COLOURS = { Courier: '#2f5bd6', BullMQ: '#8a94a3', PostgreSQL: '#8a94a3' }
const [LEFT, WIDTH, LINE] = [110, 480, 22]

/** An SVG of the rates that have a peer, each as a share of the fastest. */
function chart(results) {
  let y = 10
  const parts = results
    .filter(({ figure, values }) => figure === 'rows/s' && 'BullMQ' in values)
    .flatMap(({ work, values }) => {
      const bars = Object.entries(values).filter(([name]) => name in COLOURS)
      const most = Math.max(...bars.map(([, value]) => value))
      y += LINE + 8
      return [
        `<text x="12" y="${y - 8}" font-weight="bold">${work}</text>`,
        ...bars.map(([name, value]) => {
          const width = Math.round((WIDTH * value) / most)
          y += LINE
          return `<text x="12" y="${y - 8}">${name}</text><rect x="${LEFT}" y="${y - 21}" width="${width}" height="16" fill="${COLOURS[name]}"/><text x="${LEFT + width + 6}" y="${y - 8}">${shown(value)} rows/s</text>`
        }),
      ]
    })
  return `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="${y + 10}" font-family="sans-serif" font-size="13">
<title>Rows a second, for Courier and its peers</title>
<rect width="100%" height="100%" fill="white"/>
${parts.join('\n')}
</svg>
`
}

const [PAGE, CHART] = ['md', 'svg'].map((kind) => new URL(`../docs/performance.${kind}`, import.meta.url))

/** Replaces the table and the chart of the docs with these results. */
export function writeDocs(results, { rounds, seconds }) {
  const machine = `${cpus().length} cores (${cpus()[0].model.trim()}) with Node ${process.versions.node}`
  const method = `The table is from one run of \`npm run bench -- --rounds ${rounds} --seconds ${seconds} --write\`, on ${machine}.`
  const text = [TABLE_HEAD, ...results.map(tableRow), '', method].join('\n')
  const page = readFileSync(PAGE, 'utf8')
  writeFileSync(
    PAGE,
    page.replace(/(?<=<!-- results -->\n).*(?=\n<!-- end of results -->)/s, () => text),
  )
  writeFileSync(CHART, chart(results))
}
