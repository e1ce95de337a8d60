import type { SettingsOf } from '../../../sdk/index.js'

export const csvSchema = {
  type: 'object',
  additionalProperties: false,
  properties: {
    delimiter: {
      type: 'string',
      pattern: '^[^"\\r\\n]$',
      description: 'One character. Default: whichever of comma, semicolon, tab and `|` fits the header.',
    },
    skipLines: {
      type: 'integer',
      minimum: 0,
      maximum: 1000,
      description: 'How many lines to skip above the header. Default: 0.',
    },
    decimal: {
      enum: ['.', ','],
      description: 'The decimal mark. The other one, a space or an apostrophe may then group thousands.',
    },
    dateOrder: { enum: ['DMY', 'MDY'], description: 'How to read a date such as `03/04/2026`.' },
    timeZone: {
      type: 'string',
      minLength: 1,
      description: 'The zone of dates and times that have none, such as `UTC` or `Europe/Rome`.',
    },
    encoding: {
      type: 'string',
      minLength: 1,
      description: 'The encoding of a file that is not Unicode and declares none, such as `windows-1252`.',
    },
  },
  description: 'How to read files, where the body type is CSV.',
} as const

export type CsvSettings = SettingsOf<typeof csvSchema>
