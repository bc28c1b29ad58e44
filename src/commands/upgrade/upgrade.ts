import { defaultHelmfile, environmentOf, type Project } from '../../clients/helmfile/project.ts'
import type { RunEvent } from '../../deploy/events.ts'
import type { Journal } from '../../deploy/journal.ts'
import type { Preparation } from '../../deploy/preparation.ts'
import type { ClusterIdentity, RunResult } from '../../deploy/report/report.ts'
import { carryOut, type RunOptions } from '../../deploy/run.ts'
import { namespacedName } from '../../objects/object.ts'
import { liveCluster } from '../../plan/cluster.ts'
import { READ_ONLY_ESTIMATE } from '../../plan/model/change.ts'
import { assertUnblocked, type Finding, isBlocker } from '../../plan/model/finding.ts'
import type { Upgrade } from '../../plan/modules/define.ts'
import { type EarlyPlan, earlyBlockersOf, type Plan, type PlanResult, plan } from '../../plan/plan.ts'
import { Preflight } from '../../plan/preflight.ts'
import { withWaivers } from '../../plan/rules/waivers.ts'
import { helmOwnedObjects } from '../../plan/sources/helm/hand-over.ts'
import { helmfileIdOf } from '../../plan/sources/helm/helmfile/left-behind.ts'
import { openProject, renderHelmfile } from '../../plan/sources/helm/helmfile/render.ts'
import { helmfileSource, otherClusters } from '../../plan/sources/helm/helmfile/source.ts'
import { addSecretsOfOtherReleases } from '../../plan/sources/helm/other-secrets.ts'
import { noSource } from '../../plan/sources/source.ts'
import type { Work } from '../../plan/tasks/run.ts'
import type { Ledger } from '../../state/ledger/format.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { lazy } from '../../util/lazy.ts'
import { without } from '../../util/lists.ts'
import { awaitAll } from '../../util/time.ts'
import {
  acceptancesIn,
  endsWithVerification,
  type PendingWork,
  remediesIn,
  stepsOf,
} from '../pending-work.ts'
import { checkReviewedCluster, checkReviewedRun, readClusterIdentity } from '../reviewed-run.ts'
import { readUnsyncedReleases, releasesHere } from '../unsynced.ts'
import { rollBackFailure } from './rollback-on-failure.ts'
import { blocksBeforeSteps, type PlanningOptions, syncPlanner } from './sync-planner.ts'
import { otherEnvironment } from './version-findings.ts'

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
  /** This is the sync of an `up --or-sync`. */
  isInPlaceOfUp?: boolean
}

/** Carries out `up`, `apply`, `sync`, `run` or `plan`, which differ only in their pending work. */
export function upgrade(session: Session, request: UpgradeRequest): Promise<RunResult> {
  return carryOut(session, request, {
    pendingWork(ledger) {
      const work = request.pendingWork(ledger)
      if (request.reviewed) assertUnblocked(checkReviewedRun(request.reviewed, work, session.kube.context))
      const verifies = endsWithVerification(work, ledger, {
        // With neither flag, --no-sync means no verification, and otherwise the work decides.
        asked: request.verify ?? (request.usesHelmfile ? undefined : false),
        isRehearsal: session.rehearsal !== undefined,
      })
      return {
        ...work,
        ...judgeWork(session, request, work, ledger),
        verifies,
        selectors: session.helmfile.selectors,
      }
    },
    prepare: (work, journal) => prepareUpgrade(session, request, work, journal),
    async explainForbidden() {
      const hasSync = request.usesHelmfile && hasHelmfile(session, request)
      const source = hasSync ? helmfileSource(session, await openProject(session)) : noSource(session)
      const preflight = new Preflight(session, stepsOf(request.upgrades), request)
      return (await plan(liveCluster(session), source, { depth: 'early', preflight })).findings
    },
    ...(request.rollsBackOnFailure && {
      afterFailure: (locked, failed, plan) =>
        rollBackFailure(request, locked, failed, plan?.deployer?.helm.binary),
    }),
  })
}

/** Adds the finding about the environment to those of the work, and applies what has been accepted. */
function judgeWork(
  session: Session,
  request: UpgradeRequest,
  work: PendingWork,
  ledger: Ledger,
): Pick<Work, 'findings' | 'findingsOfSync' | 'newEnvironment'> {
  const environment =
    work.command === 'up' || request.isInPlaceOfUp ? knownEnvironment(session, request) : null
  const ofEnvironment = otherEnvironment(ledger, environment)
  const judged = (findings: Finding[] = []): Finding[] =>
    withWaivers(findings, [...request.accepted, ...acceptancesIn(work.upgrades)], undefined)
  return {
    findings: judged([...work.findings, ...ofEnvironment]),
    findingsOfSync: judged(work.findingsOfSync),
    newEnvironment: (ofEnvironment.length > 0 && work.from === work.to && environment) || undefined,
  }
}

/** Plans an upgrade. It only reads, so a dry run takes the same path. */
async function prepareUpgrade(
  session: Session,
  request: UpgradeRequest,
  work: PendingWork,
  journal: Journal,
): Promise<Preparation | undefined> {
  const { dryRun, readOnly, reviewed } = request
  const { ledger, note } = journal
  const [cluster, project] = await awaitAll([
    readClusterIdentity(session.kube),
    openHelmfile(session, request, work),
  ])
  const wrongCluster = checkCluster(session, request, cluster, project)
  note({ type: 'surveyed', cluster })
  note({ type: 'found', findings: wrongCluster })
  if (reviewed && wrongCluster.length > 0) return undefined

  await addUnselectedSecrets(session, request, ledger, project)
  const planner = syncPlanner(session, request, work, ledger, project)
  const first = await planner.planFirst()
  const isSynced = isSyncDone(first, work, ledger)
  if (!isSynced) note(firstPlanEvent(first, work, dryRun))
  if (first.depth === 'none' || wrongCluster.length > 0) return undefined

  const unsynced =
    project && (await readUnsyncedReleases(session, project, work, ledger, request.recordVersion))
  const remaining = without(unsynced ?? [], first.releases.map(namespacedName))
  note({ type: 'surveyed', remaining })
  warnOfSkippedRemedies(session, request, work)
  if (readOnly || first.preview === 'read-only') return noteStepsNotPreviewed(journal, work)
  return {
    first,
    planAgain: () => planner.planAgainIfStale(first, journal.events),
    isSynced,
    unplanned: work.sync && !isSynced ? [] : releasesHere(session, project),
    aim: {
      helmfile: project ? helmfileIdOf(project) : null,
      environment: knownEnvironment(session, request),
      unsynced,
    },
    isPartial: remaining.length > 0,
    versions: { from: work.from, to: work.to ?? '' },
    rendered: renderedObjects(session, request, project, work.sync && first),
    planning: planner.planning,
  }
}

/** Of a plan whose blockers a step may yet clear, a real run heeds only the early ones. */
function firstPlanEvent(first: PlanResult, work: PendingWork, dryRun: boolean): RunEvent {
  return first.depth === 'full' && (dryRun || blocksBeforeSteps(first, work))
    ? { type: 'planned', plan: first }
    : { type: 'found', findings: earlyBlockersOf(first) }
}

/** Whether this is the retry of an upgrade whose sync has finished, and whose releases have not changed since. */
function isSyncDone(first: PlanResult, { command, sync }: PendingWork, { partial }: Ledger): boolean {
  const isIdle =
    first.depth === 'full' &&
    first.units.length + first.changes.length === 0 &&
    !first.findings.some(isBlocker)
  return command === 'up' && sync && isIdle && partial?.remaining.length === 0
}

/**
 * Registers the Secrets that a selector leaves out, if the report or a check could give their values away. A run that is held to a
 * reviewed plan has to mask what that plan did, to arrive at the same digests.
 */
async function addUnselectedSecrets(
  session: Session,
  { withValues, withDigests, reviewed, ofProject }: UpgradeRequest,
  ledger: Ledger,
  project: Project | undefined,
): Promise<void> {
  if (
    project &&
    session.helmfile.selectors.length > 0 &&
    (withValues || withDigests || reviewed || ofProject.checks?.length)
  )
    await addSecretsOfOtherReleases(session, ledger, project.releases)
}

/** A read-only plan previews no step, since those previews are dry runs. */
function noteStepsNotPreviewed({ note }: Journal, { pre, post }: PendingWork): undefined {
  for (const { key } of [...pre, ...post])
    note({ type: 'task', step: { key, status: 'not-previewed', note: READ_ONLY_ESTIMATE.reason } })
}

/** Even without a sync, a helmfile that names another context shows that this is the wrong cluster. */
function checkCluster(
  session: Session,
  { reviewed }: UpgradeRequest,
  cluster: ClusterIdentity,
  project: Project | undefined,
): Finding[] {
  return [
    ...(reviewed ? checkReviewedCluster(reviewed, cluster) : []),
    ...(project ? otherClusters(session, project) : []),
  ]
}

/** The run's environment. A run without a helmfile has one only if it names one. */
function knownEnvironment(session: Session, request: UpgradeRequest): string | null {
  const { helmfile, env } = session
  return helmfile.environment || env.HELMFILE_ENVIRONMENT || hasHelmfile(session, request)
    ? environmentOf(helmfile, env)
    : null
}

async function openHelmfile(
  session: Session,
  request: UpgradeRequest,
  work: PendingWork,
): Promise<Project | undefined> {
  if (work.sync || hasHelmfile(session, request)) return openProject(session, { isApply: work.isApply })
  if (!work.verifies) return undefined
  throw new ShipstepError(
    'There is no helmfile whose releases could be verified',
    'Name it with --file, or pass --no-verify.',
  )
}

/** Lets a step's repair find the objects that the helmfile renders. Without a sync, they are rendered only on demand. */
function renderedObjects(
  session: Session,
  { skipPreview }: UpgradeRequest,
  project: Project | undefined,
  first: Plan | EarlyPlan | false,
): Preparation['rendered'] {
  if (!project) return undefined
  return lazy(async () => {
    if (skipPreview) return undefined
    return helmOwnedObjects(
      first ? { ...first, units: first.releases } : (await renderHelmfile(session, project)).state,
    )
  })
}

function hasHelmfile({ helmfile, env }: Session, { usesHelmfile, verify }: UpgradeRequest): boolean {
  return Boolean(helmfile.file ?? ((usesHelmfile || verify) && defaultHelmfile(env)))
}

function warnOfSkippedRemedies({ log }: Session, request: UpgradeRequest, work: PendingWork): void {
  const skipped = !request.usesHelmfile || work.records === 'pre' ? remediesIn(work.upgrades) : []
  for (const version of new Set(skipped.map((remedy) => remedy.version)))
    log.warn(`The remedies of module ${version} are not carried out, since shipstep does not run the sync.`)
}
