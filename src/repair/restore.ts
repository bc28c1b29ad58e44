import pLimit from 'p-limit'
import { hasStatus } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { planUndo } from '../objects/fields/undo.ts'
import { keyOf, type ObjectId } from '../objects/object.ts'
import type { BackupRecord } from '../state/backup-format.ts'
import { type BackedUpRun, readBackup } from '../state/backups.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { backOffAfterConflict, restoreMetadata } from './patches.ts'

interface RestoreOutcome {
  outcome: 'restored' | 'planned' | 'unchanged' | 'gone' | 'refused' | 'failed'
  note?: string
}

export interface RestoreReport {
  objects: (ObjectId & RestoreOutcome)[]
  /** Backups that could not be read. */
  gaps: string[]
}

interface RestoreOptions {
  dryRun: boolean
  concurrency: number
}

/** Undoes a run's repairs, the last one first. It holds one backup Secret in memory at a time. */
export async function restore(
  kube: KubeClient,
  run: BackedUpRun,
  { dryRun, concurrency }: RestoreOptions,
): Promise<RestoreReport> {
  const discovery = await kube.discover()
  const limit = pLimit(concurrency)
  const results = new Map<string, ObjectId & RestoreOutcome>()
  const superseded = new Set<string>()
  const gaps: string[] = []

  for (const secret of run.secrets.toReversed()) {
    const records = await readBackup(kube, secret).catch((error: unknown) => {
      gaps.push(messageWithHint(error))
      return []
    })
    await limit.map(records, async (record) => {
      const { group, kind, namespace, name } = record
      const key = keyOf(record)
      const isVoid = superseded.delete(key)
      if (record.supersedes) superseded.add(key)
      const later = results.get(key)
      if (isVoid || !allowsEarlierUndo(later)) return
      const outcome = await undoRepair(kube, discovery, record, dryRun).catch(
        (error: unknown): RestoreOutcome => ({ outcome: 'failed', note: messageWithHint(error) }),
      )
      if (!later || outcome.outcome !== 'unchanged')
        results.set(key, { group, kind, namespace, name, ...outcome })
    })
  }
  return { objects: [...results.keys()].sort().flatMap((key) => results.get(key) ?? []), gaps }
}

/** An earlier repair of an object can be undone only once its later repair, if there is one, has been. */
function allowsEarlierUndo(later: RestoreOutcome | undefined): boolean {
  return !later || later.outcome === 'restored' || later.outcome === 'unchanged'
}

async function undoRepair(
  kube: KubeClient,
  discovery: Discovery,
  record: BackupRecord,
  dryRun: boolean,
): Promise<RestoreOutcome> {
  const [resource] = discovery.versionsOf(record)
  if (!resource)
    throw new ShipstepError(
      `The cluster does not serve ${record.kind} now`,
      'Bring its API back, and run this again.',
    )
  const note = record.withheld
    ? "Ownership only: a Secret's last-applied annotation is never backed up."
    : undefined

  const attempt = async (isRetry: boolean): Promise<RestoreOutcome> => {
    const metadata = await kube.getMetadata(resource, record)
    if (!metadata) return { outcome: 'gone' }
    const plan = planUndo(record, metadata)
    if (plan.state === 'moved-on') return { outcome: 'refused', note: `Left as it is: ${plan.reason}.` }
    if (plan.state === 'original') return { outcome: isRetry ? 'restored' : 'unchanged', note }
    if (dryRun) return { outcome: 'planned', note }
    await restoreMetadata(kube, { resource, metadata }, record.lastApplied, plan.entries)
    return { outcome: 'restored', note }
  }
  for (let conflicts = 0; ; conflicts++) {
    try {
      return await attempt(conflicts > 0)
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error
    }
    await backOffAfterConflict(kube, conflicts)
  }
}
