import { courierListener, SECRET } from '../contenders/listeners.js'
import { measureRequests, sender, UNIQUE } from '../fixtures/requests.js'
import { COLUMNS, rowsFrom } from '../fixtures/row.js'
import { startPostgres } from '../fixtures/servers.js'

const ROWS = rowsFrom(0, 10_000)
const table = { agent: 'db', name: 'orders' }
const ENDPOINTS = [
  { name: 'list', httpVerb: 'GET', path: '/orders', table },
  { name: 'read', httpVerb: 'GET', path: '/orders/{id}', table },
  { name: 'create', httpVerb: 'POST', path: '/orders', table },
  { name: 'update', httpVerb: 'PATCH', path: '/orders/{id}', table },
]

/** Both contenders use one table of one server. */
const sql = (requestFor) => async (scope, settings) => {
  const { url, query } = await startPostgres(scope)
  await query(`CREATE TABLE orders (${COLUMNS}, PRIMARY KEY (id))`)
  await query('INSERT INTO orders SELECT * FROM json_populate_recordset(NULL::orders, $1)', [JSON.stringify(ROWS)])
  await query('ANALYZE orders')
  const targets = [{ name: 'db', plugin: 'postgres', config: { url } }]
  const { root, token, child } = await courierListener(scope, { endpoints: ENDPOINTS, targets })
  const plain = await scope.peer('plain-sql', { url, token: SECRET })
  const contenders = {
    Courier: { root, token, child },
    plain: { root: plain.ready, token: SECRET, child: plain.child },
  }
  return measureRequests(contenders, settings, { send: sender(scope, ROWS.map(requestFor)), unit: 'requests/s' })
}

const list = (limit) => sql(() => ({ method: 'GET', path: `/bench/orders?limit=${limit}` }))

export const sqlEndpointWorks = {
  'SQL endpoint READ': sql(({ id }) => ({ method: 'GET', path: `/bench/orders/${id}` })),
  'SQL endpoint LIST of 10': list(10),
  'SQL endpoint LIST of 200': list(200),
  'SQL endpoint CREATE': sql((row) => ({ path: '/bench/orders', body: JSON.stringify(row).replace(row.id, UNIQUE) })),
  'SQL endpoint UPDATE': sql(({ id, quantity }) => ({
    method: 'PATCH',
    path: `/bench/orders/${id}`,
    body: JSON.stringify({ quantity, note: UNIQUE }),
  })),
}
