import type { Project } from '../../clients/helmfile/project.ts'
import { readsHelmfileCommand } from '../../clients/helmfile/state.ts'
import { adoptPlan } from '../../deploy/deploy.ts'
import type { ReportBuilder } from '../../deploy/report/builder.ts'
import type { RunOptions, StepRun } from '../../deploy/run.ts'
import { liveCluster, previewMode } from '../../plan/cluster.ts'
import { type EarlyPlan, type Plan, type PlanResult, plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import type { ReviewedPlan } from '../../plan/review/plan-file.ts'
import type { Waiver } from '../../plan/rules/waivers.ts'
import { helmfileSource } from '../../plan/sources/helm/helmfile/source.ts'
import { noSource } from '../../plan/sources/source.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { Session } from '../../state/session.ts'
import { acceptancesIn, clearedBy, type PendingWork, remediesIn } from '../pending-work.ts'

/** The options of an upgrade that shape its plans. */
export interface PlanningOptions extends Pick<RunOptions, 'dryRun' | 'accepted' | 'ofProject'> {
  skipPreview: boolean
  /** The plan is made by a user who may only read. */
  readOnly: boolean
  reviewed?: ReviewedPlan
  changedOnly: boolean
}

/** Plans an upgrade's sync: once before the lock is taken, and again after the `pre` steps if they may have changed anything. */
export interface SyncPlanner {
  /** The options for the syncs that steps start. */
  planning: StepRun['planning'] & { waivers: Waiver[] }
  planFirst(): Promise<PlanResult>
  planAgainIfStale(first: Plan | EarlyPlan, report: ReportBuilder): Promise<Plan>
}

export function syncPlanner(
  session: Session,
  options: PlanningOptions,
  work: PendingWork,
  ledger: Ledger,
  project: Project | undefined,
): SyncPlanner {
  const { dryRun, skipPreview, reviewed, ofProject } = options
  const { pre, post, isApply } = work
  const cluster = liveCluster(session)
  // A `prepare` hook that is told `apply` may write, so the plan that counts is then made under the lock.
  const asApply = Boolean(isApply && !dryRun && project?.releases.some(readsHelmfileCommand))
  const source =
    project && work.sync
      ? helmfileSource(session, project, { skipPreview, ledger, keepsInputs: !dryRun, asApply })
      : noSource(session)

  const waivers = [...options.accepted, ...acceptancesIn(work.upgrades)]
  const planning = { preview: previewMode(options), declared: remediesIn(work.upgrades), waivers, ofProject }
  const request = {
    ...planning,
    preflight: new Preflight(
      session,
      [...pre, ...post].map(({ step }) => step),
      options,
    ),
    reviewed,
    recordedAs: { version: work.to },
    changedOnly: options.changedOnly || isApply,
  }
  return {
    planning,
    planFirst() {
      const depth = work.sync && needsFullPlanFirst(options, work, asApply) ? 'full' : 'early'
      return plan(cluster, source, { ...request, depth, waivers: [...waivers, ...clearedBy(pre)] })
    },
    async planAgainIfStale(first, report) {
      // Only a previewable step promises to do all its work through its context, where a write would be noticed.
      const mayBeStale =
        ledger.recreating.length > 0 ||
        asApply ||
        report.hasStepWritten ||
        pre.some(({ step }) => !step.previewable)
      if (first.depth === 'full' && (dryRun || (pre.length === 0 && !mayBeStale))) return first
      return adoptPlan(
        report,
        await plan(cluster, source, { ...request, depth: 'full', earlier: { plan: first, mayBeStale } }),
      )
    },
  }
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
