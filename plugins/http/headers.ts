export const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/
export const CONTROL_CHARACTER = /\p{Cc}/u

const TRANSPORT =
  /^(host|content-length|transfer-encoding|connection|keep-alive|upgrade|expect|te|trailer|proxy-connection)$/i

export const isTransportHeader = (name: string): boolean => TRANSPORT.test(name)

/** Text as a header's bytes: undici sends one byte for each character. Undefined if it holds a control character. */
export function headerValue(text: string): string | undefined {
  if (/^[\x20-\x7e]*$/.test(text)) return text
  return CONTROL_CHARACTER.test(text) || !text.isWellFormed() ? undefined : Buffer.from(text).toString('latin1')
}

/** `Retry-After`, in seconds or in any of HTTP's three date forms. */
export function retryAfterMs(value: string | undefined): number | undefined {
  if (value === undefined) return undefined
  // The asctime form ends with the year and names no zone, so it would be read as local time.
  const date = value.trim().replace(/:\d\d \d{4}$/, '$& GMT')
  const ms = /^\s*\d+(\.\d+)?\s*$/.test(value) ? Number(value) * 1000 : Date.parse(date) - Date.now()
  return ms > 0 ? ms : undefined
}

/** `Courier-Position`, for a streamed change. */
export function positionHeader(position: string): string {
  return headerValue(position) ?? encodeURIComponent(position.toWellFormed())
}
