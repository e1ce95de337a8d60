export type { LogLine, MemoryHostOptions } from './host.js'
export { MemoryHost } from './host.js'
