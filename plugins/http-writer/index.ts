export type { StatusType } from '../http/response-classes.js'
export type { BuilderOptions } from './builders.js'
export { jsonArrayBuilder, plainBuilder } from './builders.js'
export { statusHandler } from './handlers.js'
export { readJob } from './job-file.js'
export type {
  HttpClient,
  HttpOperation,
  Parameter,
  RequestBuilder,
  ResponseHandler,
  WriterRequest,
  WriterResponse,
} from './parts.js'
export { createClient, createRestliWriter, createWriter } from './presets.js'
export type { InputRecord } from './records.js'
export { readRecordLists, readRecords } from './records.js'
export { encodeRestli, restliBuilder, restliHandler } from './restli.js'
export type { WriterOptions } from './settings.js'
export { httpWriter as default } from './target.js'
export type { Counts, Settlement, WriterLimits, WriterParts } from './writer.js'
export { AsyncHttpWriter } from './writer.js'
