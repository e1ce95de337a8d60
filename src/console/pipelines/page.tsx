import type { JSX } from 'preact'
import { useEffect, useState } from 'preact/hooks'
import { go, url } from '../api.js'
import { useAction, useGet, useRights } from '../hooks.js'
import { consenting } from '../parts/dialog.js'
import { Badge, ErrorNotice } from '../parts/notices.js'
import { inConsoleWords } from '../parts/wording.js'
import { findPlugin, useOptions } from '../plugin.js'
import type { PipelineStatus } from '../types.js'
import { Charts, forgetCharts } from './charts.js'
import { saveWarnings } from './editor.js'
import { POLL_MS, stateOf } from './summary.js'
import { TargetSection } from './target-section.js'
import { TraceSearch } from './trace.js'

const DELETING =
  'It stops, and what it has installed in its databases is removed. Rows that it has delivered stay. If any are undelivered, you are asked again.'

export function PipelinePage({ name }: { name: string }): JSX.Element {
  const [leftBehind, setLeftBehind] = useState<string[]>()
  const path = url`/pipelines/${name}`
  const { data: pipeline, error, reload } = useGet<PipelineStatus>(leftBehind ? undefined : path, POLL_MS)
  const { reads, writes } = useRights()
  const { plugins } = useOptions()
  const action = useAction()
  const [warnings] = useState(saveWarnings.get(name) ?? [])
  useEffect(() => void saveWarnings.delete(name), [name])
  if (leftBehind) return <ErrorNotice error={`${name} is deleted. ${leftBehind.join(' ')}`} />
  if (!pipeline) return <ErrorNotice error={error} />

  const { source, owner, targets, entities, unfollowed = [] } = pipeline
  const { SourceDetails } = findPlugin(plugins, source.plugin) ?? {}
  const remove = async (): Promise<void> => {
    const result = await consenting(
      { title: `Delete the pipeline "${name}"?`, body: DELETING, action: 'Delete' },
      'DELETE',
      path,
    )
    if (result) forgetCharts(name)
    if (result?.warnings) setLeftBehind(result.warnings)
    else if (result) go('#/pipelines')
  }
  return (
    <>
      <header class="bar">
        <h1>{name}</h1>
        <Badge state={stateOf(pipeline)} />
        {owner === 'file' && <span class="badge">from the file</span>}
        {writes && (
          <span class="buttons end">
            {owner === 'api' && (
              <button type="button" class="quiet" onClick={() => action.run(remove)}>
                Delete
              </button>
            )}
            <a class="button" href={url`#/new-pipeline/${name}`}>
              Make a copy
            </a>
            {owner === 'api' && (
              <a class="button" href={url`#/pipelines/${name}/edit`}>
                Edit
              </a>
            )}
          </span>
        )}
      </header>
      <p class="muted">
        Source: {source.plugin}
        {source.url && (
          <>
            , listening on <code>{source.url}</code>
          </>
        )}
      </p>
      <ErrorNotice error={action.error ?? error ?? source.trouble} />
      {warnings.map((warning) => (
        <p key={warning} class="notice warn" role="status">
          Saved. {inConsoleWords(warning)}
        </p>
      ))}
      {source.notes
        ?.filter(({ needsAttention, text }) => !(needsAttention && source.trouble?.includes(text)))
        .map(({ about, text, needsAttention }) => (
          <p key={about + text} class={needsAttention ? 'notice warn' : 'notice'}>
            <b>{about}</b> {inConsoleWords(text)}
          </p>
        ))}
      {reads && SourceDetails && <SourceDetails pipeline={pipeline} />}
      <Charts pipeline={pipeline} />
      {targets.map((target) => (
        <TargetSection
          key={target.name}
          path={url`/pipelines/${name}/agents/${target.name}`}
          listens={source.url !== undefined}
          target={target}
          entities={entities.filter(({ agent }) => agent === target.name)}
          unfollowed={unfollowed.filter(({ agent }) => agent === target.name)}
          reload={reload}
        />
      ))}
      {reads && <TraceSearch pipeline={name} resends={writes && source.url === undefined} />}
    </>
  )
}
