import { cpus } from 'node:os'

const number = (value) => (typeof value === 'number' ? value.toLocaleString('en') : value)
const table = (head, rows) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.map(number).join(' | ')} |`).join('\n')
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0)
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1] ?? 0
const minutes = (ms) => (ms / 60_000).toFixed(1)

export function progressLine(run, flows) {
  const acknowledged = sum(flows, ({ ledger }) => ledger.acknowledged)
  const waiting = Math.max(0, acknowledged - sum(flows, ({ received }) => received.first.size))
  return `${minutes(run.elapsedMs)} min: ${number(run.kills.length)} kills, ${number(acknowledged)} changes acknowledged, ${number(waiting)} on their way to an API, ${run.findings.count()} findings`
}

/** Markdown. */
export function finalReport(run, flows, resources, postgresVersion) {
  const { findings, kills, canary } = run
  const killsOf = (name) => kills.filter((kill) => kill.name === name)
  const middle = (name, measure) => median(killsOf(name).map((kill) => kill[measure]))
  const kinds = ['lost', 'changed', 'reordered', 'stale', 'duplicated', 'migrated', 'secret']
  return [
    `Seed ${run.seed}, ${minutes(run.elapsedMs)} minutes at ${run.rate} changes a second for each source, on ${cpus().length} cores with Node ${process.versions.node} and PostgreSQL ${postgresVersion}.`,
    table(
      ['Source', 'Changes acknowledged', 'Reached the API', 'Duplicates at the API'],
      [
        ...flows.map(({ ledger, received }) => [
          ledger.name,
          ledger.acknowledged,
          received.first.size,
          received.duplicates,
        ]),
        [
          'All',
          sum(flows, ({ ledger }) => ledger.acknowledged),
          sum(flows, ({ received }) => received.first.size),
          sum(flows, ({ received }) => received.duplicates),
        ],
      ],
    ),
    table(
      ['Process', 'Kills', 'Changes that it had accepted (median)', 'Delivered', 'On lanes'],
      [...new Set(kills.map(({ name }) => name))]
        .sort()
        .map((name) => [
          name,
          killsOf(name).length,
          ...['accepted', 'delivered', 'lanes'].map((of) => middle(name, of)),
        ]),
    ),
    table(['Event', 'Count'], [['Kills', kills.length], ...[...run.tallies].sort()]),
    table(['Process', 'Lower quartile of', 'First third', 'Middle third', 'Last third'], resources),
    `${number(Math.round(canary.searchedBytes / 2 ** 20))} MB of logs, requests, responses, files and databases were searched for secrets.`,
    `Findings: ${kinds.map((kind) => `${findings.count(kind)} ${kind}`).join(', ')}, ${findings.count() - sum(kinds, (kind) => findings.count(kind))} other.`,
    findings.count() === 0
      ? 'PASSED'
      : `${findings.lines().join('\n')}\n\nFAILED. The logs and data are in ${run.root}.`,
  ].join('\n\n')
}
