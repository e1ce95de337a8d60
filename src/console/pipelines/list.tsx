import type { JSX } from 'preact'
import { request, url } from '../api.js'
import { useAction, useGet, useRights } from '../hooks.js'
import { Badge, Empty, ErrorNotice, number, time } from '../parts/notices.js'
import { DataTable } from '../parts/table.js'
import { inConsoleWords } from '../parts/wording.js'
import type { NodeStatus, PipelineStatus } from '../types.js'
import { useStarters } from './starters.js'
import { duration, isFailing, lagOf, POLL_MS, stateOf, total } from './summary.js'

async function downloadExport(): Promise<void> {
  const href = URL.createObjectURL(await (await request('GET', '/export')).blob())
  Object.assign(document.createElement('a'), { href, download: 'courier.yaml' }).click()
  URL.revokeObjectURL(href)
}

export function PipelineList(): JSX.Element {
  const { data, error } = useGet<PipelineStatus[]>('/pipelines', POLL_MS)
  const { writes } = useRights()
  const exporting = useAction()
  const starters = useStarters()
  return (
    <>
      <header class="bar">
        <h1>Pipelines</h1>
        {writes && (
          <span class="buttons end">
            <button type="button" onClick={() => exporting.run(downloadExport)}>
              Export
            </button>
            <a class="button primary" href="#/new-pipeline">
              New pipeline
            </a>
          </span>
        )}
      </header>
      <ErrorNotice error={exporting.error ?? error} />
      {data?.length === 0 && (
        <Empty title="No pipelines yet">
          <p>A pipeline carries rows from one source to its targets, in order, and loses none.</p>
          <div class="cards starters">
            {(writes ? starters : []).map(({ path, title, summary }) => (
              <a key={path} class="card" href={`#/start/${path}`}>
                <h3>{title}</h3>
                <p class="muted">{summary}</p>
              </a>
            ))}
          </div>
        </Empty>
      )}
      <div class="cards">
        {data?.map((pipeline) => (
          <PipelineCard key={pipeline.name} pipeline={pipeline} />
        ))}
      </div>
      {writes && data && data.length > 0 && (
        <p class="bar muted">
          Start another:
          {starters.map(({ path, title }) => (
            <a key={path} href={`#/start/${path}`}>
              {title}
            </a>
          ))}
        </p>
      )}
      <Nodes />
    </>
  )
}

/** Lists the nodes of a cluster. On a single machine it draws nothing. */
function Nodes(): JSX.Element | null {
  const { data: nodes = [] } = useGet<NodeStatus[]>('/nodes', POLL_MS)
  if (nodes.length === 0) return null
  const rows = nodes.map(({ name, self, trouble, lanes, startedAt }) => ({
    key: name,
    cells: [
      <span key="name">
        <span class="mono">{name}</span> {self && <span class="muted">this one</span>}
      </span>,
      <span key="state">
        <Badge state={trouble ? 'error' : 'streaming'}>{trouble ? 'error' : 'accepting'}</Badge> {trouble}
      </span>,
      number(lanes),
      time(startedAt),
    ],
  }))
  return (
    <section class="card">
      <h2>Nodes</h2>
      <DataTable label="Nodes" headings={['Node', 'State', 'Lanes', 'Started']} rows={rows} />
    </section>
  )
}

function PipelineCard({ pipeline }: { pipeline: PipelineStatus }): JSX.Element {
  const { name, source, targets, entities } = pipeline
  const parked = total(entities, (entity) => entity.parked)
  const error = source.trouble ?? entities.find(isFailing)?.error
  const [warning] = pipeline.attention
  return (
    <a class="card" href={url`#/pipelines/${name}`}>
      <header class="bar">
        <h2>{name}</h2>
        <Badge state={stateOf(pipeline)} />
      </header>
      <p class="muted">
        {source.plugin} → {targets.map((target) => `${target.name} (${target.plugin})`).join(', ') || 'no target'}
      </p>
      <dl class="figures">
        <dt>Delivered</dt>
        <dd>{number(total(entities, ({ counts }) => counts.delivered))}</dd>
        <dt>Lag</dt>
        <dd>{duration(lagOf(entities))}</dd>
        <dt>Parked</dt>
        <dd class={parked > 0 ? 'attention' : undefined}>{number(parked)}</dd>
      </dl>
      <ErrorNotice error={error} />
      {!error && warning && (
        <div class="notice warn" role="alert">
          <p>{inConsoleWords(warning)}</p>
        </div>
      )}
    </a>
  )
}
