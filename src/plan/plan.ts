import { unlessForbidden } from '../clients/kube/api-error.ts'
import { awaitAll } from '../util/time.ts'
import type { Cluster, PredictionOptions } from './cluster.ts'
import { type ChangeSet, changeSetOf } from './diff/change-set.ts'
import { changesSecretValue, hasNewSecretValue, withVolatile } from './diff/volatile.ts'
import { suspectedDrift } from './drift.ts'
import { type Judgement, judge } from './judge.ts'
import { asCreation, type Change, manifestsIn, newChange } from './model/change.ts'
import {
  BlockedError,
  type Finding,
  failingOn,
  isBlocker,
  maskFinding,
  type Severity,
} from './model/finding.ts'
import type { DesiredObject, Unit } from './model/unit.ts'
import type { Preflight } from './preflight.ts'
import {
  partitionRemedies,
  type UnusedRemedy,
  unchangedObjects,
  unusedAcceptances,
  withLinesToPaste,
} from './project-remedies.ts'
import {
  type DueRemedy,
  dueRemedy,
  type RemedyChooser,
  ROLLBACK_VERSION,
  unmatchedRemedies,
} from './remedies/catalogue.ts'
import type { Declarations, DeclaredRemedy } from './remedies/remedy.ts'
import {
  type Deviation,
  deletionsIn,
  findDeviations,
  newSince,
  noLongerFollowed,
  unreviewedHooks,
  unreviewedWork,
} from './review/reviewed-plan.ts'
import { CHANGE_RULES, EARLY_RULES } from './rules/catalogue.ts'
import { type ChangeRule, ruleContextOf } from './rules/rule.ts'
import { type Waiver, withWaivers } from './rules/waivers.ts'
import { readScope, type Scope, type ScopeOptions } from './scope.ts'
import { applicationOf, type FollowedApplication, isApplicationUnit } from './sources/argocd/unit.ts'
import type { Release } from './sources/helm/release.ts'
import type { Deployer, LoadedSource, Source } from './sources/source.ts'
import { tasksFor } from './tasks/schedule.ts'
import type { DeployTask } from './tasks/task.ts'

/** All that would happen to a cluster, as the rules have judged it. Neither running nor printing a plan changes it. */
export interface Plan extends ChangeSet {
  depth: 'full'
  /** The findings, with secrets masked and waivers applied. */
  findings: Finding[]
  /** The blockers of the EARLY_RULES, which hardly any step could clear. */
  earlyBlockers: Finding[]
  /** All the releases in their order. `units` lacks the skipped ones. */
  releases: Release[]
  /** Each object of the skipped releases, as the change that would take its drift back, if that was looked for. */
  drift: Change[]
  /** The hooks that will run, each as the creation of its object. */
  hooks: Change[]
  /** What Argo CD does by itself. The rules have judged it too, but it is not in `units` and `changes`. */
  followed: { units: FollowedApplication[]; changes: Change[] }
  remedies: DueRemedy[]
  unusedRemedies: UnusedRemedy[]
  deployer: Deployer | undefined
  tasks: DeployTask[]
  approvals: Approvals
  /** The changes as the API server answered, before any remedy. */
  predicted: Change[]
}

/** A plan without dry runs, to which only the EARLY_RULES have been applied. */
export interface EarlyPlan extends ChangeSet, Pick<Plan, 'findings' | 'releases'> {
  depth: 'early'
}

/** No plan could be made, because of these blockers. */
export interface NoPlan extends Pick<Plan, 'findings'> {
  depth: 'none'
}

export type PlanResult = Plan | EarlyPlan | NoPlan

/** What the user has approved before the run. The gate holds Helm to it. */
export interface Approvals {
  accepted: Waiver[]
  declared: DeclaredRemedy[]
  /** The keys of the objects that a reviewed plan deletes, if the run is held to one. */
  reviewedDeletions?: Set<string>
}

export interface PlanRequest extends Pick<PredictionOptions, 'preview'>, ScopeOptions {
  /** An `early` plan sends no dry run, and applies only the rules that need none. */
  depth: 'early' | 'full'
  /** The pre-flight check, for a plan that shipstep may carry out. */
  preflight?: Preflight
  waivers?: Waiver[]
  /** The lowest severity that blocks. */
  failOn?: Severity
  declared?: DeclaredRemedy[]
  /** What shipstep.yaml declares, for a command that reads it. */
  ofProject?: Declarations
  /** Chooses a remedy for a finding that no declared remedy covers. */
  choose?: RemedyChooser
  /** The plan that was made before the steps. Its dry runs are reused unless the steps have written to the cluster. */
  earlier?: { plan: Plan | EarlyPlan; mayBeStale: boolean }
  /** The version under which the ledger records the tasks of a sync. Without this, only the remedies are recorded. */
  recordedAs?: { version: string | null }
}

/** Makes the plan of every command that judges changes. It writes nothing. */
export function plan(
  cluster: Cluster,
  source: Source,
  request: PlanRequest & { depth: 'full' },
): Promise<Plan | NoPlan>
export function plan(cluster: Cluster, source: Source, request: PlanRequest): Promise<PlanResult>
export async function plan(cluster: Cluster, source: Source, request: PlanRequest): Promise<PlanResult> {
  const { depth, preflight, earlier } = request
  const explainFailure = async (error: unknown): Promise<NoPlan> => {
    if (!preflight) throw error
    return { depth: 'none', findings: await preflight.explainForbidden(error, source) }
  }
  const [loading] = await Promise.allSettled([source.load(depth), preflight?.readCluster()])
  if (loading.status === 'rejected') return explainFailure(loading.reason)
  const loaded = loading.value
  // Start the second render of units with new Secret values now, while the cluster is read, since they will most likely
  // need it.
  const unitsToRenderAgain = depth === 'full' ? loaded.units.filter(hasNewSecretValue) : []
  const known = earlier ? pairedObjects(earlier.plan) : []
  const planning = readScope(cluster, loaded, request, known).then(
    (scope) => planUnlessBlocked(cluster, source, scope, request),
    explainFailure,
  )
  const removed = depth === 'full' && loaded.readRemoved?.()
  return (await awaitAll([planning, renderAgain(loaded, unitsToRenderAgain), removed]))[0]
}

async function planUnlessBlocked(
  cluster: Cluster,
  source: Source,
  scope: Scope,
  request: PlanRequest,
): Promise<PlanResult> {
  const { depth, preflight, earlier } = request
  const { loaded, paired } = scope
  const wasChecked = earlier?.plan.units.every(({ renderFailure }) => !renderFailure)
  const obstacles = [
    ...(loaded.obstacles ?? []),
    ...((wasChecked ? undefined : await preflight?.check(source, loaded, paired)) ?? []),
  ]
  if (obstacles.length === 0)
    return depth === 'early'
      ? makeEarlyPlan(scope, judgeFor(cluster, scope, request))
      : makeFullPlan(cluster, scope, request)

  const findings = obstacles.map((finding) => maskFinding(finding, cluster.secrets.mask))
  if (depth === 'early' || loaded.obstacles?.length) return { depth: 'none', findings }
  // A user who may not write still gets to see the changes, in a read-only plan.
  const shown = await unlessForbidden(
    makeFullPlan(cluster, scope, { ...request, preview: 'read-only', preflight: undefined }),
  )
  if (!shown) return { depth: 'none', findings }
  return {
    ...shown,
    findings: [...findings, ...shown.findings],
    earlyBlockers: [...findings.filter(isBlocker), ...shown.earlyBlockers],
  }
}

/** Returns the plan, or throws the blockers because of which there is none. */
export function requirePlan(result: Plan | NoPlan): Plan {
  if (result.depth === 'none') throw new BlockedError(result.findings)
  return result
}

/** Returns the blockers that stop a run even before its steps. */
export function earlyBlockersOf(result: PlanResult): Finding[] {
  return result.depth === 'full' ? result.earlyBlockers : result.findings.filter(isBlocker)
}

/** Returns every change of a plan that has the live state of its object. */
function pairedObjects(earlier: Plan | EarlyPlan): Change[] {
  return earlier.depth === 'full' ? [...earlier.predicted, ...earlier.drift] : earlier.changes
}

/** Applies the rules with a request's remedies and waivers. */
interface Judge {
  declared: DeclaredRemedy[]
  waivers: Waiver[]
  /** The part of those that comes from shipstep.yaml. */
  ofProject: ReturnType<typeof partitionRemedies>
  runRules(rules: ChangeRule[], changeSet: ChangeSet): Judgement
  /** Applies the waivers and masks the findings. Those of the rules also get their lines to paste. */
  finalizeFindings(ofRun: Finding[], ofRules: Finding[]): Finding[]
}

function judgeFor(cluster: Cluster, { loaded: { discovery }, releases }: Scope, request: PlanRequest): Judge {
  const unchanged = unchangedObjects(releases)
  const ofProject = partitionRemedies(
    request.ofProject ?? { declared: [], waivers: [] },
    unchanged,
    discovery,
  )
  const declared = [...(request.declared ?? []), ...ofProject.declared]
  const waivers = [...(request.waivers ?? []), ...ofProject.waivers]
  const weigh = (findings: Finding[]): Finding[] =>
    withWaivers(findings, waivers, discovery).map((it) => failingOn(request.failOn, it))
  return {
    declared,
    waivers,
    ofProject,
    runRules: (rules, changeSet) =>
      judge(changeSet, { rules, context: ruleContextOf(cluster), declared, choose: request.choose }),
    finalizeFindings: (ofRun, ofRules) =>
      [
        ...weigh(ofRun),
        ...weigh(ofRules).map((it) => (request.ofProject ? withLinesToPaste(it, unchanged) : it)),
      ].map((finding) => maskFinding(finding, cluster.secrets.mask)),
  }
}

function makeEarlyPlan(scope: Scope, { runRules, finalizeFindings }: Judge): EarlyPlan {
  const changeSet = changeSetOf(scope.loaded, scope.paired)
  const findings = finalizeFindings([], runRules(EARLY_RULES, changeSet).findings)
  return { ...changeSet, depth: 'early', findings, releases: scope.releases }
}

async function makeFullPlan(cluster: Cluster, scope: Scope, request: PlanRequest): Promise<Plan> {
  const { loaded, paired, releases, untouched } = scope
  const { preflight, reviewed, earlier } = request
  const { secrets } = cluster
  const { discovery } = loaded
  const planJudge = judgeFor(cluster, scope, request)
  const { declared, waivers, ofProject, runRules, finalizeFindings } = planJudge
  const earlyBlockers = earlyBlockersOf(makeEarlyPlan(scope, planJudge))
  const previous = earlier?.plan.depth === 'full' ? earlier.plan : undefined

  loaded.adaptTo?.(paired)
  const suspected = suspectedDrift(untouched.read)
  const [predicted, drift] = await awaitAll([
    cluster.predict(loaded, paired, {
      ...request,
      settled: earlier && !earlier.mayBeStale ? (previous?.predicted ?? earlier.plan.changes) : [],
    }),
    (request.preview ?? 'dry-run') === 'dry-run'
      ? cluster.confirmDrift(suspected)
      : Promise.resolve(suspected),
  ])
  secrets.addFrom(manifestsIn(predicted.changes))
  const own = loaded.amend?.(predicted.changes) ?? { changes: predicted.changes, kept: [] }
  const rules = CHANGE_RULES.filter(({ needsCluster }) => !needsCluster || predicted.preview !== 'offline')
  const whole = await cluster.follow(
    loaded,
    { ...predicted, changes: own.changes },
    { ...request, settle: (changeSet) => runRules(rules, changeSet).changeSet.changes },
  )
  await whole.queries.complete(
    () => runRules(rules, whole),
    (pending) => cluster.answer(whole, pending),
  )

  // A field that differs between two renders is random. It is exempt from a reviewed plan, and in a Secret it is a
  // finding.
  const review = (secondRenders: Map<Unit, Unit>): Judgement & { deviations: Deviation[] } => {
    const judgement = runRules(rules, { ...whole, changes: withVolatile(whole.changes, secondRenders) })
    const changes = judgement.changeSet.changes.filter(
      newSince(earlier && [...earlier.plan.changes, ...(previous?.followed.changes ?? [])]),
    )
    return { ...judgement, deviations: reviewed ? findDeviations(reviewed, changes, secrets) : [] }
  }
  const first = review(new Map())
  const maybeRandom = [
    ...first.changeSet.changes.filter(changesSecretValue),
    ...first.deviations.map(({ change }) => change),
  ]
  const secondRenders = await renderAgain(loaded, releasesOfChanges(maybeRandom))
  const {
    changeSet: final,
    deviations,
    ...judgement
  } = secondRenders.size > 0 ? review(secondRenders) : first
  const changeSet = {
    ...final,
    units: loaded.units,
    changes: final.changes.filter((it) => !applicationOf(it)),
  }

  // A hook that the reviewed plan lacks is rendered again later, since many have the time or the revision in their name.
  const plainHooks = loaded.units.flatMap(({ hooks }) => hooks.map(asCreation))
  const findUnreviewed = (hooks: Change[]): Deviation[] =>
    reviewed ? unreviewedHooks(reviewed, hooks, secrets) : []
  const laterRenders = await renderAgain(
    loaded,
    releasesOfChanges(findUnreviewed(plainHooks).map(({ change }) => change)),
    { isLater: true },
  )
  const hooks = withVolatile(plainHooks, new Map([...secondRenders, ...laterRenders]))

  const remedies = [
    ...own.kept.map((id) => dueRemedy('keep', ROLLBACK_VERSION, id, predicted)),
    ...judgement.remedies,
  ]
  const findings = [
    ...(reviewed ? unreviewedWork(reviewed, releases, remedies, secrets) : []),
    ...(reviewed ? noLongerFollowed(reviewed, final.unfollowed) : []),
    ...[...findUnreviewed(hooks), ...deviations].map(({ finding }) => finding),
    ...((await preflight?.checkOwnWrites(remedies, changeSet.changes)) ?? []),
    ...(loaded.findings ?? []),
  ]
  const { deployer } = loaded
  return {
    ...changeSet,
    depth: 'full',
    findings: finalizeFindings(findings, judgement.findings),
    earlyBlockers,
    releases,
    drift: [...drift, ...untouched.unread.map(asUnchanged)],
    hooks,
    followed: { units: final.units.filter(isApplicationUnit), changes: final.changes.filter(applicationOf) },
    remedies,
    unusedRemedies: [
      ...unmatchedRemedies(declared, remedies),
      ...unusedAcceptances(ofProject.waivers, [...findings, ...judgement.findings], discovery),
      ...ofProject.idle,
    ],
    deployer,
    tasks: deployer ? tasksFor(deployer, changeSet, remedies, request.recordedAs) : [],
    approvals: {
      accepted: waivers.filter(({ remedy }) => remedy === 'accept'),
      declared,
      reviewedDeletions: reviewed && deletionsIn(reviewed),
    },
    predicted: predicted.changes,
  }
}

function asUnchanged(desired: DesiredObject): Change {
  return { ...newChange(desired.id, desired.manifest.apiVersion, undefined), desired }
}

async function renderAgain(
  loaded: LoadedSource,
  units: Unit[],
  options = { isLater: false },
): Promise<Map<Unit, Unit>> {
  return units.length > 0 && loaded.renderAgain ? loaded.renderAgain(units, options) : new Map()
}

/** Returns the releases of these changes. Applications are left out, since they have had their second render. */
function releasesOfChanges(changes: Change[]): Unit[] {
  return [...new Set(changes.flatMap(({ desired }) => desired?.unit ?? []))].filter(
    (it) => !isApplicationUnit(it),
  )
}
