import { defaultHelmfile } from '../clients/helmfile/project.ts'
import { readsHelmfileCommand } from '../clients/helmfile/state.ts'
import { deploy, prepareToDeploy } from '../deploy/deploy.ts'
import type { Outline, RunResult } from '../deploy/report.ts'
import type { ReportBuilder } from '../deploy/report-builder.ts'
import { asStep, carryOut, finishLeftovers, type RunOptions, type Writes } from '../deploy/run.ts'
import { runSteps } from '../deploy/step.ts'
import { judgeHealth } from '../deploy/verify.ts'
import { namespacedName } from '../objects/object.ts'
import { liveCluster } from '../plan/cluster.ts'
import type { Upgrade } from '../plan/modules/define.ts'
import { READ_ONLY } from '../plan/offline.ts'
import { type Plan, plan } from '../plan/plan.ts'
import type { ReviewedPlan } from '../plan/plan-file.ts'
import { Preflight } from '../plan/preflight.ts'
import { assertUnblocked } from '../plan/rules/finding.ts'
import { helmOwnedObjects } from '../plan/sources/helm/hand-over.ts'
import { openProject, renderHelmfile } from '../plan/sources/helm/helmfile/render.ts'
import { helmfileSource, otherClusters } from '../plan/sources/helm/helmfile/source.ts'
import { noSource } from '../plan/sources/source.ts'
import { stepTasks, syncKey } from '../plan/task.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { lazy } from '../util/lazy.ts'
import { acceptancesIn, clearedBy, remediesIn } from './declarations.ts'
import { withOthersWork } from './others-work.ts'
import { endsWithVerification, type PendingWork, pendingKeys, stepsOf } from './pending-work.ts'
import { identifyCluster, otherCluster, otherRun } from './reviewed-run.ts'
import { rollBackFailure } from './rollback-on-failure.ts'
import { unsyncedReleases } from './unsynced.ts'
import { upgradeEntries } from './upgrade-entries.ts'
import { followOtherReleases, noteHealth } from './upgrade-health.ts'
import { keeperOfWayBack } from './way-back.ts'

export interface UpgradeRequest extends RunOptions {
  /** What is left to do, given this ledger. */
  pendingWork: (ledger: Ledger) => PendingWork
  /** All the modules that might be pending. */
  upgrades: Upgrade[]
  /** False with --no-sync, where a helmfile counts only if -f names it. */
  usesHelmfile: boolean
  skipPreview: boolean
  /** For a plan by a user who may only read. */
  readOnly: boolean
  /** Records the version even if releases remain unsynced. */
  recordVersion: boolean
  reviewed?: ReviewedPlan
  rollsBackOnFailure: boolean
  changedOnly: boolean
}

type UpgradeWork = PendingWork & Outline

/** `up`, `run`, `sync` and `plan`: steps around one sync. */
export function upgrade(session: Session, request: UpgradeRequest): Promise<RunResult> {
  return carryOut(session, request, {
    reconcile: (ledger) =>
      withOthersWork(session, ledger, { isSync: ['sync', 'apply'].includes(request.command) }),
    workIn(ledger) {
      const work = request.pendingWork(ledger)
      if (request.reviewed) assertUnblocked(otherRun(request.reviewed, work, session.kube.context))
      const verifies = endsWithVerification(work, ledger, {
        asked: request.verify ?? (request.usesHelmfile && undefined),
        isRehearsal: session.rehearsal !== undefined,
      })
      return { ...work, verifies, pending: pendingKeys(work, session.helmfile.selectors, verifies) }
    },
    flow: (work, ledger, report) => flow(session, request, work, ledger, report),
    async explainForbidden() {
      const hasSync = request.usesHelmfile && hasHelmfile(session, request)
      const source = hasSync ? helmfileSource(session, await openProject(session)) : noSource(session)
      const preflight = new Preflight(session, stepsOf(request.upgrades), request)
      return (await plan(liveCluster(session), source, { depth: 'early', preflight })).findings
    },
    ...(request.rollsBackOnFailure && { recover: (...failure) => rollBackFailure(request, ...failure) }),
  })
}

/** The whole of an upgrade, from top to bottom. A dry run takes the same way, with a session that cannot write. */
async function flow(
  session: Session,
  request: UpgradeRequest,
  work: UpgradeWork,
  ledger: Ledger,
  report: ReportBuilder,
): Promise<Writes | undefined> {
  const { dryRun, skipPreview, readOnly, reviewed, ofProject } = request
  const { pre, post, isApply } = work

  // Is this the right cluster? Even without a sync, a helmfile that is meant for another one shows that it is not.
  report.cluster = await identifyCluster(session.kube)
  const project =
    work.sync || hasHelmfile(session, request) ? await openProject(session, { isApply }) : undefined
  if (work.verifies && !project)
    throw new ShipstepError(
      'There is no helmfile whose releases could be verified',
      'Name it with --file, or pass --no-verify.',
    )
  const elsewhere = [
    ...(reviewed ? otherCluster(reviewed, report.cluster) : []),
    ...(project ? otherClusters(session, project) : []),
  ]
  report.addFindings(elsewhere)
  if (reviewed && elsewhere.length > 0) return undefined

  // Plan, before anything is written.
  const cluster = liveCluster(session)
  // A `prepare` hook that is told `apply` may write, so the plan that counts is then made under the lock.
  const asApply = Boolean(isApply && !dryRun && project?.releases.some(readsHelmfileCommand))
  const source =
    project && work.sync
      ? helmfileSource(session, project, { skipPreview, ledger, keepsInputs: !dryRun, asApply })
      : noSource(session)
  const preflight = new Preflight(
    session,
    [...pre, ...post].map(({ step }) => step),
    request,
  )
  const waivers = [...request.accepted, ...acceptancesIn(work.upgrades)]
  const planning = { skipPreview, declared: remediesIn(work.upgrades), waivers, ofProject }
  const ofSync = {
    ...planning,
    preflight,
    readOnly,
    reviewed,
    recordedAs: { version: work.to },
    changedOnly: request.changedOnly || isApply,
  }
  const depth = work.sync && needsWholePlanFirst(request, work, asApply) ? 'whole' : 'early'
  const first = await plan(cluster, source, { ...ofSync, depth, waivers: [...waivers, ...clearedBy(pre)] })
  if (first.depth === 'whole' && (dryRun || decides(first, work))) report.plan = first
  else report.addFindings(first.earlyBlockers)
  if (first.depth === 'none' || elsewhere.length > 0) return undefined

  const unsynced = project
    ? await unsyncedReleases(session, project, work, ledger, request.recordVersion)
    : []
  report.remaining = unsynced.filter(
    (label) => !first.releases.some((unit) => namespacedName(unit) === label),
  )
  const entries = upgradeEntries(work, unsynced, report.remaining.length === 0)
  warnOfSideEffects(session, request, work, ledger, first)
  if (readOnly || first.isReadOnly) {
    // A step's preview is made of dry runs.
    for (const { key } of [...pre, ...post])
      report.updateStep({ key, status: 'not-previewed', note: READ_ONLY })
    return undefined
  }

  // `carryOut` stops here if the report has a blocker. Otherwise it takes the lock, and goes on.
  return async function underTheLock(run) {
    const rendered =
      project &&
      lazy(async () =>
        skipPreview
          ? undefined
          : helmOwnedObjects(
              work.sync
                ? { ...first, units: first.releases }
                : (await renderHelmfile(session, project)).state,
            ),
      )
    const stepRun = { ...run, from: work.from, to: work.to ?? '', rendered, planning }
    const keepingWayBack = await keeperOfWayBack(run, work, first)
    await run.recorder.begin(entries.begun, keepingWayBack)
    await noteHealth(run, work, first, project)
    await finishLeftovers(run)
    await runSteps(stepRun, stepTasks(pre), entries.afterTask)

    if (work.sync) {
      let final = first
      await asStep(run, syncKey(work.to, 'prepare'), run.stepLimit, async () => {
        const isRecreating = ledger.recreating.length > 0
        // Only a previewable step has promised to do all its work through its context.
        const isDisturbed =
          isRecreating || asApply || report.hasStepWritten || pre.some(({ step }) => !step.previewable)
        if (!dryRun && (depth === 'early' || pre.length > 0 || isDisturbed)) {
          final = await plan(cluster, source, {
            ...ofSync,
            depth: 'whole',
            earlier: { plan: first, isDisturbed },
          })
          report.plan = final
        }
        await prepareToDeploy(run, final)
      })
      await deploy(run, final, entries.afterTask)
    }

    if (report.remaining.length === 0) await runSteps(stepRun, stepTasks(post), entries.afterTask)
    if (work.verifies) await followOtherReleases(run, work, first, project)
    await judgeHealth(run, work, [...waivers, ...ofProject.waivers])
    await run.recorder.end((now) =>
      keepingWayBack(run.health.withoutBaselines(entries.ended(now), { evenIfOwed: work.verifies })),
    )
  }
}

/** A step that has not said what it clears may clear any blocker, so only the plan after it can refuse. */
function saysWhatItClears({ pre }: PendingWork): boolean {
  return pre.every(({ step }) => step.clears)
}

function needsWholePlanFirst(
  { dryRun, skipPreview, reviewed }: UpgradeRequest,
  work: PendingWork,
  asApply: boolean,
): boolean {
  return dryRun || (!skipPreview && ((saysWhatItClears(work) && !asApply) || reviewed !== undefined))
}

/** Whether all the blockers of the plan before the steps stop a real run, and not only the early ones. */
function decides({ findings, earlyBlockers }: Plan, work: PendingWork): boolean {
  const departsFromReview = findings.some(({ rule }) => rule === 'plan-changed')
  return earlyBlockers.length === 0 && (saysWhatItClears(work) || departsFromReview)
}

function hasHelmfile({ helmfile, env }: Session, { usesHelmfile, verify }: UpgradeRequest): boolean {
  return Boolean(helmfile.file ?? ((usesHelmfile || verify) && defaultHelmfile(env)))
}

function warnOfSideEffects(
  { log }: Session,
  request: UpgradeRequest,
  work: PendingWork,
  { rollback: point }: Ledger,
  { changes }: Plan,
): void {
  const idle = !request.usesHelmfile || work.records === 'pre' ? remediesIn(work.upgrades) : []
  for (const version of new Set(idle.map((remedy) => remedy.version)))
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
