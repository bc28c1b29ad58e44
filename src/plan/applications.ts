import { isDeepStrictEqual } from 'node:util'
import pLimit from 'p-limit'
import { isApplicationOrSet, LOCAL_CLUSTER } from '../clients/argocd/application.ts'
import { withoutEmpties } from '../clients/argocd/status.ts'
import { hasStatus } from '../clients/kube/api-error.ts'
import { parseCrd } from '../objects/crd.ts'
import { describeObject, keyOf } from '../objects/object.ts'
import type { Session } from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { withLazyFolder } from '../util/temporary.ts'
import { listOf } from '../util/text.ts'
import { awaitAll } from '../util/time.ts'
import type { Cluster, PredictionOptions } from './cluster.ts'
import { type Change, manifestsIn } from './diff/change.ts'
import { withVolatile } from './diff/volatile.ts'
import { readWebhookFacts } from './diff/webhooks.ts'
import { withoutDryRun } from './offline.ts'
import type { ChangeSet } from './rules/change-set.ts'
import {
  type ApplicationChange,
  applicationChanges,
  readUnfollowedStakes,
} from './sources/argocd/application-changes.ts'
import {
  type FollowContext,
  type Followed,
  followApplication,
  followPruning,
} from './sources/argocd/follow.ts'
import { NotFollowed } from './sources/argocd/not-followed.ts'
import { applyArgoCdRules, respectIgnoredFields } from './sources/argocd/outcome.ts'
import { ChartClient } from './sources/argocd/render/charts.ts'
import { Clones } from './sources/argocd/render/clones.ts'
import type { Repositories } from './sources/argocd/render/render.ts'
import type { Loaded } from './sources/source.ts'

const MAX_DEPTH = 5
const APPLICATIONS_AT_ONCE = 4
// Argo CD may well have rights that the user lacks.
const IS_DENIED = /is forbidden: user ".*" (cannot |.*is attempting to grant RBAC)/is

export interface FollowOptions extends PredictionOptions {
  /** Gives each change its final action, since a remedy may keep an Application from being deleted. */
  settle(changeSet: ChangeSet): Change[]
}

type Additions = Pick<ChangeSet, 'units' | 'changes' | 'unfollowed'>

/** One generation of Applications, and all that comes before it. */
interface Level {
  session: Session
  cluster: Cluster
  repositories: Repositories
  options: FollowOptions
  known: ChangeSet
}

/** Adds what Argo CD will do about the Applications among the changes, and then about those among its own changes. */
export async function withApplications(
  session: Session,
  cluster: Cluster,
  { deployer, hasApplications }: Loaded,
  own: ChangeSet,
  options: FollowOptions,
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
      const level = { session, cluster, repositories, options, known }
      const settled = options.settle(known).slice(known.changes.length - newest.changes.length)
      const adding = applicationChanges(settled, newest.units, { evenIfUnchanged: hasApplications }).flatMap(
        (lead) => {
          const twin = first.get(keyOf(lead.id))
          first.set(keyOf(lead.id), twin ?? lead)
          if (twin && isDeepStrictEqual(withoutEmpties(twin.next?.spec), withoutEmpties(lead.next?.spec)))
            return []
          return limit(() => additionsFor(level, lead, obstacleTo(twin, depth)))
        },
      )
      newest = joined(await awaitAll(adding))
      known = { ...known, ...joined([known, newest]) }
    }
    return known
  })
  return {
    ...all,
    // A file may declare an Application that its parent renders too.
    changes: all.changes.filter(
      ({ id, file }) => !file || !all.changes.some((it) => it.desired && keyOf(it.id) === keyOf(id)),
    ),
    webhooks:
      all.units.length > own.units.length ? await readWebhookFacts(session.kube, all.changes) : own.webhooks,
  }
}

function obstacleTo(twin: ApplicationChange | undefined, depth: number): NotFollowed | undefined {
  if (twin)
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

function joined(parts: Additions[]): Additions {
  return {
    units: parts.flatMap(({ units }) => units),
    changes: parts.flatMap(({ changes }) => changes),
    unfollowed: parts.flatMap(({ unfollowed }) => unfollowed),
  }
}

/** Plain helmfile would go on, so what keeps shipstep from following an Application fails nothing. */
async function additionsFor(
  level: Level,
  lead: ApplicationChange,
  obstacle: NotFollowed | undefined,
): Promise<Additions> {
  const { session } = level
  const follower = followerOf(level, lead)
  const attempt = (following: Promise<Followed>): Promise<Additions | ShipstepError> =>
    following
      .then((followed) => predicted(level, lead, followed))
      .catch((error: unknown) => {
        session.signal().throwIfAborted()
        if (error instanceof ShipstepError) return error
        throw error
      })
  session.log.progress(`Following ${describeObject(lead.id)}`)
  const result = obstacle ?? (await attempt(followApplication(follower, lead)))
  if (!(result instanceof ShipstepError)) return result

  const pruning = obstacle ? undefined : followPruning(follower, lead)
  const rest = pruning && (await attempt(pruning))
  const fix = hasStatus(result, 403)
    ? 'Ask for permission to read its objects.'
    : (result.hint ?? 'Plan again.')
  const unfollowed = [
    { id: lead.id, reason: result.message, fix, stakes: await readUnfollowedStakes(follower.home, lead) },
  ]
  return { units: [], changes: [], ...(rest instanceof ShipstepError ? {} : rest), unfollowed }
}

function followerOf({ session, repositories, known }: Level, { file }: ApplicationChange): FollowContext {
  const { kube, argocd, serverVersion } = session
  const home = file ? argocd.kube : kube
  const written = known.changes.filter(({ desired, action }) => desired && action !== 'none')
  return {
    ...repositories,
    home,
    destination: kube,
    discovery: known.discovery,
    kubeVersion: serverVersion,
    // What a chart renders is in this cluster, and so is the Argo CD that takes it.
    clusterNames: [...argocd.destinations, ...(file ? [] : LOCAL_CLUSTER)],
    definitions: written.flatMap(({ desired }) => parseCrd(desired?.manifest) ?? []),
    foreseen: (id) =>
      home === kube ? written.findLast((it) => keyOf(it.id) === keyOf(id))?.after : undefined,
  }
}

async function predicted(
  { cluster, options, known }: Level,
  lead: ApplicationChange,
  followed: Followed,
): Promise<Additions> {
  const { unit, project, leftovers, renderAgain, unseenEdits } = followed
  const own = { discovery: known.discovery, units: [unit] }
  // What stays behind, and did so before, is no news.
  const paired = (await cluster.pair(own, [])).filter(
    ({ id, drop }) => !(drop?.isKept && leftovers.has(keyOf(id))),
  )
  cluster.secrets.addFrom(manifestsIn(paired, own))
  respectIgnoredFields(unit, paired)
  const { changes: tried, repairs } = await cluster.predict(
    { ...own, units: [...known.units, unit] },
    paired,
    {
      ...options,
      settled: [],
      preceding: known.changes,
    },
  )
  const changes = tried.map((change): Change => {
    if (!IS_DENIED.test(change.refusal?.message ?? '')) return change
    const guess = withoutDryRun({ ...change, refusal: undefined }, repairs)
    return {
      ...guess,
      isUnjudged: guess.action !== 'none',
      uncertainty: 'this user may not send its dry run',
    }
  })
  const twin = changes.some(({ action }) => action !== 'none') ? await renderAgain?.() : undefined
  if (twin) cluster.secrets.addFrom(manifestsIn([], { ...own, units: [twin] }))
  const causedBy = unit.action === 'uninstall' ? lead.firstDeleted : undefined
  const edits = (await unseenEdits?.()) ?? []
  const unseen = {
    id: lead.id,
    reason: `this checkout differs from the branch that it deploys, in ${listOf(edits, 3)}, and the plan is of that branch`,
    fix: 'To plan what this checkout has, commit it, and move the local branch there: `git checkout -B BRANCH`.',
  }
  return {
    units: [unit],
    changes: applyArgoCdRules(unit, withVolatile(changes, new Map(twin && [[unit, twin]])), project).map(
      (it) => ({ ...it, causedBy }),
    ),
    unfollowed: edits.length > 0 ? [unseen] : [],
  }
}
