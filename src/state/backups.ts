import { hasStatus } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { listAll } from '../clients/kube/pages.ts'
import { planUndo } from '../objects/fields/undo.ts'
import { SECRETS } from '../objects/kinds.ts'
import type { LiveMetadata } from '../objects/object.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { BACKUP_FORMAT, type BackupRecord, decodeRecord, encodeRecord, packBySize } from './backup-format.ts'

const RUN_LABEL = 'shipstep/run'
const FORMAT_ANNOTATION = 'shipstep/format'
const OBJECTS_ANNOTATION = 'shipstep/objects'
// A little under the 1 MiB that a Secret holds.
const SECRET_CAPACITY = 900 * 1024
const RUNS_KEPT = 10

export interface BackedUpRun {
  runId: string
  objects: number
  format: number
  /** The Secrets that hold the run's backups, oldest first. */
  secrets: LiveMetadata[]
}

/** Writes one run's backups to Secrets, where a laptop, a CI runner and a Job can all find them. */
export class BackupWriter {
  readonly runId: string
  readonly #namespace: string
  #written = 0

  constructor(namespace: string, runId: string) {
    this.#namespace = namespace
    this.runId = runId
  }

  get isEmpty(): boolean {
    return this.#written === 0
  }

  /** Stores the records. Returns the cause for each one that could not be stored, by its object's uid. */
  async save(kube: KubeClient, records: BackupRecord[]): Promise<Map<string, string>> {
    const encoded = await Promise.all(
      records.map(async (record) => ({ record, bytes: await encodeRecord(record) })),
    )
    const failures = new Map<string, string>()
    for (const batch of packBySize(encoded, ({ bytes }) => bytes.length, SECRET_CAPACITY)) {
      const metadata = {
        namespace: this.#namespace,
        name: `shipstep-backup-${this.runId}-${String(++this.#written).padStart(6, '0')}`,
        labels: { [RUN_LABEL]: this.runId },
        annotations: {
          [FORMAT_ANNOTATION]: String(BACKUP_FORMAT),
          [OBJECTS_ANNOTATION]: String(batch.filter(({ record }) => !record.supersedes).length),
        },
      }
      const data = Object.fromEntries(
        batch.map(({ record, bytes }) => [record.uid, bytes.toString('base64')]),
      )
      await kube
        .create(SECRETS, { metadata, type: 'shipstep/backup', immutable: true, data })
        .catch((error: unknown) => {
          // Only this run uses the name, so a conflict means that an earlier attempt was stored and its reply was lost.
          if (hasStatus(error, 409) && error.message.includes('already exists')) return
          for (const { record } of batch) failures.set(record.uid, messageWithHint(error))
        })
    }
    return failures
  }
}

/** Lists the runs that have backups, newest first. */
export async function listBackups(kube: KubeClient, namespace: string): Promise<BackedUpRun[]> {
  const runs = new Map<string, BackedUpRun>()
  for (const { metadata } of await listAll(kube, SECRETS, {
    namespace,
    labelSelector: RUN_LABEL,
    metadataOnly: true,
  })) {
    const runId = metadata.labels?.[RUN_LABEL] ?? ''
    const run = runs.get(runId) ?? { runId, objects: 0, format: 0, secrets: [] }
    run.objects += Number(metadata.annotations?.[OBJECTS_ANNOTATION] ?? 0)
    run.format = Math.max(run.format, Number(metadata.annotations?.[FORMAT_ANNOTATION]))
    run.secrets.push(metadata)
    runs.set(runId, run)
  }
  // Sort by the server's clock, so that one runner's wrong date cannot get the newest backups pruned.
  const age = ({ secrets, runId }: BackedUpRun): string => `${secrets[0]?.creationTimestamp} ${runId}`
  return [...runs.values()].sort((one, other) => (age(one) < age(other) ? 1 : -1))
}

export async function readBackedUpRun(
  kube: KubeClient,
  namespace: string,
  runId: string,
): Promise<BackedUpRun> {
  const run = (await listBackups(kube, namespace)).find((candidate) => candidate.runId === runId)
  if (!run) {
    throw new ShipstepError(
      `Namespace ${namespace} holds no backups of run "${runId}"`,
      '`shipstep status` lists the runs that can be restored.',
    )
  }
  if (run.format !== BACKUP_FORMAT) {
    throw new ShipstepError(
      `The backups of run ${runId} are in format ${run.format}, and this shipstep reads format ${BACKUP_FORMAT}`,
      'Restore them with the newer shipstep that wrote them.',
    )
  }
  return run
}

export async function readBackup(kube: KubeClient, secret: LiveMetadata): Promise<BackupRecord[]> {
  // Read the Secret with a list, since the pre-flight asks for no `get` permission on Secrets.
  const query = { namespace: secret.namespace, fieldSelector: `metadata.name=${secret.name}` }
  const [stored] = await listAll<{ data?: Record<string, string> }>(kube, SECRETS, query)
  const damaged = new ShipstepError(
    `The backup in Secret ${secret.namespace}/${secret.name} is missing or damaged`,
    'Its objects cannot be restored; they stay as they are.',
  )
  if (!stored?.data) throw damaged
  // The decoder's own message would quote the backup.
  return Promise.all(Object.values(stored.data).map(decodeRecord)).catch(() => Promise.reject(damaged))
}

/**
 * Deletes backups until those of ten runs are left: first the ones that can restore nothing, such as those of
 * failed retries, and then the oldest. Those in another format are not this version's to delete.
 */
export async function pruneBackups(kube: KubeClient, namespace: string): Promise<void> {
  const runs = (await listBackups(kube, namespace)).filter(({ format }) => format === BACKUP_FORMAT)
  const excess = runs.length - RUNS_KEPT
  if (excess <= 0) return
  const discovery = await kube.discover()
  const useless: BackedUpRun[] = []
  const useful: BackedUpRun[] = []
  for (const run of runs.slice(1).reverse()) {
    if (useless.length === excess) break
    if (await readIsRestorable(kube, discovery, run)) useful.push(run)
    else useless.push(run)
  }
  for (const secret of [...useless, ...useful].slice(0, excess).flatMap(({ secrets }) => secrets))
    await kube.delete(SECRETS, secret)
}

async function readIsRestorable(kube: KubeClient, discovery: Discovery, run: BackedUpRun): Promise<boolean> {
  const isUndoable = async (record: BackupRecord): Promise<boolean> => {
    const [resource] = discovery.versionsOf(record)
    const live = resource && (await kube.getMetadata(resource, record))
    return live !== undefined && planUndo(record, live).state === 'repaired'
  }
  try {
    for (const secret of run.secrets)
      for (const record of await readBackup(kube, secret)) if (await isUndoable(record)) return true
    return false
  } catch (error) {
    // A backup that cannot be checked counts as useful, so only its age can get it pruned.
    if (error instanceof ShipstepError) return true
    throw error
  }
}
