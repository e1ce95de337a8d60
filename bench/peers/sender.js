import { Pool } from 'undici'

/** Answers a function that PUTs a row through undici's lowest layer. */
export function sender(apiUrl, connections) {
  const pool = new Pool(apiUrl, { connections })
  const headers = ['content-type', 'application/json']
  return (row) =>
    new Promise((resolve, reject) => {
      pool.dispatch(
        { method: 'PUT', path: `/orders/${row.id}`, headers, body: JSON.stringify(row) },
        {
          onRequestStart() {},
          onResponseStart: (_controller, status) => status === 204 || reject(new Error(`The API answered ${status}.`)),
          onResponseEnd: () => resolve(),
          onResponseError: (_controller, error) => reject(error),
        },
      )
    })
}
