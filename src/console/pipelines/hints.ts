import type { Hints } from '../forms/hints.js'

/** The labels of a pipeline's own settings, and of those that several plugins share. */
export const PIPELINE_HINTS: Hints = {
  'source.name': 'Source name',
  'entities.source': 'From',
  'entities.target': 'To',
  concurrency: 'Writes at once',
  rateLimit: 'Most writes a second',
  retry: { label: 'Waits between tries', help: '' },
  minMs: 'First wait (ms)',
  maxMs: 'Longest wait (ms)',
  onRejected: { label: 'When a row is rejected', options: { retry: 'Keep trying it', park: 'Park it and go on' } },
  maxParked: 'Most parked rows',
  startPaused: { label: 'Start paused', help: 'A new target delivers nothing until you press Resume.' },
  exclude: { label: 'Except', item: 'a table', help: 'Tables to leave out, such as `audit_*`.' },
  each: {
    label: 'Make a row of each item in',
    help: 'A JSON or array column. Rules can then read `item` and `index`.',
  },
  key: { label: 'Key', item: 'a key column' },
  otherColumns: {
    label: 'Columns that are not listed',
    help: 'This goes for columns that the source gains later, too.',
    options: { match: 'Copy them by name', skip: 'Leave them out' },
  },
  operations: { label: 'Changes to deliver', help: '', choices: ['Insert', 'Update', 'Delete'] },
  snapshot: { label: 'Copy the existing rows first', help: '' },
  version: 'Version column',
  extraRows: {
    label: 'Rows that only the target has',
    options: { report: 'Report them', delete: 'Delete them', keep: 'Keep them' },
  },
  lane: { label: 'Lane', help: 'The entities of one lane share one order.' },
  expr: 'Expression',
  ifNull: 'In place of NULL',
  apply: {
    label: 'Then apply',
    help: '',
    item: 'a function',
    options: { trim: 'Trim spaces', lower: 'Lower case', upper: 'Upper case', sha256: 'SHA-256 hash' },
  },
  idOf: 'Send the id that the API gave in',
  op: 'Comparison',
  applyAs: {
    label: "The target's foreign keys and triggers",
    options: { replica: 'Skip them', application: 'Run them' },
  },
  tombstoneDays: 'Days to remember deleted rows',
  keystorePath: 'Keystore file',
  keystorePassword: 'Keystore password',
  truststorePath: 'Truststore file',
  truststorePassword: 'Truststore password',
}
