import pLimit from 'p-limit'
import { hasStatus } from '../clients/kube/api-error.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { planUndo } from '../objects/fields/undo.ts'
import { keyOf, type ObjectId } from '../objects/object.ts'
import type { BackupRecord } from '../state/backup-format.ts'
import { type BackedUpRun, readBackup } from '../state/backups.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { putBack, yieldToWriter } from './patches.ts'

interface Verdict {
  outcome: 'restored' | 'planned' | 'unchanged' | 'gone' | 'refused' | 'failed'
  note?: string
}

export interface RestoreReport {
  objects: (ObjectId & Verdict)[]
  /** Backups that could not be read. */
  gaps: string[]
}

interface RestoreOptions {
  dryRun: boolean
  concurrency: number
}

/** Undoes a run's repairs, the last one first, with one Secret in memory at a time. */
export async function restore(
  kube: KubeClient,
  run: BackedUpRun,
  { dryRun, concurrency }: RestoreOptions,
): Promise<RestoreReport> {
  const discovery = await kube.discover()
  const limit = pLimit(concurrency)
  const results = new Map<string, ObjectId & Verdict>()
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
      // An earlier repair of the same object can be undone only after the later one.
      const later = results.get(key)?.outcome
      if (isVoid || (later && later !== 'restored' && later !== 'unchanged')) return
      const verdict = await undo(kube, discovery, record, dryRun).catch(
        (error: unknown): Verdict => ({ outcome: 'failed', note: messageWithHint(error) }),
      )
      if (!later || verdict.outcome !== 'unchanged')
        results.set(key, { group, kind, namespace, name, ...verdict })
    })
  }
  return { objects: [...results.keys()].sort().flatMap((key) => results.get(key) ?? []), gaps }
}

async function undo(
  kube: KubeClient,
  discovery: Discovery,
  record: BackupRecord,
  dryRun: boolean,
): Promise<Verdict> {
  const [resource] = discovery.versionsOf(record)
  if (!resource)
    throw new ShipstepError(
      `The cluster does not serve ${record.kind} now`,
      'Bring its API back, and run this again.',
    )
  const note = record.withheld
    ? "Ownership only: a Secret's last-applied annotation is never backed up."
    : undefined

  for (let conflicts = 0; ; conflicts++) {
    const metadata = await kube.getMetadata(resource, record)
    if (!metadata) return { outcome: 'gone' }
    const plan = planUndo(record, metadata)
    if (plan.state === 'moved-on') return { outcome: 'refused', note: `Left as it is: ${plan.reason}.` }
    if (plan.state === 'original') return { outcome: conflicts > 0 ? 'restored' : 'unchanged', note }
    if (dryRun) return { outcome: 'planned', note }
    try {
      await putBack(kube, { resource, metadata }, record.lastApplied, plan.entries)
      return { outcome: 'restored', note }
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error
    }
    await yieldToWriter(kube, conflicts)
  }
}
