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

/** Returns a function that POSTs JSON in the same way, and gives the response's JSON. */
export function caller(apiUrl, connections) {
  const pool = new Pool(apiUrl, { connections })
  const headers = ['content-type', 'application/json']
  return (path, value) =>
    new Promise((resolve, reject) => {
      const chunks = []
      pool.dispatch(
        { method: 'POST', path, headers, body: JSON.stringify(value) },
        {
          onRequestStart() {},
          onResponseStart: (_controller, status) => status < 300 || reject(new Error(`The API answered ${status}.`)),
          onResponseData: (_controller, chunk) => chunks.push(Buffer.from(chunk)),
          onResponseEnd: () => resolve(JSON.parse(Buffer.concat(chunks))),
          onResponseError: (_controller, error) => reject(error),
        },
      )
    })
}

/** Runs `task` for each item, `concurrency` at a time. */
export function inLoops(concurrency, items, task) {
  const iterator = items[Symbol.iterator]()
  const loop = async () => {
    for (const item of iterator) await task(item)
  }
  return Promise.all(Array.from({ length: concurrency }, loop))
}
