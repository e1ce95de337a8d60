import { type ComponentChildren, Fragment, type JSX } from 'preact'

export interface TableRow {
  /** Names the row's item, never its place, so that a row's state and focus go with the item. */
  readonly key: string | number
  readonly cells: readonly ComponentChildren[]
  /** It is drawn under the row, across all columns. */
  readonly below?: ComponentChildren
}

/** On a narrow screen each row becomes a block, with the headings as labels. A column of buttons has an empty heading. */
export function DataTable(props: {
  label: string
  headings: readonly string[]
  rows: readonly TableRow[]
}): JSX.Element {
  const { label, headings, rows } = props
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading}>{heading || <span class="unseen">Actions</span>}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(({ key, cells, below }) => (
          <Fragment key={key}>
            <tr>
              {headings.map((heading, column) => (
                <td key={heading} data-label={heading}>
                  <div>{cells[column]}</div>
                </td>
              ))}
            </tr>
            {below && (
              <tr class="below">
                <td colSpan={headings.length}>{below}</td>
              </tr>
            )}
          </Fragment>
        ))}
      </tbody>
    </table>
  )
}

/** Shows a row of data whole, as names and values. */
export function RowValues({ row }: { row: object }): JSX.Element {
  return (
    <dl class="row">
      {Object.entries(row).map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value === null ? <i class="muted">NULL</i> : String(value)}</dd>
        </Fragment>
      ))}
    </dl>
  )
}
