/** Recognises fields of a response by the names that APIs commonly give them. It does no I/O. */
import { isJsonObject, type Json, JsonNumber, tryParseJson } from './json.js'

export interface Field {
  readonly path: string
  /** Its last name, in lower case and with letters only. */
  readonly name: string
  readonly value: Json
}

const FAILURE = /^((has|user)?errors?(message|code)?|errcode)$/

export const looseName = (key: string): string => key.toLowerCase().replace(/[^a-z]/g, '')

export const fieldOf = (path: string, key: string, value: Json): Field => ({ path, name: looseName(key), value })

/** An object's fields, down to `depth` levels. Lists are not entered. */
export function fieldsOf(body: Json, depth: number, above = ''): Field[] {
  if (depth === 0 || !isJsonObject(body)) return []
  return Object.entries(body).flatMap(([key, value]) => [
    fieldOf(above + key, key, value),
    ...fieldsOf(value, depth - 1, `${above}${key}.`),
  ])
}

export const numberIn = (value: Json): number =>
  value instanceof JsonNumber ? Number(value.text) : typeof value === 'string' ? Number(value) : Number.NaN

/** Whether it holds anything but zeros, false, null and empty text. */
export function isFilled(value: Json): boolean {
  if (value instanceof JsonNumber) return numberIn(value) !== 0
  if (typeof value === 'object' && value !== null) return Object.values(value).some(isFilled)
  return Boolean(value) && value !== '0'
}

/** The field itself, or the first filled value within a list or an object. */
export function firstValueIn(field: Field): Field {
  const { path, value } = field
  const members = Array.isArray(value) || isJsonObject(value) ? Object.entries<Json>(value) : []
  const [key, inner] = members.find(([, member]) => isFilled(member)) ?? []
  return key === undefined ? field : firstValueIn(fieldOf(`${path}.${key}`, key, inner ?? null))
}

const flagIs = ({ name, value }: Field, truth: boolean): boolean =>
  (name === 'ok' || name === 'success') && (value === truth || value === String(truth))

export const deniesSuccess = (field: Field): boolean => flagIs(field, false)

export function reportsFailure(field: Field): boolean {
  const { name, value } = field
  const isStatus = (name === 'status' || name === 'result') && typeof value === 'string'
  return (
    deniesSuccess(field) ||
    (isStatus && /^(error|fail(ed|ure)?)$/i.test(value)) ||
    (FAILURE.test(name) && isFilled(value))
  )
}

/** Text with none of these words reports no failure, and needn't be parsed. */
export const mayReportFailure = (text: string): boolean => /err|fail|false/i.test(text)

/** The fields of a response about one record, which some APIs put in a list of one. */
export const ownFieldsOf = (body: Json): Field[] =>
  Array.isArray(body) && body.length === 1 ? fieldsOf(body[0], 1, '0.') : fieldsOf(body, 1)

/** Those of them that report a failure, unless the response also says that it is a success. GraphQL's `userErrors` count too. */
export function failureSignsIn(body: Json): Field[] {
  const fields = ownFieldsOf(body)
  if (fields.some((field) => flagIs(field, true))) return []
  const inData = fields.flatMap(({ path, name, value }) => (name === 'data' ? fieldsOf(value, 2, `${path}.`) : []))
  return [...fields, ...inData.filter(({ name }) => name === 'usererrors')].filter(reportsFailure)
}

/** The value that a request's JSON has under a response field's name, if it has that field. */
export const sentValueOf = ({ name }: Field, request: string | undefined): Json | undefined =>
  fieldsOf(tryParseJson(request ?? '') ?? null, 2).find((field) => field.name === name)?.value
