import { isDeepStrictEqual } from 'node:util'
import { API_VERSION, columnValue, definePlugin, rejected, type Table, type Write } from '../../sdk/index.js'
import { errorMessage, incompleteRow, type Redact, redactor, valueText } from '../../sdk/kit/index.js'
import {
  deniesSuccess,
  failureSignsIn,
  isFilled,
  mayReportFailure,
  ownFieldsOf,
  sentValueOf,
} from '../http/common-fields.js'
import { positionHeader } from '../http/headers.js'
import { idempotencyKeyOf } from '../http/idempotency.js'
import { parseJson, tryParseJson } from '../http/json.js'
import { responseError, ruleFor, type StatusType, transportError } from '../http/response-classes.js'
import { fixedUrlText } from '../http/templates.js'
import { openClient, secureContextFor } from './client.js'
import { describeAttempt, splitUrl } from './handlers.js'
import type { RequestBuilder, WriterRequest } from './parts.js'
import { builderAndHandler } from './presets.js'
import { toOperation } from './records.js'
import { checkSettings, requestSettingsSchema } from './settings.js'

const OPERATIONS: Table = {
  schema: 'http',
  name: 'operations',
  key: [],
  partialUpdates: true,
  columns: ['keys', 'queryParams', 'headers', 'body'].map((name) => ({
    name,
    type: name === 'body' ? 'text' : 'json',
    nullable: true,
  })),
}

function requestOf(write: Write, builder: RequestBuilder): WriterRequest {
  try {
    const fields = OPERATIONS.columns.map(({ name, type }) => {
      const text = valueText(columnValue(write.after ?? {}, name) ?? '')
      try {
        return [name, type === 'text' ? text : text.trim() === '' ? null : parseJson(text)]
      } catch (cause) {
        throw new Error(`"${name}" is not JSON`, { cause })
      }
    })
    const { request } = builder.build([toOperation(Object.fromEntries(fields))])
    const own = {
      'idempotency-key': idempotencyKeyOf(write, write.op),
      ...(write.position && { 'courier-position': positionHeader(write.position) }),
    }
    return { ...request, headers: { ...own, ...request.headers } }
  } catch (error) {
    throw rejected(`The row describes no request: ${errorMessage(error)}`)
  }
}

/** The template is a secret, since a key may stand in its path. An API may echo such a long segment by itself. */
function pathRedactor(urlTemplate: string): Redact {
  const fixed = splitUrl(urlTemplate.trim())
    .path.split(/\$\{[^}]+\}|\?.*/s)
    .flatMap((part) => [part, fixedUrlText(part)])
  return redactor([...fixed, ...fixed.flatMap((part) => part.split('/')).filter((segment) => segment.length >= 12)])
}

/**
 * Slack, GraphQL servers and others refuse a request with a 200. A rejected row is sent again, so a response that shows a
 * record counts only if it plainly says no. An API may also echo a field from the request.
 */
function saysNo(response: string, request: string): boolean {
  const body = mayReportFailure(response) ? (tryParseJson(response) ?? null) : null
  const fields = ownFieldsOf(body).filter(({ value }) => isFilled(value))
  const has = (names: RegExp): boolean => fields.some(({ name }) => names.test(name))
  const showsRecord = has(/^(data|s?id)$/) && !has(/^jsonrpc$/)
  const signs = failureSignsIn(body).filter((sign) => !isDeepStrictEqual(sentValueOf(sign, request), sign.value))
  return signs.some((sign) => !showsRecord || deniesSuccess(sign) || sign.name === 'usererrors')
}

/** Lets an outbox table drive any API. */
export const httpWriter = definePlugin({
  name: 'http-writer',
  apiVersion: API_VERSION,
  target: {
    clusters: true,
    settings: requestSettingsSchema,

    async discover(settings) {
      checkSettings(settings)
      builderAndHandler(settings)
      await secureContextFor(settings)
      return [OPERATIONS]
    },

    async open(settings, host) {
      const { builder, handler } = builderAndHandler(settings)
      const client = await openClient(settings, () => host.egress)
      const hide = pathRedactor(settings.urlTemplate)
      const countPassedOver = host.metrics.counter(
        'courier_writer_passed_over_total',
        'Requests whose error status is on the whitelist.',
      )
      return {
        // With `updatesKeys`, an outbox row whose key changes stays an Update, and is not sent again.
        prepare: async () => ({ maxRows: 1, updatesKeys: true, repeatsActions: true }),

        async write([write], { signal }) {
          if (write?.op !== 'Insert') return
          if (write.incomplete) throw incompleteRow()
          const request = requestOf(write, builder)
          const response = await client.send(request, signal).catch((error) => {
            throw transportError(error, describeAttempt(request, errorMessage(error), hide))
          })
          let statusType: StatusType
          try {
            statusType = handler.handle(response, request)
          } catch (error) {
            throw rejected(describeAttempt(request, errorMessage(error), hide))
          }
          if (statusType === 'OK' && saysNo(response.text(), valueText(columnValue(write.after ?? {}, 'body') ?? '')))
            throw responseError('rejected', response, describeAttempt(request, response, hide))
          if (statusType === 'CONTINUE') countPassedOver()
          if (statusType === 'OK' || statusType === 'CONTINUE') return { status: response.status }
          throw responseError(ruleFor(response.status).outbox, response, describeAttempt(request, response, hide))
        },

        close: client.close,
      }
    },
  },
})
