import type { LimitFunction } from 'p-limit'
import pLimit from 'p-limit'
import { hasStatus } from '../clients/kube/api-error.ts'
import { isSameEdit, type MetadataEdit, wasEditStored } from '../objects/fields/undo.ts'
import { describeObject, type LiveMetadata } from '../objects/object.ts'
import type { BackupRecord } from '../state/backup-format.ts'
import type { BackupWriter } from '../state/backups.ts'
import { type Access, DEFAULT_CONCURRENCY } from '../state/session.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { listSelection } from './list.ts'
import { backOffAfterConflict, sendRepair } from './patches.ts'
import { planRepair, type RepairPlan, type RepairPlanner } from './plan.ts'
import type { FixOptions, FixReport, RepairResult, Repairs } from './results.ts'
import { largestFirst, measureAnnotations, type Scanner, UNDECIDED } from './scan.ts'
import { candidateId, type RepairCandidate, selectionTest } from './selection.ts'

export interface Repairer extends RepairPlanner {
  access: Access
  limit: LimitFunction
  /** Whether the object is still selected. It is asked again after a conflict. */
  isWanted: (metadata: LiveMetadata) => boolean
}

interface PendingRepair {
  candidate: RepairCandidate
  plan: RepairPlan
  change: MetadataEdit
}

/** Plans a batch, backs it up together, then patches each object. One object's failure is only its own. */
export async function repairBatch(
  repairer: Repairer,
  candidates: RepairCandidate[],
): Promise<RepairResult[]> {
  const { kube, access, limit } = repairer
  const planned = await limit.map(candidates, (candidate) =>
    prepareRepair(repairer, candidate).catch((error: unknown) => toFailure(candidate, undefined, error)),
  )
  const settled = planned.filter((item) => 'outcome' in item)
  const pending = planned.filter((item) => 'change' in item)
  if (access.mode === 'dry-run')
    return [...settled, ...pending.map(({ candidate, plan }) => toResult(candidate, plan, 'planned'))]

  const { backups } = access
  const unsaved = await backups.save(kube, pending.map(toBackupRecord))
  const patched = await limit.map(pending, async (item) => {
    try {
      assertSaved(unsaved, item)
      return await patchWithRetries(repairer, backups, item, 0)
    } catch (error) {
      return toFailure(item.candidate, item.plan, error)
    }
  })
  return [...settled, ...patched]
}

async function prepareRepair(
  repairer: Repairer,
  candidate: RepairCandidate,
): Promise<PendingRepair | RepairResult> {
  const plan = await planRepair(repairer, candidate)
  if (repairer.atRisk === 'fail' && plan.atRisk.length > 0) {
    const cause = 'It has fields at risk. Add them to its manifest, or pass --at-risk keep or prune.'
    return { ...toResult(candidate, plan, 'blocked'), cause }
  }
  if (plan.change) return { candidate, plan, change: plan.change }
  if (plan.destination.target) return toResult(candidate, plan, 'unchanged')
  return {
    ...toResult(candidate, plan, 'failed'),
    cause: 'It is already stripped, and its next applier is unknown. Pass -f or --manager.',
  }
}

async function patchWithRetries(
  repairer: Repairer,
  backups: BackupWriter,
  item: PendingRepair,
  conflicts: number,
): Promise<RepairResult> {
  const { kube } = repairer
  const { candidate, plan, change } = item
  try {
    await sendRepair(kube, candidate, change)
    return toResult(candidate, plan, 'repaired')
  } catch (error) {
    if (!hasStatus(error, 409)) throw error
  }

  await backOffAfterConflict(kube, conflicts)
  const metadata = await kube.getMetadata(candidate.resource, candidate.metadata)
  if (!metadata) return toResult(candidate, plan, 'gone')
  if (wasEditStored(change, metadata)) return toResult(candidate, plan, 'repaired')
  if (!repairer.isWanted(metadata)) return toResult(candidate, undefined, 'unchanged')
  const next = await prepareRepair(repairer, { ...candidate, metadata })
  if ('outcome' in next) return next
  if (!isSameEdit(change, next.change)) {
    assertSaved(await backups.save(kube, [{ ...toBackupRecord(next), supersedes: true }]), next)
  }
  return patchWithRetries(repairer, backups, next, conflicts + 1)
}

function assertSaved(unsaved: Map<string, string>, { change }: PendingRepair): void {
  const cause = unsaved.get(change.uid)
  if (cause) throw new ShipstepError(`Not patched, as its backup could not be written: ${cause}`)
}

function toBackupRecord({ candidate, change }: PendingRepair): BackupRecord {
  return { ...candidateId(candidate), ...change }
}

function toResult(
  candidate: RepairCandidate,
  plan: RepairPlan | undefined,
  outcome: RepairResult['outcome'],
): RepairResult {
  const { destination = UNDECIDED, from = [], atRisk = [] } = plan ?? {}
  return { ...measureAnnotations(candidate), outcome, ...destination, from, atRisk }
}

function toFailure(candidate: RepairCandidate, plan: RepairPlan | undefined, error: unknown): RepairResult {
  return hasStatus(error, 404)
    ? toResult(candidate, plan, 'gone')
    : { ...toResult(candidate, plan, 'failed'), cause: messageWithHint(error) }
}

export function hasFailed({ outcome }: RepairResult): boolean {
  return outcome === 'failed' || outcome === 'blocked'
}

/** Lists the selection, and repairs each page of objects while the next is fetched. A dry run only plans. */
export async function fix(scanner: Scanner, access: Access, options: FixOptions): Promise<FixReport> {
  const { kube, log } = scanner
  const { manager, atRisk = 'keep', concurrency = DEFAULT_CONCURRENCY } = options
  if (!['keep', 'prune', 'fail'].includes(atRisk)) {
    throw new ShipstepError(`atRisk cannot be "${atRisk}"`, 'Choose keep, prune or fail.')
  }
  const discovery = await kube.discover()
  const repairer = {
    ...scanner,
    discovery,
    access,
    manager,
    atRisk,
    limit: pLimit(concurrency),
    isWanted: selectionTest(options),
  }
  const objects: RepairResult[] = []
  const coverage = await listSelection({ kube, discovery, log, listsAtOnce: 1 }, options, async (picked) => {
    objects.push(...(await repairBatch(repairer, picked)))
  })
  return { ...coverage, atRisk, objects: objects.sort(largestFirst) }
}

export function assertNoneFailed({ objects }: Repairs): void {
  const [failure, ...others] = objects.filter(({ outcome }) => outcome === 'failed')
  if (failure) {
    const more = others.length > 0 ? ` and ${others.length} more` : ''
    throw new ShipstepError(`${describeObject(failure)}${more} could not be repaired: ${failure.cause}`)
  }
}
