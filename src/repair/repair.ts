import type { LimitFunction } from 'p-limit'
import { hasStatus } from '../clients/kube/api-error.ts'
import { isSameEdit, type MetadataEdit, wasEditStored } from '../objects/fields/undo.ts'
import type { LiveMetadata } from '../objects/object.ts'
import type { BackupRecord } from '../state/backup-format.ts'
import type { BackupWriter } from '../state/backups.ts'
import type { Access } from '../state/session/session.ts'
import { messageWithHint, ShipstepError } from '../util/errors.ts'
import { type Planner, planRepair, type RepairPlan } from './decision.ts'
import { sendRepair, yieldToWriter } from './patches.ts'
import type { RepairResult } from './results.ts'
import { measure, UNDECIDED } from './scan.ts'
import { type Candidate, identify } from './selection.ts'

export interface Repairer extends Planner {
  access: Access
  limit: LimitFunction
  /** Asked again when the object has changed under the patch. */
  isWanted: (metadata: LiveMetadata) => boolean
}

interface Pending {
  candidate: Candidate
  plan: RepairPlan
  change: MetadataEdit
}

/** Plans a batch, backs it up together, then patches each object. One object's failure is only its own. */
export async function repairBatch(repairer: Repairer, candidates: Candidate[]): Promise<RepairResult[]> {
  const { kube, access, limit } = repairer
  const planned = await limit.map(candidates, (candidate) =>
    prepare(repairer, candidate).catch((error: unknown) => failure(candidate, undefined, error)),
  )
  const settled = planned.filter((item) => 'outcome' in item)
  const pending = planned.filter((item) => 'change' in item)
  if (access.mode === 'dry-run')
    return [...settled, ...pending.map(({ candidate, plan }) => result(candidate, plan, 'planned'))]

  const { backups } = access
  const unsaved = await backups.save(kube, pending.map(recordOf))
  const patched = await limit.map(pending, async (item) => {
    try {
      assertSaved(unsaved, item)
      return await patch(repairer, backups, item, 0)
    } catch (error) {
      return failure(item.candidate, item.plan, error)
    }
  })
  return [...settled, ...patched]
}

async function prepare(repairer: Repairer, candidate: Candidate): Promise<Pending | RepairResult> {
  const plan = await planRepair(repairer, candidate)
  if (repairer.atRisk === 'fail' && plan.atRisk.length > 0) {
    const cause = 'It has fields at risk. Add them to its manifest, or pass --at-risk keep or prune.'
    return { ...result(candidate, plan, 'blocked'), cause }
  }
  if (plan.change) return { candidate, plan, change: plan.change }
  if (plan.destination.target) return result(candidate, plan, 'unchanged')
  return {
    ...result(candidate, plan, 'failed'),
    cause: 'It is already stripped, and its next applier is unknown. Pass -f or --manager.',
  }
}

async function patch(
  repairer: Repairer,
  backups: BackupWriter,
  item: Pending,
  conflicts: number,
): Promise<RepairResult> {
  const { kube } = repairer
  const { candidate, plan, change } = item
  try {
    await sendRepair(kube, candidate, change)
    return result(candidate, plan, 'repaired')
  } catch (error) {
    if (!hasStatus(error, 409)) throw error
  }

  await yieldToWriter(kube, conflicts)
  const metadata = await kube.getMetadata(candidate.resource, candidate.metadata)
  if (!metadata) return result(candidate, plan, 'gone')
  if (wasEditStored(change, metadata)) return result(candidate, plan, 'repaired')
  if (!repairer.isWanted(metadata)) return result(candidate, undefined, 'unchanged')
  const next = await prepare(repairer, { ...candidate, metadata })
  if ('outcome' in next) return next
  if (!isSameEdit(change, next.change)) {
    assertSaved(await backups.save(kube, [{ ...recordOf(next), supersedes: true }]), next)
  }
  return patch(repairer, backups, next, conflicts + 1)
}

function assertSaved(unsaved: Map<string, string>, { change }: Pending): void {
  const cause = unsaved.get(change.uid)
  if (cause) throw new ShipstepError(`Not patched, as its backup could not be written: ${cause}`)
}

function recordOf({ candidate, change }: Pending): BackupRecord {
  return { ...identify(candidate), ...change }
}

function result(
  candidate: Candidate,
  plan: RepairPlan | undefined,
  outcome: RepairResult['outcome'],
): RepairResult {
  const { destination = UNDECIDED, from = [], atRisk = [] } = plan ?? {}
  return { ...measure(candidate), outcome, ...destination, from, atRisk }
}

function failure(candidate: Candidate, plan: RepairPlan | undefined, error: unknown): RepairResult {
  return hasStatus(error, 404)
    ? result(candidate, plan, 'gone')
    : { ...result(candidate, plan, 'failed'), cause: messageWithHint(error) }
}

export function hasFailed({ outcome }: RepairResult): boolean {
  return outcome === 'failed' || outcome === 'blocked'
}
