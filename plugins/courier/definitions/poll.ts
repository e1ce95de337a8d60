import type { SettingsOf } from '../../../sdk/index.js'

const name = { type: 'string', minLength: 1 } as const
const duration = { type: 'string', pattern: '^(0|\\d{1,9}(\\.\\d+)? ?(ms|s|m|h|d))$' } as const
const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

export const durationMs = (text: string): number =>
  Number.parseFloat(text) * (UNIT_MS[text.replace(/[\d. ]/g, '')] ?? 0)

export const pollSchema = {
  type: 'object',
  required: ['every'],
  additionalProperties: false,
  properties: {
    every: {
      ...duration,
      description:
        'The time from the start of one pass to the start of the next, with a unit, as in `30s`, `5m`, `1h` or `1d`.',
    },
    items: { ...name, description: 'The field that lists the items. Default: the body is the list.' },
    next: {
      type: 'object',
      'x-shorthand': 'header',
      additionalProperties: false,
      properties: {
        field: { ...name, description: 'A body field that holds the cursor, or with no `param` the next URL.' },
        header: { ...name, description: 'The same for a header. `Link` is read for its `rel="next"`.' },
        lastItem: { ...name, description: "The field of a page's last item that is the cursor." },
        param: { ...name, description: 'The query parameter that takes the cursor.' },
        page: { ...name, description: 'The query parameter that takes a page number.' },
        offset: { ...name, description: 'The query parameter that takes the number of items read.' },
        first: { type: 'integer', minimum: 0, description: 'The first `page` (default 1) or `offset` (default 0).' },
        more: { ...name, description: 'A body field that is false on the last page.' },
      },
      description: 'How to reach the next page. Default: by the `Link` header, if there is one.',
    },
    since: {
      type: 'object',
      required: ['binding', 'param'],
      additionalProperties: false,
      properties: {
        binding: { ...name, description: 'The TIMESTAMP binding that says when an item last changed.' },
        param: { ...name, description: "The query parameter that takes the time, in that binding's `format`." },
        overlap: { ...duration, description: 'How far back each pass reads again, with a unit. Default: `5m`.' },
        start: {
          ...name,
          description: 'The date or RFC 3339 time that the first pass asks from. Default: it asks for everything.',
        },
      },
      description: 'Asks only for what has changed. Default: each pass reads everything.',
    },
    overlap: { ...duration, description: 'The same as `since.overlap`, with a unit.' },
    headers: {
      type: 'object',
      additionalProperties: { type: 'string', writeOnly: true },
      description: 'More request headers, by name. The values count as secrets.',
    },
    requestTimeoutMs: {
      type: 'integer',
      minimum: 1,
      maximum: 3600000,
      default: 30000,
      description: 'The time limit for fetching one page.',
    },
    maxResponseKb: {
      type: 'integer',
      minimum: 1,
      maximum: 65536,
      default: 8192,
      description: 'The size limit for one page.',
    },
  },
  description: "Fetches rows from the collection's `baseUrl`, in place of taking requests.",
} as const

export type PollSettings = SettingsOf<typeof pollSchema>
