import pg from 'pg'
import { onTestFinished } from 'vitest'

/** A connection to a new database that has `schema` run in it, for as long as the test lasts. */
export async function connectTo(server, schema) {
  const client = new pg.Client({ connectionString: (await server.database(schema)).url })
  await client.connect()
  onTestFinished(() => client.end())
  return client
}
