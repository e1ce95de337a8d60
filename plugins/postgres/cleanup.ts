import type { Cleanup, Owner } from '../../sdk/index.js'
import { errorCode } from '../../sdk/kit/index.js'
import { type ConnectionSettings, type Session, withoutSecrets, withSession } from '../../sdk/kit/postgres.js'
import { quoteName } from '../../sdk/sql/index.js'
import { Slots } from './slots.js'

const OBJECT_IN_USE = '55006'

/** A lane's slot and publication share a name. A temporary slot is a copy for reading ahead, and goes by itself. */
const INSTALLED = `
  SELECT name, slot.name IS NOT NULL, publication.name IS NOT NULL, active, pg_size_pretty(greatest(pg_current_wal_lsn() - restart_lsn, 0))
  FROM (SELECT slot_name::text AS name, active, restart_lsn FROM pg_replication_slots WHERE database = current_database() AND NOT temporary) slot
    FULL JOIN (SELECT pubname::text AS name FROM pg_publication) publication USING (name)
  WHERE name ~ '^courier_[0-9a-f]{12}_[0-9a-f]{8}_' ORDER BY name`

const namesOf = ({ id, readers }: Owner<unknown>): string[] => readers.map((reader) => new Slots(id).nameFor(reader))

const databaseOf = (session: Session): Promise<unknown> =>
  session.value("SELECT system_identifier || '/' || current_database() FROM pg_control_system()")

/** Two URLs may lead to one database, so only the servers can tell. In doubt, the owner counts as using this one. */
async function isElsewhere(session: Session, { settings }: Owner<ConnectionSettings>): Promise<boolean> {
  try {
    return (await databaseOf(session)) !== (await withSession(settings, databaseOf))
  } catch {
    return false
  }
}

export const cleanup: Cleanup<ConnectionSettings> = {
  installs(owner) {
    const { place, url } = withoutSecrets(owner.settings.url)
    return { place, locator: { url }, names: namesOf(owner) }
  },

  unused: (settings, owners) =>
    withSession(settings, async (session) => {
      const { rows } = await session.query(INSTALLED)
      const used = new Set<unknown>()
      for (const owner of owners) {
        const names = namesOf(owner).filter((name) => rows.some(([found]) => found === name))
        if (names.length > 0 && (owner.settings.url === settings.url || !(await isElsewhere(session, owner))))
          for (const name of names) used.add(name)
      }
      return rows
        .filter(([name]) => !used.has(name))
        .map(([name, slot, publication, active, wal]) => ({
          name: String(name),
          description: [slot === 't' && `a slot that keeps ${wal} of WAL`, publication === 't' && 'a publication']
            .filter(Boolean)
            .join(', and '),
          active: active === 't',
        }))
    }),

  drop: (settings, name) =>
    withSession(settings, async (session) => {
      // A dropped slot can't be rolled back, so it goes last: if either is refused, both stay.
      await session.query('BEGIN')
      await session.query(`DROP PUBLICATION IF EXISTS ${quoteName(name)}`)
      const sql = `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
        WHERE slot_name = $1 AND database = current_database()`
      await session.query(sql, [name]).catch((error) => {
        throw errorCode(error) === OBJECT_IN_USE
          ? new Error('Its slot is active. Stop the hub that reads it first.')
          : error
      })
      await session.query('COMMIT')
    }),
}
