import type { Column, NativeRows, Row, Table, Write } from './contract.js'
import type { RowsOf, TableAccessOf } from './listener.js'
import type { AlterationOf, ComparerOf } from './mirror.js'

export type { Cleanup, Installation, Leftover, Owner } from './cleanup.js'
export * from './contract.js'
export type { Database, EgressSettings, KeyRange, Labels, Logger, Metrics, Sample } from './host.js'
export type {
  AdminRoute,
  Caller,
  CheckContext,
  Cluster,
  DeclaredResource,
  ExampleRequest,
  KeyedRequest,
  Listener,
  Resource,
  ResourceKind,
  RouteContext,
  SourceNote,
  StoredRequest,
  Verdict,
} from './listener.js'
export type { StoredRow } from './mirror.js'
export type { ShownRequest } from './preview.js'
export type { Placement, RowResult, WriteResult } from './results.js'
export type { Review, SilentChange } from './review.js'
export type { Fault, JsonSchema, Path, SettingsOf } from './schema.js'
export type { Vault } from './vault.js'

export type Alteration = AlterationOf<Column>
export type Comparer = ComparerOf<Write, Row, NativeRows>
export type Rows = RowsOf<Table, Row>
export type TableAccess = TableAccessOf<Table, Row>
