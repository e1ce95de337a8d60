/** Proposes bindings and a key for a sample payload. */
import { type AdminRoute, invalid } from '../../../sdk/index.js'
import { decimalDigits, errorMessage, plainDecimal } from '../../../sdk/kit/index.js'
import { isJsonObject, type Json, JsonNumber, parseJson } from '../../http/json.js'
import { isReservedName, WHOLE_BODY } from '../definitions/common.js'
import { DEFAULT_SIZES } from '../definitions/defaults.js'
import type { InboundBinding } from '../definitions/inbound.js'
import { compileValue, InvalidValue } from '../source/values.js'

type Proposal = Partial<InboundBinding> & { name: string }

export interface ProposedBindings {
  readonly bulk: boolean
  readonly bindings: readonly Proposal[]
  /** The binding that seems to identify a row, if one does. */
  readonly keyBindings: readonly string[]
  /** What the bindings don't take as one would expect. */
  readonly notes: readonly string[]
}

const MAX_PROPOSALS = 200
const SAMPLED_ITEMS = 100
const WIDE_PRECISION = 38
/** In order of preference. */
const KEY_FIELDS = [/^id$/i, /^[_$@]id$/i, /^(uuid|guid)$/i]

export const proposalRoute: AdminRoute = {
  method: 'POST',
  path: '/api-agent/inbound/bindings',
  access: 'read',
  summary: 'Bindings and a key that would take a sample JSON payload, which is the body. `?name=` names the endpoint.',
  async handle(request) {
    const { default: toAscii } = await import('any-ascii')
    try {
      const sample = parseJson(await request.text())
      return Response.json(propose(sample, new URL(request.url).searchParams.get('name') ?? '', toAscii))
    } catch (error) {
      throw invalid(`The sample can't be read: ${errorMessage(error)}.`)
    }
  },
}

/** One binding for each leaf. An array stays whole, as JSON. */
function propose(sample: Json, endpointName: string, toAscii: (text: string) => string): ProposedBindings {
  const items = (Array.isArray(sample) ? sample : [sample]).slice(0, SAMPLED_ITEMS)
  if (items.length === 0 || !items.every(isJsonObject)) throw new Error('It is neither an object nor a list of objects')
  const valuesOf = new Map<string, Json[]>()
  for (const item of items) {
    for (const [field, value] of leavesOf(item, [])) {
      const values = valuesOf.get(field) ?? []
      valuesOf.set(field, value === null ? values : [...values, value])
    }
  }
  valuesOf.delete('')
  const fields = [...valuesOf.keys()].slice(0, MAX_PROPOSALS)
  const names = columnNames(fields, toAscii)
  const bindings = fields.map((field): Proposal => {
    const [name = field, values = []] = [names.get(field), valuesOf.get(field)]
    if (field === WHOLE_BODY) return { name, field, type: 'JSON', required: true }
    return { name, ...(name !== field && { field }), ...typeFor(values), required: values.length === items.length }
  })
  const notes = [
    valuesOf.size > fields.length && `Only the first ${MAX_PROPOSALS} of ${valuesOf.size} fields have a binding.`,
    names.has(WHOLE_BODY) &&
      `A field named "$" can't be read alone, so "${names.get(WHOLE_BODY)}" holds the whole body.`,
  ].filter((note) => note !== false)
  const key = keyFor(bindings, endpointName, (field) => valuesOf.get(field) ?? [])
  // With the default scale, the id 7 would be stored as 7.00, and one of 17 digits be refused.
  const isWhole =
    key?.type === 'NUMBER' &&
    valuesOf.get(key.field ?? key.name)?.every((value) => /^-?\d+$/.test((value as JsonNumber).text))
  return {
    bulk: Array.isArray(sample),
    bindings: bindings.map((one) => (one === key && isWhole ? { ...one, scale: 0 } : one)),
    keyBindings: key ? [key.name] : [],
    notes,
  }
}

/** An object stays whole if a dotted path can't reach each of its fields. */
function leavesOf(value: Json, steps: readonly string[]): [string, Json][] {
  const keys = isJsonObject(value) ? Object.keys(value) : []
  const staysWhole = keys.length === 0 || (steps.length > 0 && keys.some((key) => key.includes('.')))
  return staysWhole || !isJsonObject(value)
    ? [[steps.join('.'), value]]
    : Object.entries(value).flatMap(([key, item]) => leavesOf(item, [...steps, key]))
}

/** Fields that are column names already choose first, so that `$id` doesn't take the name of `id`. */
function columnNames(fields: readonly string[], toAscii: (text: string) => string): Map<string, string> {
  const isName = (field: string): boolean => /^[A-Za-z_]\w*$/.test(field)
  const taken = new Set<string>()
  const named = [...fields.filter(isName), ...fields.filter((field) => !isName(field))].map((field) => {
    const words = toAscii(field).replaceAll("'", '').match(/\w+/g) ?? [field === WHOLE_BODY ? 'body' : 'field']
    const stem = words
      .join('_')
      .replace(/^(?=\d)/, '_')
      .slice(0, 190)
    let name = stem
    for (let count = 2; isReservedName(name) || taken.has(name.toLowerCase()); count++) name = `${stem}_${count}`
    taken.add(name.toLowerCase())
    return [field, name] as const
  })
  return new Map(named)
}

/** `customer_id` is a key only for an endpoint named after customers: elsewhere many rows share it. */
function keyFor(
  bindings: readonly Proposal[],
  endpointName: string,
  valuesOf: (field: string) => readonly Json[],
): Proposal | undefined {
  const letters = (text: string): string => text.toLowerCase().replace(/[^a-z0-9]/g, '')
  const subject = letters(endpointName)
  const ownIds = [subject, subject.replace(/s$/, ''), subject.replace(/es$/, ''), subject.replace(/ies$/, 'y')]
  const candidates = bindings.filter(({ name, field = name, type, required }) => {
    const texts = valuesOf(field).map((value) => (value instanceof JsonNumber ? value.text : value))
    return required && (type === 'STRING' || type === 'NUMBER') && new Set(texts).size === texts.length
  })
  return [
    ...KEY_FIELDS.flatMap((form) => candidates.filter(({ name, field = name }) => form.test(field))),
    ...candidates.filter(({ name }) => ownIds.some((own) => letters(name) === `${own}id`)),
  ][0]
}

function typeFor(values: readonly Json[]): Partial<InboundBinding> {
  if (values.length === 0) return { type: 'TEXT' }
  if (values.every((value) => typeof value === 'boolean')) return { type: 'BOOLEAN' }
  if (values.every((value) => value instanceof JsonNumber)) return numberType(values)
  if (!values.every((value) => typeof value === 'string')) return { type: 'JSON' }
  if (takes({ type: 'TIMESTAMP' }, values)) return { type: 'TIMESTAMP' }
  return { type: values.some(({ length }) => length > 100) ? 'TEXT' : 'STRING' }
}

/** FLOAT suits a measurement, whose next value may have more decimals, but only if it keeps every digit of the sample. */
function numberType(values: readonly JsonNumber[]): Partial<InboundBinding> {
  const digits = values.map(({ text }) => decimalDigits(plainDecimal(text) ?? '0'))
  const whole = Math.max(...digits.map((each) => each.whole))
  const scale = Math.max(DEFAULT_SIZES.scale, ...digits.map((each) => each.fraction))
  const isExact = ({ text }: JsonNumber): boolean => plainDecimal(Number(text)) === (plainDecimal(text) ?? text)
  if ((scale > 4 || values.some(({ text }) => /e/i.test(text))) && values.every(isExact)) return { type: 'FLOAT' }
  const sizes: Partial<InboundBinding>[] = [
    { type: 'NUMBER' },
    { type: 'NUMBER', precision: Math.max(WIDE_PRECISION, whole + scale), scale },
  ]
  return sizes.find((size) => (size.precision ?? 0) <= 1000 && takes(size, values)) ?? { type: 'TEXT' }
}

function takes(settings: Partial<InboundBinding>, values: readonly Exclude<Json, null>[]): boolean {
  const fit = compileValue({ name: '', type: 'TEXT', location: 'BODY', required: true, ...settings })
  return values.every((value) => !(fit(value, false) instanceof InvalidValue))
}
