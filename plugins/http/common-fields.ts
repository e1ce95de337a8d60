/** Recognises fields of a response by the names that APIs commonly give them. It does no I/O. */
import { isJsonObject, type Json, JsonNumber } from './json.js'

export interface Field {
  readonly path: string
  /** Its last name, in lower case and with letters only. */
  readonly name: string
  readonly value: Json
}

const FAILURE = /^(has)?errors?(message|code)?$/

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
  if (value instanceof JsonNumber) return numberIn(value) > 0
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

export const deniesSuccess = ({ name, value }: Field): boolean =>
  (name === 'ok' || name === 'success') && value === false

export function reportsFailure(field: Field): boolean {
  const { name, value } = field
  const isFailedStatus = name === 'status' && typeof value === 'string' && /^(error|fail(ed|ure)?)$/i.test(value)
  return deniesSuccess(field) || isFailedStatus || (FAILURE.test(name) && isFilled(value))
}
