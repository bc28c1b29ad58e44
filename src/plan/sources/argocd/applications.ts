import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { isApplicationOrSet, LOCAL_CLUSTER } from '../../../clients/argocd/application.ts'
import { withoutEmpties } from '../../../clients/argocd/status.ts'
import { hasStatus } from '../../../clients/kube/api-error.ts'
import { parseCrd } from '../../../objects/crd.ts'
import { describeObject, keyOf } from '../../../objects/object.ts'
import type { Session } from '../../../state/session.ts'
import { ShipstepError } from '../../../util/errors.ts'
import { withLazyFolder } from '../../../util/temporary.ts'
import { listOf } from '../../../util/text.ts'
import { awaitAll } from '../../../util/time.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { withVolatile } from '../../diff/volatile.ts'
import { readWebhookFacts } from '../../diff/webhooks.ts'
import { type Change, manifestsIn } from '../../model/change.ts'
import type { DesiredState } from '../../model/unit.ts'
import { estimateWithoutDryRun } from '../manifests/estimate.ts'
import type { LoadedSource } from '../source.ts'
import { type ApplicationChange, applicationChanges, readUnfollowedImpact } from './application-changes.ts'
import { type FollowContext, type Followed, followApplication, followPruning } from './follow.ts'
import { NotFollowed } from './not-followed.ts'
import { applyArgoCdRules, respectIgnoredFields } from './outcome.ts'
import { ChartClient } from './render/charts.ts'
import { Clones } from './render/clones.ts'
import type { Repositories } from './render/render.ts'

const MAX_DEPTH = 5
const APPLICATIONS_AT_ONCE = 4
// Matches an RBAC refusal of the user's dry run. That is no fault of the object, since Argo CD may have permissions that
// the user lacks.
const IS_DENIED = /is forbidden: user ".*" (cannot |.*is attempting to grant RBAC)/is

/** The parts of planning that an Application's objects go through, like those of any other unit. */
export interface PlanCallbacks {
  pair(state: DesiredState): Promise<Change[]>
  predict(state: DesiredState, paired: Change[], preceding: Change[]): Promise<ChangeSet>
  /**
   * Applies the remedies and returns each change with its final action, since a remedy may keep an Application from
   * being deleted.
   */
  settle(changeSet: ChangeSet): Change[]
}

type Additions = Pick<ChangeSet, 'units' | 'changes' | 'unfollowed'>

/**
 * What is needed to plan one level of an app of apps. `known` has the run's own changes, and those of the levels
 * above.
 */
interface NestingLevel {
  session: Session
  repositories: Repositories
  planner: PlanCallbacks
  known: ChangeSet
}

/** Adds what Argo CD will do about the Applications among the changes, and then about those among its own changes. */
export async function followApplications(
  session: Session,
  { deployer, hasApplications }: LoadedSource,
  own: ChangeSet,
  planner: PlanCallbacks,
): Promise<ChangeSet> {
  const hasAny = ({ changes, units }: Additions): boolean =>
    [...changes, ...units.flatMap(({ hooks }) => hooks)].some(({ id }) => isApplicationOrSet(id))
  if (!(deployer || hasApplications) || !hasAny(own)) return own

  const all = await withLazyFolder('argocd', async (scratch) => {
    const repositories = {
      clones: new Clones(session, scratch, { isBeforePush: !deployer }),
      charts: new ChartClient(session, scratch, deployer?.helm.binary),
    }
    const first = new Map<string, ApplicationChange>()
    const limit = pLimit(APPLICATIONS_AT_ONCE)
    let [known, newest]: [ChangeSet, Additions] = [own, own]
    for (let depth = 1; hasAny(newest); depth++) {
      const level = { session, repositories, planner, known }
      const settled = planner.settle(known).slice(known.changes.length - newest.changes.length)
      const adding = applicationChanges(settled, newest.units, { evenIfUnchanged: hasApplications }).flatMap(
        (application) => {
          const duplicate = first.get(keyOf(application.id))
          first.set(keyOf(application.id), duplicate ?? application)
          if (
            duplicate &&
            isDeepStrictEqual(withoutEmpties(duplicate.next?.spec), withoutEmpties(application.next?.spec))
          )
            return []
          return limit(() => followOrReport(level, application, whyNotFollowed(duplicate, depth)))
        },
      )
      newest = mergeAdditions(await awaitAll(adding))
      known = { ...known, ...mergeAdditions([known, newest]) }
    }
    return known
  })
  return {
    ...all,
    // Drop the change of an Application from a file if its parent renders that Application too.
    changes: all.changes.filter(
      ({ id, file }) => !file || !all.changes.some((it) => it.desired && keyOf(it.id) === keyOf(id)),
    ),
    webhooks:
      all.units.length > own.units.length ? await readWebhookFacts(session, all.changes) : own.webhooks,
  }
}

function whyNotFollowed(duplicate: ApplicationChange | undefined, depth: number): NotFollowed | undefined {
  if (duplicate)
    return new NotFollowed(
      'it is declared twice, in different ways, and only the first is followed',
      'Declare it in one place.',
    )
  return depth > MAX_DEPTH
    ? new NotFollowed(
        `it is more than ${MAX_DEPTH} Applications deep`,
        'Plan it by itself, with --application.',
      )
    : undefined
}

function mergeAdditions(parts: Additions[]): Additions {
  return {
    units: parts.flatMap(({ units }) => units),
    changes: parts.flatMap(({ changes }) => changes),
    unfollowed: parts.flatMap(({ unfollowed }) => unfollowed),
  }
}

/** Follows one Application. If that fails it is reported as unfollowed, and the plan goes on, as plain helmfile would. */
async function followOrReport(
  level: NestingLevel,
  application: ApplicationChange,
  obstacle: NotFollowed | undefined,
): Promise<Additions> {
  const { session } = level
  const context = followContext(level, application)
  const attempt = (following: Promise<Followed>): Promise<Additions | ShipstepError> =>
    following
      .then((followed) => predictApplication(level, application, followed))
      .catch((error: unknown) => {
        session.signal().throwIfAborted()
        if (error instanceof ShipstepError) return error
        throw error
      })
  session.log.progress(`Following ${describeObject(application.id)}`)
  const result = obstacle ?? (await attempt(followApplication(context, application)))
  if (!(result instanceof ShipstepError)) return result

  const pruning = obstacle ? undefined : followPruning(context, application)
  const rest = pruning && (await attempt(pruning))
  const fix = hasStatus(result, 403)
    ? 'Ask for permission to read its objects.'
    : (result.hint ?? 'Plan again.')
  const unfollowed = [
    {
      id: application.id,
      reason: result.message,
      fix,
      impact: await readUnfollowedImpact(context.argoCdKube, application),
    },
  ]
  return { units: [], changes: [], ...(rest instanceof ShipstepError ? {} : rest), unfollowed }
}

function followContext(
  { session, repositories, known }: NestingLevel,
  { file }: ApplicationChange,
): FollowContext {
  const { kube, argocd, serverVersion } = session
  const argoCdKube = file ? argocd.kube : kube
  const written = known.changes.filter(({ desired, action }) => desired && action !== 'none')
  return {
    ...repositories,
    argoCdKube,
    destination: kube,
    discovery: known.discovery,
    kubeVersion: serverVersion,
    // An Application that a chart renders lives in this cluster, so `in-cluster` means this one.
    clusterNames: [...argocd.destinations, ...(file ? [] : LOCAL_CLUSTER)],
    definitions: written.flatMap(({ desired }) => parseCrd(desired?.manifest) ?? []),
    predictedObject: (id) =>
      argoCdKube === kube ? written.findLast((it) => keyOf(it.id) === keyOf(id))?.after : undefined,
  }
}

async function predictApplication(
  { session: { secrets }, planner, known }: NestingLevel,
  application: ApplicationChange,
  followed: Followed,
): Promise<Additions> {
  const { unit, project, leftovers, renderAgain, unseenEdits } = followed
  const own = { discovery: known.discovery, units: [unit] }
  // An object that was already left unpruned before this run is not a change.
  const paired = (await planner.pair(own)).filter(
    ({ id, removal }) => !(removal?.isKept && leftovers.has(keyOf(id))),
  )
  secrets.addFrom(manifestsIn(paired, own))
  respectIgnoredFields(unit, paired)
  const { changes: tried, repairs } = await planner.predict(
    { ...own, units: [...known.units, unit] },
    paired,
    known.changes,
  )
  const changes = tried.map((change): Change => {
    if (!IS_DENIED.test(change.refusal?.message ?? '')) return change
    const guess = estimateWithoutDryRun({ ...change, refusal: undefined }, repairs)
    const basis = guess.action === 'none' ? 'estimated' : 'unjudged'
    return { ...guess, prediction: { basis, reason: 'this user may not send its dry run' } }
  })
  const secondRender = changes.some(({ action }) => action !== 'none') ? await renderAgain?.() : undefined
  if (secondRender) secrets.addFrom(manifestsIn([], { ...own, units: [secondRender] }))
  const causedBy = unit.action === 'uninstall' ? application.firstDeleted : undefined
  const edits = (await unseenEdits?.()) ?? []
  const unseen = {
    id: application.id,
    reason: `this checkout differs from the branch that it deploys, in ${listOf(edits, 3)}, and the plan is of that branch`,
    fix: 'To plan what this checkout has, commit it, and move the local branch there: `git checkout -B BRANCH`.',
  }
  return {
    units: [unit],
    changes: applyArgoCdRules(
      unit,
      withVolatile(changes, new Map(secondRender && [[unit, secondRender]])),
      project,
    ).map((it) => ({ ...it, causedBy })),
    unfollowed: edits.length > 0 ? [unseen] : [],
  }
}
