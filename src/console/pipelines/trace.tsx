import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { api, url } from '../api.js'
import { MASK } from '../drafts/unfinished.js'
import { useAction } from '../hooks.js'
import { confirm } from '../parts/dialog.js'
import { Form, TextInput } from '../parts/inputs.js'
import { Badge, ErrorNotice, time } from '../parts/notices.js'
import { DataTable } from '../parts/table.js'
import type { Trace } from '../types.js'
import { keyQuery, keyText, title } from './summary.js'

/** A bare value is taken for the column `id`, and `#12` for the sequence that a 202 gave. */
function queryOf(text: string): string {
  const [, sequence] = /^#\s*(\d+)$/.exec(text) ?? []
  return sequence ? url`sequence=${sequence}` : keyQuery(text.includes('=') ? text : `id=${text}`)
}

/** Says where each change of one key is. With `resends`, it offers to read a delivered row from its database again. */
export function TraceSearch({ pipeline, resends }: { pipeline: string; resends: boolean }): JSX.Element {
  const [text, setText] = useState('')
  const [trace, setTrace] = useState<Trace>()
  const [resent, setResent] = useState('')
  const action = useAction()
  const resend = async ({ agent, source, key }: Trace['changes'][number]): Promise<void> => {
    const name = `${source} ${keyText(key)}`
    const body = `The row is read as it is now, and sent to ${agent} as an Insert with a new idempotency key, by each entity that reads ${source}.`
    if (!(await confirm({ title: `Send ${name} again?`, body, action: 'Send again' }))) return
    await api('POST', url`/pipelines/${pipeline}/agents/${agent}/resync`, { table: source, key })
    setResent(`${name} will be sent again if the source still has it. Trace it to see when.`)
  }
  const search = async (): Promise<void> => {
    setTrace(undefined)
    setResent('')
    setTrace(await api<Trace>('GET', `${url`/pipelines/${pipeline}/trace`}?${queryOf(text.trim())}`))
  }
  const rows = (trace?.changes ?? []).map((change, index) => {
    const { agent, op, key, state, acceptedAt, readAt = acceptedAt, at, tries, status, reason } = change
    const details = [tries > 1 && `${tries} tries.`, status && `Status ${status}.`, reason]
    const cells = [
      `${agent}: ${title(change)}`,
      `${op} ${keyText(key)}`,
      readAt && time(acceptedAt ?? readAt),
      <Badge key="state" state={state} />,
      at && time(at),
      details.filter(Boolean).join(' '),
      resends && state === 'delivered' && op !== 'Delete' && key && !Object.values(key).includes(MASK) && (
        <span class="buttons">
          <button type="button" class="quiet" onClick={() => action.run(() => resend(change))}>
            Send again
          </button>
        </span>
      ),
    ]
    return { key: index, cells }
  })
  return (
    <section class="card" aria-label="Trace">
      <h2>Where is a row?</h2>
      <Form label="Trace a key" onSubmit={() => action.run(search)}>
        <div class="fields inline">
          <TextInput
            label="Key to trace"
            placeholder="id=4711, or #12 for the sequence in a 202"
            value={text}
            onChange={setText}
            required
          />
          <button type="submit" aria-disabled={action.busy}>
            Trace
          </button>
        </div>
      </Form>
      <ErrorNotice error={action.error} />
      {rows.length > 0 && (
        <DataTable
          label="Changes"
          headings={['Target', 'Change', 'Came in', 'State', 'Since', 'Details', '']}
          rows={rows}
        />
      )}
      <p class="muted" role="status">
        {action.busy
          ? 'Searching…'
          : trace && [rows.length === 0 ? 'No change with this key is known.' : '', ...trace.notes, resent].join(' ')}
      </p>
    </section>
  )
}
