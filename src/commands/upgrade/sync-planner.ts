import type { Project } from '../../clients/helmfile/project.ts'
import { readsHelmfileCommand } from '../../clients/helmfile/state.ts'
import { eventsOf, type RunEvent } from '../../deploy/events.ts'
import type { Preparation } from '../../deploy/preparation.ts'
import type { RunOptions } from '../../deploy/run.ts'
import { liveCluster, previewMode } from '../../plan/cluster.ts'
import { type EarlyPlan, type NoPlan, type Plan, type PlanResult, plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import type { ReviewedPlan } from '../../plan/review/plan-file.ts'
import { helmfileSource } from '../../plan/sources/helm/helmfile/source.ts'
import { noSource } from '../../plan/sources/source.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { syncedFor } from '../../state/ledger/next-ledger.ts'
import { syncKey } from '../../state/ledger/task-key.ts'
import type { Session } from '../../state/session.ts'
import { acceptancesIn, clearedBy, type PendingWork, remediesIn } from '../pending-work.ts'

/** The options of an upgrade that shape its plans. */
export interface PlanningOptions extends Pick<RunOptions, 'dryRun' | 'accepted' | 'failOn' | 'ofProject'> {
  skipPreview: boolean
  /** The plan is made by a user who may only read. */
  readOnly: boolean
  reviewed?: ReviewedPlan
  changedOnly: boolean
}

/** Plans an upgrade's sync: once before the lock is taken, and again after the `pre` steps if they may have changed anything. */
export interface SyncPlanner {
  planning: Preparation['planning']
  planFirst(): Promise<PlanResult>
  /** `events` are those of the run so far. */
  planAgainIfStale(first: Plan | EarlyPlan, events: RunEvent[]): Promise<Plan | NoPlan>
}

export function syncPlanner(
  session: Session,
  options: PlanningOptions,
  work: PendingWork,
  ledger: Ledger,
  project: Project | undefined,
): SyncPlanner {
  const { dryRun, skipPreview, reviewed, ofProject, failOn } = options
  const { pre, post, isApply } = work
  const cluster = liveCluster(session)
  // A `prepare` hook that is told `apply` may write, so the plan that counts is then made under the lock.
  const asApply = Boolean(isApply && !dryRun && project?.releases.some(readsHelmfileCommand))
  const skips = Boolean(options.changedOnly || isApply)
  const source =
    project && work.sync
      ? helmfileSource(session, project, { skipPreview, ledger, isStored: !dryRun, skips, asApply })
      : noSource(session)

  const waivers = [...options.accepted, ...acceptancesIn(work.upgrades)]
  const planning = {
    preview: previewMode(options),
    declared: remediesIn(work.upgrades),
    waivers,
    ofProject,
    failOn,
  }
  const request = {
    ...planning,
    preflight: new Preflight(
      session,
      [...pre, ...post].map(({ step }) => step),
      options,
    ),
    reviewed,
    listsDrift: dryRun,
    recordedAs: { version: work.to },
    maySkip: skips ? () => true : wasSyncedEarlier(work, ledger),
  }
  return {
    planning,
    planFirst() {
      const depth = work.sync && needsFullPlanFirst(options, work, asApply) ? 'full' : 'early'
      return plan(cluster, source, { ...request, depth, waivers: [...waivers, ...clearedBy(pre)] })
    },
    async planAgainIfStale(first, events) {
      // Only a previewable step promises to do all its work through its context, where a write would be noticed.
      const mayBeStale =
        ledger.recreating.length > 0 ||
        asApply ||
        eventsOf(events, 'wrote').some(({ by }) => by === 'step') ||
        pre.some(({ step }) => !step.previewable)
      if (first.depth === 'full' && (dryRun || (pre.length === 0 && !mayBeStale))) return first
      return plan(cluster, source, { ...request, depth: 'full', earlier: { plan: first, mayBeStale } })
    },
  }
}

/** Tells the releases that an earlier attempt at this upgrade has synced. A retry syncs them only if they have changed since. */
function wasSyncedEarlier({ command, to, pre }: PendingWork, ledger: Ledger): (release: string) => boolean {
  if (command !== 'up' || pre.length > 0) return () => false
  const synced = syncedFor(ledger, { to, hasPreSteps: false })
  // Ledger format 1 knew only of a sync as a whole.
  const isWhole = !ledger.partial && ledger.completed.includes(syncKey(to, 'helmfile'))
  return (release) => isWhole || release in synced
}

/**
 * Whether every `pre` step declares what it clears. One that does not may clear any blocker, so only the plan after it
 * can refuse the run.
 */
function allStepsDeclareClears({ pre }: PendingWork): boolean {
  return pre.every(({ step }) => step.clears)
}

function needsFullPlanFirst(
  { dryRun, skipPreview, reviewed }: PlanningOptions,
  work: PendingWork,
  asApply: boolean,
): boolean {
  return dryRun || (!skipPreview && ((allStepsDeclareClears(work) && !asApply) || reviewed !== undefined))
}

/** Whether all the blockers of the plan before the steps stop a real run, and not only the early ones. */
export function blocksBeforeSteps({ findings, earlyBlockers }: Plan, work: PendingWork): boolean {
  const departsFromReview = findings.some(({ rule }) => rule === 'plan-changed')
  return earlyBlockers.length === 0 && (allStepsDeclareClears(work) || departsFromReview)
}
