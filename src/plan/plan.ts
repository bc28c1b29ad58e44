import { unlessForbidden } from '../clients/kube/api-error.ts'
import { Discovery } from '../clients/kube/discovery.ts'
import { awaitAll } from '../util/time.ts'
import type { Cluster, PredictionOptions } from './cluster.ts'
import { asCreation, type Change, manifestsIn } from './diff/change.ts'
import type { Unit } from './diff/unit.ts'
import { changesSecretValue, hasNewSecretValue, withVolatile } from './diff/volatile.ts'
import { driftIn } from './drift.ts'
import type { ReviewedPlan } from './plan-file.ts'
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
  type Judgement,
  judge,
  type RemedyChooser,
  unmatchedRemedies,
} from './remedies/catalogue.ts'
import type { Declarations, DeclaredRemedy } from './remedies/remedy.ts'
import {
  type Departure,
  deletionsIn,
  departuresFrom,
  newSince,
  noLongerFollowed,
  unreviewedHooks,
  unreviewedWork,
} from './reviewed-plan.ts'
import { CHANGE_RULES, EARLY_RULES } from './rules/catalogue.ts'
import { type ChangeSet, changeSetOf } from './rules/change-set.ts'
import { type Finding, isBlocker, masked } from './rules/finding.ts'
import { type ChangeRule, ruleContextOf } from './rules/rule.ts'
import { type Waiver, withWaivers } from './rules/waivers.ts'
import { tasksFor } from './schedule.ts'
import { readScope, type Scope } from './scope.ts'
import { applicationOf, type FollowedApplication, isFollowed } from './sources/argocd/unit.ts'
import type { Release } from './sources/helm/release.ts'
import type { Deployer, Loaded, Source } from './sources/source.ts'
import type { DeployTask } from './task.ts'

/** All that would happen to a cluster, as the rules have judged it. It is a value: running it and printing it only read it. */
export interface Plan extends ChangeSet {
  /** `none` if an obstacle has ruled out even an early look. */
  depth: 'none' | PlanRequest['depth']
  /** Masked, and with the waivers applied. */
  findings: Finding[]
  /** The blockers that hardly any step could clear. */
  earlyBlockers: Finding[]
  /** All the releases in their order. `units` lacks the skipped ones. */
  releases: Release[]
  /** Each object of the skipped releases, as the change that would take its drift back. */
  drift: Change[]
  /** The hooks that will run, each as the creation of its object. */
  hooks: Change[]
  /** What Argo CD does by itself. The rules have judged it along with `units` and `changes`, which lack it. */
  followed: { units: FollowedApplication[]; changes: Change[] }
  remedies: DueRemedy[]
  unusedRemedies: UnusedRemedy[]
  deployer: Deployer | undefined
  tasks: DeployTask[]
  mandate: Mandate
  /** The changes as the API server answered, before any remedy. */
  predicted: Change[]
}

/** What was agreed before the run. The gate holds Helm to it. */
export interface Mandate {
  accepted: Waiver[]
  declared: DeclaredRemedy[]
  /** The keys of the objects that a reviewed plan deletes, if the run is held to one. */
  reviewedDeletions?: Set<string>
}

export interface PlanRequest extends Pick<PredictionOptions, 'skipPreview' | 'readOnly'> {
  /** An `early` plan sends no dry run, and applies only the rules that need none. */
  depth: 'early' | 'whole'
  /** For a plan that shipstep may carry out. */
  preflight?: Preflight
  waivers?: Waiver[]
  declared?: DeclaredRemedy[]
  /** What shipstep.yaml declares, for a command that reads it. */
  ofProject?: Declarations
  /** For a finding that no declared remedy is for. */
  choose?: RemedyChooser
  reviewed?: ReviewedPlan
  /** The plan that was made before the steps. Unless they have `disturbed` the cluster, its dry runs still hold. */
  earlier?: { plan: Plan; isDisturbed: boolean }
  /** The version under which the ledger records the parts of a sync. Without it, it records only the remedies. */
  recordedAs?: { version: string | null }
  /** Skips each release that has not changed. */
  changedOnly?: boolean
}

/** Every command that judges changes gets them from here. It writes nothing. */
export async function plan(cluster: Cluster, source: Source, request: PlanRequest): Promise<Plan> {
  const { depth, preflight, earlier } = request
  const explained = async (error: unknown): Promise<Plan> => {
    if (!preflight) throw error
    return planWithOnly(await preflight.explain(error, source))
  }
  const [loading] = await Promise.allSettled([source.load(depth)])
  if (loading.status === 'rejected') return explained(loading.reason)
  const loaded = loading.value
  // The units that will most likely need a second render get it while the cluster is asked.
  const suspects = depth === 'whole' ? loaded.units.filter(hasNewSecretValue) : []
  const known = earlier ? [...earlier.plan.predicted, ...earlier.plan.drift] : []
  const planning = readScope(cluster, loaded, { ...request, earlier: known }).then(
    (scope) => planUnlessBlocked(cluster, source, scope, request),
    explained,
  )
  return (await awaitAll([planning, renderAgain(loaded, suspects)]))[0]
}

async function planUnlessBlocked(
  cluster: Cluster,
  source: Source,
  scope: Scope,
  request: PlanRequest,
): Promise<Plan> {
  const { depth, preflight, earlier } = request
  const { loaded, paired } = scope
  const wasChecked = earlier?.plan.units.every(({ renderFailure: unrendered }) => !unrendered)
  const obstacles = [
    ...(loaded.obstacles ?? []),
    ...((wasChecked ? undefined : await preflight?.obstacles(source, loaded, paired)) ?? []),
  ]
  if (obstacles.length === 0) return planOf(cluster, scope, request)
  const blocked = planWithOnly(obstacles.map((finding) => masked(finding, cluster.secrets.mask)))
  if (depth === 'early' || loaded.obstacles?.length) return blocked
  // Whoever may not write still gets to see the changes.
  const shown = await unlessForbidden(
    planOf(cluster, scope, { ...request, readOnly: true, preflight: undefined }),
  )
  if (!shown) return blocked
  return {
    ...shown,
    findings: [...blocked.findings, ...shown.findings],
    earlyBlockers: [...blocked.earlyBlockers, ...shown.earlyBlockers],
  }
}

async function planOf(
  cluster: Cluster,
  { loaded, paired, releases, untouched }: Scope,
  request: PlanRequest,
): Promise<Plan> {
  const { depth, preflight, reviewed, earlier, choose } = request
  const { secrets } = cluster
  const { discovery } = loaded
  const unchanged = unchangedObjects(releases)
  const ofProject = partitionRemedies(
    request.ofProject ?? { declared: [], waivers: [] },
    unchanged,
    discovery,
  )
  const declared = [...(request.declared ?? []), ...ofProject.declared]
  const waivers = [...(request.waivers ?? []), ...ofProject.waivers]
  const conclude = (findings: Finding[], ofRules: Finding[]): Finding[] =>
    [
      ...withWaivers(findings, waivers, discovery),
      ...withWaivers(ofRules, waivers, discovery).map((it) =>
        request.ofProject ? withLinesToPaste(it, unchanged) : it,
      ),
    ].map((finding) => masked(finding, secrets.mask))
  const judged = (rules: ChangeRule[], changeSet: ChangeSet): Judgement =>
    judge(changeSet, { rules, context: ruleContextOf(cluster), declared, choose })

  const unpredicted = changeSetOf(loaded, paired)
  const early = planWithOnly(conclude([], judged(EARLY_RULES, unpredicted).findings))
  if (depth === 'early') return { ...early, ...unpredicted, depth, releases, predicted: paired }

  loaded.adaptTo?.(paired)
  const suspected = driftIn(untouched)
  const [predicted, drift] = await awaitAll([
    cluster.predict(loaded, paired, {
      ...request,
      settled: earlier?.isDisturbed ? [] : earlier?.plan.predicted,
    }),
    request.readOnly || request.skipPreview ? Promise.resolve(suspected) : cluster.confirmDrift(suspected),
  ])
  secrets.addFrom(manifestsIn(predicted.changes))
  const own = loaded.foresee?.(predicted) ?? { changes: predicted.changes, remedies: [] }
  const rules = CHANGE_RULES.filter(({ needsCluster }) => !needsCluster || !predicted.isOffline)
  const whole = await cluster.follow(
    loaded,
    { ...predicted, changes: own.changes },
    { ...request, settle: (changeSet) => judged(rules, changeSet).changeSet.changes },
  )
  await whole.survey.complete(
    () => judged(rules, whole),
    (questions) => cluster.answer(whole, questions),
  )

  // What differs between two renders is random. It binds no reviewed plan, and in a Secret it is a finding.
  const review = (secondRenders: Map<Unit, Unit>): Judgement & { departures: Departure[] } => {
    const judgement = judged(rules, { ...whole, changes: withVolatile(whole.changes, secondRenders) })
    const changes = judgement.changeSet.changes.filter(
      newSince(earlier && [...earlier.plan.changes, ...earlier.plan.followed.changes]),
    )
    return { ...judgement, departures: reviewed ? departuresFrom(reviewed, changes, secrets) : [] }
  }
  const first = review(new Map())
  const suspects = [
    ...first.changeSet.changes.filter(changesSecretValue),
    ...first.departures.map(({ change }) => change),
  ]
  const secondRenders = await renderAgain(loaded, unitsOf(suspects))
  const {
    changeSet: final,
    departures,
    ...judgement
  } = secondRenders.size > 0 ? review(secondRenders) : first
  const changeSet = {
    ...final,
    units: loaded.units,
    changes: final.changes.filter((it) => !applicationOf(it)),
  }

  // Many a hook has the time or the revision in its name.
  const plainHooks = loaded.units.flatMap(({ hooks }) => hooks.map(asCreation))
  const unreviewed = (hooks: Change[]): Departure[] =>
    reviewed ? unreviewedHooks(reviewed, hooks, secrets) : []
  const laterRenders = await renderAgain(
    loaded,
    unitsOf(unreviewed(plainHooks).map(({ change }) => change)),
    { isLater: true },
  )
  const hooks = withVolatile(plainHooks, new Map([...secondRenders, ...laterRenders]))

  const remedies = [...own.remedies, ...judgement.remedies]
  const findings = [
    ...(reviewed ? unreviewedWork(reviewed, releases, remedies, secrets) : []),
    ...(reviewed ? noLongerFollowed(reviewed, final.unfollowed) : []),
    ...[...unreviewed(hooks), ...departures].map(({ finding }) => finding),
    ...((await preflight?.ofOwnWork(remedies, changeSet.changes)) ?? []),
    ...(loaded.findings ?? []),
  ]
  const { deployer } = loaded
  return {
    ...changeSet,
    depth,
    findings: conclude(findings, judgement.findings),
    earlyBlockers: early.earlyBlockers,
    releases,
    drift,
    hooks,
    followed: { units: final.units.filter(isFollowed), changes: final.changes.filter(applicationOf) },
    remedies,
    unusedRemedies: [
      ...unmatchedRemedies(declared, remedies),
      ...unusedAcceptances(ofProject.waivers, [...findings, ...judgement.findings], discovery),
      ...ofProject.idle,
    ],
    deployer,
    tasks: deployer ? tasksFor(deployer, changeSet, remedies, request.recordedAs) : [],
    mandate: {
      accepted: waivers.filter(({ remedy }) => remedy === 'accept'),
      declared,
      reviewedDeletions: reviewed && deletionsIn(reviewed),
    },
    predicted: predicted.changes,
  }
}

function planWithOnly(findings: Finding[]): Plan {
  return {
    ...changeSetOf({ discovery: new Discovery([]), units: [] }, []),
    depth: 'none',
    findings,
    earlyBlockers: findings.filter(isBlocker),
    releases: [],
    drift: [],
    hooks: [],
    followed: { units: [], changes: [] },
    remedies: [],
    unusedRemedies: [],
    deployer: undefined,
    tasks: [],
    mandate: { accepted: [], declared: [] },
    predicted: [],
  }
}

async function renderAgain(
  loaded: Loaded,
  units: Unit[],
  options = { isLater: false },
): Promise<Map<Unit, Unit>> {
  return units.length > 0 && loaded.renderAgain ? loaded.renderAgain(units, options) : new Map()
}

/** An Application has had its second render by now. */
function unitsOf(changes: Change[]): Unit[] {
  return [...new Set(changes.flatMap(({ desired }) => desired?.unit ?? []))].filter((it) => !isFollowed(it))
}
