import type { Column, ColumnType } from '../../sdk/index.js'
import type { Session } from '../../sdk/kit/postgres.js'

/** A column's type with its domains taken off. */
export interface PgType extends Pick<Column, 'type' | 'array' | 'maxLength' | 'precision' | 'scale'> {
  /** What to cast text to. It has no length, since a cast would cut a value where an assignment refuses it. */
  readonly cast: string
  /** The most digits of a second that it keeps. */
  readonly fractionDigits?: number
  /** For an interval that keeps no seconds: its finest unit. */
  readonly finest?: (typeof INTERVAL_UNITS)[number][0]
  readonly maxBytes?: number
  readonly dropsOffset?: boolean
  readonly isEnum?: boolean
}

interface Entry {
  readonly name: string
  readonly base: number
  readonly typmod: number
  readonly element: number
  readonly isEnum: boolean
}

const [BPCHAR, VARCHAR, NUMERIC, MONEY, TIMESTAMP] = [1042, 1043, 1700, 790, 1114]
const [NAME, TIME, INTERVAL] = [19, 1083, 1186]
const TIMES = [TIME, 1266, TIMESTAMP, 1184]

/** From the finest, each with its bit in the high half of an interval's modifier. */
const INTERVAL_UNITS = [
  ['second', 12],
  ['minute', 11],
  ['hour', 10],
  ['day', 3],
  ['month', 1],
  ['year', 2],
] as const

/** By their OIDs, which are fixed. Any other type is text. */
const KINDS: Readonly<Record<number, ColumnType>> = {
  16: 'boolean',
  17: 'binary',
  20: 'integer',
  21: 'integer',
  23: 'integer',
  114: 'json',
  700: 'float',
  701: 'float',
  1082: 'date',
  [TIMESTAMP]: 'timestamp',
  1184: 'timestamptz',
  [NUMERIC]: 'decimal',
  3802: 'json',
}

const WITH_PARTS = `ARRAY(WITH RECURSIVE used (id) AS (SELECT unnest($1::oid[])
  UNION SELECT unnest(ARRAY[typbasetype, typelem]) FROM used JOIN pg_type ON oid = id) SELECT id FROM used)`

export class Types {
  private constructor(private readonly entries: ReadonlyMap<number, Entry>) {}

  /** All types, or with `oids` only those and what they are made of. Each table adds two to all. */
  static async read(session: Session, oids?: readonly number[]): Promise<Types> {
    const sql = `SELECT t.oid, format_type(t.oid, -1), t.typbasetype, t.typtypmod,
        CASE WHEN e.typarray = t.oid AND e.typdelim = ',' THEN e.oid END, t.typtype = 'e'
      FROM pg_type t LEFT JOIN pg_type e ON e.oid = t.typelem`
    const { rows } = await (oids
      ? session.prepared(`${sql} WHERE t.oid = ANY (${WITH_PARTS})`, [oids])
      : session.query(sql))
    const entries = rows.map(([oid, name, base, typmod, element, isEnum]): [number, Entry] => [
      Number(oid),
      {
        name: String(name),
        base: Number(base),
        typmod: Number(typmod),
        element: Number(element),
        isEnum: isEnum === 't',
      },
    ])
    return new Types(new Map(entries))
  }

  of(oid: number, typmod: number): PgType {
    const { name = 'text', base, typmod: own = -1, element, isEnum } = this.entries.get(oid) ?? {}
    if (base) return this.of(base, own < 0 ? typmod : own)
    if (element) {
      const inner = this.of(element, typmod)
      return { ...inner, array: true, cast: inner.array ? name : `${inner.cast}[]` }
    }
    // A cast to a plain timestamp would drop an offset. This way it is applied, and the column gets UTC.
    const type = { type: KINDS[oid] ?? 'text', cast: oid === TIMESTAMP ? 'timestamptz' : name }
    if (TIMES.includes(oid)) return { ...type, fractionDigits: typmod < 0 ? 6 : typmod, dropsOffset: oid === TIME }
    // An interval's precision is the low half of its modifier, with all bits set for none.
    if (oid === INTERVAL) {
      const [finest] = INTERVAL_UNITS.find(([, bit]) => (typmod >> 16) & (1 << bit)) ?? []
      return { ...type, fractionDigits: Math.min(typmod & 0xffff, 6), ...(finest !== 'second' && { finest }) }
    }
    if (isEnum) return { ...type, isEnum }
    if (oid === NAME) return { ...type, maxBytes: 63 }
    if (oid === MONEY) return { ...type, scale: 2 }
    if (typmod < 0) return type
    if (oid === VARCHAR || oid === BPCHAR) return { ...type, maxLength: typmod - 4 }
    return oid === NUMERIC
      ? { ...type, precision: (typmod - 4) >> 16, scale: (((typmod - 4) & 0x7ff) ^ 1024) - 1024 }
      : type
  }
}
