import { defaultHelmfile, type Project } from '../../clients/helmfile/project.ts'
import { deploy, prepareToDeploy } from '../../deploy/deploy.ts'
import type { ReportBuilder } from '../../deploy/report/builder.ts'
import type { Outline, RunResult } from '../../deploy/report/report.ts'
import {
  asStep,
  carryOut,
  finishLeftovers,
  type RunContext,
  type RunOptions,
  type StepRun,
  verifyOrReadHealth,
  type WritePhase,
} from '../../deploy/run.ts'
import { runSteps } from '../../deploy/run-steps.ts'
import { namespacedName } from '../../objects/object.ts'
import { liveCluster } from '../../plan/cluster.ts'
import type { ChangeSet } from '../../plan/diff/change-set.ts'
import { READ_ONLY_ESTIMATE } from '../../plan/model/change.ts'
import { assertUnblocked } from '../../plan/model/finding.ts'
import type { Upgrade } from '../../plan/modules/define.ts'
import { type EarlyPlan, earlyBlockersOf, type Plan, plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import { helmOwnedObjects } from '../../plan/sources/helm/hand-over.ts'
import { openProject, renderHelmfile } from '../../plan/sources/helm/helmfile/render.ts'
import { helmfileSource, otherClusters } from '../../plan/sources/helm/helmfile/source.ts'
import { noSource } from '../../plan/sources/source.ts'
import { stepTasks } from '../../plan/tasks/task.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import { syncKey } from '../../state/ledger/task-key.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { lazy } from '../../util/lazy.ts'
import { type LedgerUpdates, upgradeLedgerUpdates } from '../ledger-updates.ts'
import { endsWithVerification, type PendingWork, pendingKeys, remediesIn, stepsOf } from '../pending-work.ts'
import { readReconciledLedger } from '../reconcile-ledger.ts'
import { checkReviewedCluster, checkReviewedRun, readClusterIdentity } from '../reviewed-run.ts'
import { readUnsyncedReleases } from '../unsynced.ts'
import { followOtherReleases, recordHealthBaseline } from './health.ts'
import { rollBackFailure } from './rollback-on-failure.ts'
import { chooseRollbackPoint } from './rollback-point.ts'
import { blocksBeforeSteps, type PlanningOptions, type SyncPlanner, syncPlanner } from './sync-planner.ts'

export interface UpgradeRequest extends RunOptions, PlanningOptions {
  /** What is left to do, given this ledger. */
  pendingWork: (ledger: Ledger) => PendingWork
  /** All the modules that might be pending. */
  upgrades: Upgrade[]
  /** False with --no-sync, where a helmfile counts only if -f names it. */
  usesHelmfile: boolean

  /** Records the version even if releases remain unsynced. */
  recordVersion: boolean

  rollsBackOnFailure: boolean
}

type UpgradeWork = PendingWork & Outline

/**
 * Carries out `up`, `apply`, `sync`, `run` or `plan`. It plans, and then runs the `pre` steps, the sync, the `post`
 * steps and the verification under the lock.
 */
export function upgrade(session: Session, request: UpgradeRequest): Promise<RunResult> {
  return carryOut(session, request, {
    reconcile: (ledger) =>
      readReconciledLedger(session, ledger, { isSync: ['sync', 'apply'].includes(request.command) }),
    pendingWork(ledger) {
      const work = request.pendingWork(ledger)
      if (request.reviewed) assertUnblocked(checkReviewedRun(request.reviewed, work, session.kube.context))
      const verifies = endsWithVerification(work, ledger, {
        // With neither flag, --no-sync means no verification, and otherwise the work decides.
        asked: request.verify ?? (request.usesHelmfile ? undefined : false),
        isRehearsal: session.rehearsal !== undefined,
      })
      return { ...work, verifies, pending: pendingKeys(work, session.helmfile.selectors, verifies) }
    },
    prepare: (work, ledger, report) => prepareUpgrade(session, request, work, ledger, report),
    async explainForbidden() {
      const hasSync = request.usesHelmfile && hasHelmfile(session, request)
      const source = hasSync ? helmfileSource(session, await openProject(session)) : noSource(session)
      const preflight = new Preflight(session, stepsOf(request.upgrades), request)
      return (await plan(liveCluster(session), source, { depth: 'early', preflight })).findings
    },
    ...(request.rollsBackOnFailure && { recover: (...failure) => rollBackFailure(request, ...failure) }),
  })
}

/** Plans an upgrade, and returns its write phase. A dry run takes the same path, with a session that cannot write. */
async function prepareUpgrade(
  session: Session,
  request: UpgradeRequest,
  work: UpgradeWork,
  ledger: Ledger,
  report: ReportBuilder,
): Promise<WritePhase | undefined> {
  const { dryRun, readOnly, reviewed } = request
  report.cluster = await readClusterIdentity(session.kube)
  const project = await openHelmfile(session, request, work)
  // Even without a sync, a helmfile that names another context shows that this is the wrong cluster.
  const wrongCluster = [
    ...(reviewed ? checkReviewedCluster(reviewed, report.cluster) : []),
    ...(project ? otherClusters(session, project) : []),
  ]
  report.addFindings(wrongCluster)
  if (reviewed && wrongCluster.length > 0) return undefined

  const planner = syncPlanner(session, request, work, ledger, project)
  const first = await planner.planFirst()
  if (first.depth === 'full' && (dryRun || blocksBeforeSteps(first, work))) report.plan = first
  else report.addFindings(earlyBlockersOf(first))
  if (first.depth === 'none' || wrongCluster.length > 0) return undefined

  const unsynced = project
    ? await readUnsyncedReleases(session, project, work, ledger, request.recordVersion)
    : []
  report.remaining = unsynced.filter(
    (label) => !first.releases.some((unit) => namespacedName(unit) === label),
  )
  warnOfSideEffects(session, request, work, ledger, first)
  if (readOnly || first.preview === 'read-only') {
    // Steps cannot be previewed either, since their previews are dry runs.
    for (const { key } of [...work.pre, ...work.post])
      report.updateStep({ key, status: 'not-previewed', note: READ_ONLY_ESTIMATE.reason })
    return undefined
  }

  // `carryOut` stops here if the report has a blocker. Otherwise it takes the lock, and goes on.
  const updates = upgradeLedgerUpdates(work, unsynced, report.remaining.length === 0)
  return (run) => runUpgradeTasks(run, { session, request, work, project, planner, first, updates })
}

/** What the read phase of an upgrade hands to its write phase. `session` is the one that cannot write. */
interface PlannedUpgrade {
  session: Session
  request: UpgradeRequest
  work: UpgradeWork
  project: Project | undefined
  planner: SyncPlanner
  first: Plan | EarlyPlan
  updates: LedgerUpdates
}

/** The write phase of an upgrade: the `pre` steps, the sync, the `post` steps and the verification. */
async function runUpgradeTasks(run: RunContext, planned: PlannedUpgrade): Promise<void> {
  const { request, work, project, planner, first, updates } = planned
  const { report, recorder, health } = run
  const { planning } = planner
  const stepRun = { ...run, from: work.from, to: work.to ?? '', rendered: renderedObjects(planned), planning }

  const settleRollbackPoint = await chooseRollbackPoint(run, work, first)
  await recorder.begin(updates.begun, settleRollbackPoint)
  await recordHealthBaseline(run, work, first, project)
  await finishLeftovers(run)

  await runSteps(stepRun, stepTasks(work.pre), updates.afterTask)
  if (work.sync) {
    const final = await asStep(run, syncKey(work.to, 'prepare'), run.stepLimit, async () => {
      const current = await planner.planAgainIfStale(first, report)
      await prepareToDeploy(run, current)
      return current
    })
    if (final) await deploy(run, final, updates.afterTask)
  }
  if (report.remaining.length === 0) await runSteps(stepRun, stepTasks(work.post), updates.afterTask)

  if (work.verifies) await followOtherReleases(run, work, first, project)
  await verifyOrReadHealth(run, work, [...planning.waivers, ...request.ofProject.waivers])
  await recorder.end((now) =>
    settleRollbackPoint(health.withoutBaselines(updates.ended(now), { evenIfOwed: work.verifies })),
  )
}

async function openHelmfile(
  session: Session,
  request: UpgradeRequest,
  work: UpgradeWork,
): Promise<Project | undefined> {
  if (work.sync || hasHelmfile(session, request)) return openProject(session, { isApply: work.isApply })
  if (!work.verifies) return undefined
  throw new ShipstepError(
    'There is no helmfile whose releases could be verified',
    'Name it with --file, or pass --no-verify.',
  )
}

/** Lets a step's repair find the objects that the helmfile renders. Without a sync, they are rendered only on demand. */
function renderedObjects({ session, request, work, project, first }: PlannedUpgrade): StepRun['rendered'] {
  if (!project) return undefined
  return lazy(async () => {
    if (request.skipPreview) return undefined
    return helmOwnedObjects(
      work.sync ? { ...first, units: first.releases } : (await renderHelmfile(session, project)).state,
    )
  })
}

function hasHelmfile({ helmfile, env }: Session, { usesHelmfile, verify }: UpgradeRequest): boolean {
  return Boolean(helmfile.file ?? ((usesHelmfile || verify) && defaultHelmfile(env)))
}

function warnOfSideEffects(
  { log }: Session,
  request: UpgradeRequest,
  work: PendingWork,
  { rollback: point }: Ledger,
  { changes }: ChangeSet,
): void {
  const skippedRemedies = !request.usesHelmfile || work.records === 'pre' ? remediesIn(work.upgrades) : []
  for (const version of new Set(skippedRemedies.map((remedy) => remedy.version)))
    log.warn(`The remedies of module ${version} are not carried out, since shipstep does not run the sync.`)
  if (
    work.records === 'nothing' &&
    request.command !== 'new' &&
    point?.state === 'finished' &&
    point.from !== point.to &&
    (work.command === 'run' || changes.some(({ action }) => action !== 'none'))
  )
    log.info(`After this run, the upgrade from ${point.from} to ${point.to} can no longer be rolled back.`)
}
