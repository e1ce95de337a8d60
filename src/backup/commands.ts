import type { Readable } from 'node:stream'
import { errorMessage, redactor } from '../../sdk/kit/index.js'
import { Consent, type Force } from '../common/consent.js'
import { type ConfigSource, dataDirOf, isClustered, masterKeyOf } from '../config/source.js'
import { loadSetup } from '../reconcile/check.js'
import { DataDir } from '../store/local/data-dir.js'
import { BACK_UP_POSTGRES, backUpFolder, restoreBackup } from './archive.js'
import { restoreIntoCluster } from './restore-into-cluster.js'

/** Backs up a hub that is not running. A single machine's folder counts, even if the file already names a cluster. */
export function backUpStopped(source: ConfigSource, save: (backup: Readable) => Promise<void>): Promise<void> {
  const dataDir = dataDirOf(source)
  if (DataDir.exists(dataDir)) return backUpFolder(dataDir, masterKeyOf(source), save)
  return Promise.reject(new Error(isClustered(source) ? BACK_UP_POSTGRES : `${dataDir} holds nothing to back up.`))
}

/** Restores into the configuration's empty data folder, or into its cluster's empty database. Returns a description of the place. */
export async function restore(
  source: ConfigSource,
  file: string,
  { force }: { force?: Force | undefined } = {},
): Promise<string> {
  const loaded = isClustered(source) ? await loadSetup(source) : undefined
  if (!loaded?.setup.cluster) {
    await restoreBackup(file, dataDirOf(source))
    return dataDirOf(source)
  }
  const { cluster, secrets } = loaded.setup
  await restoreIntoCluster(file, loaded, cluster, source.plugins ?? [], masterKeyOf(source), new Consent(force)).catch(
    (error) => {
      throw Object.assign(error, { message: redactor(secrets)(errorMessage(error)) })
    },
  )
  return "the cluster's database"
}
