export type {
  Agent,
  Backlog,
  ChangeBatch,
  ExampleRequest,
  Listener,
  Page,
  Plan,
  Rows,
  Source,
  Target,
  Write,
  WriteContext,
} from './agents.js'
export type { Change, Column, ColumnType, Cursor, Operation, Position, Row, Table, TableId, Value } from './data.js'
export { columnValue, tableId } from './data.js'
export type { AgentError } from './errors.js'
export { errorKind, invalid, rejected, unavailable } from './errors.js'
export type {
  Cluster,
  Database,
  EgressSettings,
  Host,
  KeyRange,
  Labels,
  Logger,
  Metrics,
  Sample,
  TableAccess,
  Verdict,
} from './host.js'
export type { AdminRoute, Plugin, Role, RouteContext, SourceRole, TargetRole } from './plugin.js'
export { API_VERSION, definePlugin } from './plugin.js'
export type { Caller, CheckContext, DeclaredResource, Resource, ResourceKind } from './resources.js'
export type { Fault, JsonSchema, Path, SettingsOf } from './schema.js'
