import { isDeepStrictEqual } from 'node:util'
import {
  type Application,
  autoSyncOf,
  deploysTo,
  hasAutoPrune,
  isApplication,
  listedResources,
} from '../../../clients/argocd/application.ts'
import { isFailing, withoutEmpties } from '../../../clients/argocd/status.ts'
import { type CrdSpec, parseCrd } from '../../../objects/crd.ts'
import { idOf, keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import type { Rendered, Unit } from '../../diff/unit.ts'
import type { FollowedApplication } from './followed.ts'
import { type Clusters, readSetup, type Setup } from './installation.ts'
import type { Lead } from './leads.ts'
import { NotFollowed, withoutLogins } from './not-followed.ts'
import { type Rendering, type RenderRequest, type Repositories, render } from './render.ts'
import { sourcesIn, validated } from './spec.ts'
import {
  applicationUnit,
  assertSameAsListed,
  type Controller,
  stubOf,
  type Targets,
  targetsOf,
} from './unit.ts'

export interface Follower extends Clusters, Repositories, Pick<Controller, 'clusterNames'> {
  kubeVersion: string
  /** The CRDs that the plan brings before Argo CD renders. */
  definitions: CrdSpec[]
}

export interface Followed extends Pick<Setup, 'project'>, Partial<Pick<Rendering, 'unseenEdits'>> {
  unit: FollowedApplication
  /** The keys of the objects that it had let go of before this run. */
  leftovers: Set<string>
  /** Undefined if no render of it can differ from another. */
  renderAgain?: () => Promise<FollowedApplication>
}

const MANUAL_SYNC = 'somebody syncs its Application'

/** The Application as a unit. Throws `NotFollowed` if that cannot be known. */
export async function follow(follower: Follower, lead: Lead): Promise<Followed> {
  if (!isApplication(lead.id))
    throw new NotFollowed(
      'it is an ApplicationSet',
      'Write out the Applications that it generates, and plan those with --application.',
    )
  const [live, next] = [lead.live, lead.next].map((it) => it && validated(it))
  if (!live || next) return followSync(follower, { ...lead, live, next: next as Application })
  return withoutRender(follower, lead, live, { action: 'uninstall', going: listedResources(live) })
}

/** What an Application will prune whatever its source gives, since only its policy changes. */
export function followPruning(follower: Follower, lead: Lead): Promise<Followed> | undefined {
  const { live, next } = lead
  if (
    !isApplication(lead.id) ||
    !live ||
    !next ||
    hasAutoPrune(live) ||
    !hasAutoPrune(next) ||
    !hasSameSources(live, next)
  )
    return undefined
  const going = listedResources(live).filter(({ requiresPruning }) => requiresPruning)
  return going.length > 0
    ? withoutRender(follower, lead, validated(next), { action: 'upgrade', going })
    : undefined
}

async function withoutRender(
  follower: Follower,
  { live, release, proviso }: Lead,
  application: Application,
  { action, going }: { action: Unit['action']; going: ObjectId[] },
): Promise<Followed> {
  const controller = await controllerOf(follower, application, live)
  const previous = going.flatMap((id) => stubOf(follower.discovery, id))
  const unit = applicationUnit(application, controller, {
    action,
    release,
    proviso,
    previous,
    healsItself: healsItself(live),
  })
  return { unit, project: undefined, leftovers: new Set() }
}

async function followSync(follower: Follower, lead: Lead & { next: Application }): Promise<Followed> {
  const { live, next, release } = lead
  const { discovery } = follower
  if (next.spec.sourceHydrator || live?.spec.sourceHydrator)
    throw new NotFollowed('it uses the source hydrator')
  const sources = sourcesIn(next.spec)
  const controller = await controllerOf(follower, next, live)
  const requestOf = (
    { metadata, spec }: Application,
    definitions: CrdSpec[],
  ): Omit<RenderRequest, 'sources'> => ({
    name: metadata.name,
    instanceName: controller.tracking.instanceName,
    project: spec.project || 'default',
    namespace: spec.destination.namespace ?? '',
    kubeVersion: follower.kubeVersion,
    kinds: discovery.kindsAfter(discovery.changesBy(definitions)),
  })

  let request = { ...requestOf(next, follower.definitions), sources }
  let rendering = await render(follower, request)
  // Argo CD renders it again once its own CRDs are there.
  const own = rendering.manifests.flatMap(({ manifest }) => parseCrd(manifest) ?? [])
  const later = { ...requestOf(next, [...follower.definitions, ...own]), sources }
  if (rendering.chart && !isDeepStrictEqual(later.kinds, request.kinds)) {
    request = later
    rendering = await render(follower, request)
  }
  const old = live && (await provenRender(follower, controller, asCompared(live), requestOf))

  const leftovers = live && hasAutoPrune(next) ? listedResources(live).filter((it) => it.requiresPruning) : []
  const unitFrom = ({ manifests, chart, revisions }: Rendering): FollowedApplication => {
    const targets = targetsOf(manifests, next, controller)
    const { objects, skipped } = targets
    const before = (origin: Rendered['origin']): Manifest[] =>
      (old?.objects ?? []).flatMap((it) => (it.origin === origin ? it.manifest : []))
    const previous = [...before('template'), ...leftovers.flatMap((id) => stubOf(discovery, id))]
    return applicationUnit(next, controller, {
      action: live ? 'upgrade' : 'install',
      release,
      objects,
      previous: previous.filter((it) => !skipped.has(keyOf(idOf(it)))),
      previousHooks: before('hook'),
      chart,
      previousChart: old?.chart,
      revisions,
      isFailing: live && isFailing(live),
      missingProject: controller.missingProject,
      healsItself: healsItself(live),
      proviso:
        lead.proviso ?? (syncsByItself(lead, targets, old?.revisions, revisions) ? undefined : MANUAL_SYNC),
    })
  }
  return {
    unit: unitFrom(rendering),
    project: controller.project,
    leftovers: new Set(leftovers.map(keyOf)),
    unseenEdits: rendering.unseenEdits,
    renderAgain: rendering.chart && (async () => unitFrom(await render(follower, request))),
  }
}

/** The live spec at the revisions that Argo CD has compared it at. */
async function provenRender(
  follower: Follower,
  controller: Controller,
  live: Application,
  requestOf: (application: Application, definitions: CrdSpec[]) => Omit<RenderRequest, 'sources'>,
): Promise<Targets & Rendering> {
  const { revision, revisions } = live.status?.sync ?? {}
  const rendering = await render(follower, {
    ...requestOf(live, []),
    sources: sourcesIn(live.spec),
    revisions: live.spec.sources?.length ? revisions : [revision],
  }).catch((error: unknown) => {
    throw error instanceof NotFollowed
      ? new NotFollowed(
          `its live spec cannot be rendered to check shipstep's renderer, as ${error.message}`,
          error.hint,
        )
      : error
  })
  const targets = targetsOf(rendering.manifests, live, controller)
  assertSameAsListed(targets, live)
  return { ...rendering, ...targets }
}

/** Its status may be about an earlier spec. */
function asCompared(live: Application): Application {
  const { source, sources, destination = live.spec.destination } = live.status?.sync?.comparedTo ?? {}
  return source?.repoURL || sources?.length
    ? { ...live, spec: { ...live.spec, source, sources, destination } }
    : live
}

async function controllerOf(
  follower: Follower,
  application: Application,
  live: Application | undefined,
): Promise<Controller> {
  const { discovery, clusterNames } = follower
  const elsewhere = [application, live].find((it) => it && !deploysTo(it, clusterNames))
  if (elsewhere) {
    const { server, name } = elsewhere.spec.destination
    throw new NotFollowed(
      `it deploys to another cluster, ${withoutLogins(server || name || 'which it does not name')}`,
      'If that is this cluster, pass it as --argocd-destination.',
    )
  }
  return { ...(await readSetup(follower, { ...application, status: live?.status })), discovery, clusterNames }
}

/** Auto-sync does not empty an Application unasked, and without self-heal it takes each revision once. */
function syncsByItself(
  { live, next }: Lead & { next: Application },
  { objects, skipped }: Targets,
  oldRevisions: Rendering['revisions'] | undefined,
  revisions: Rendering['revisions'],
): boolean {
  if (next.operation?.sync) return true
  const automated = autoSyncOf(next)
  if (!automated || (objects.length + skipped.size === 0 && !automated.allowEmpty)) return false
  const isAsBefore =
    live?.status?.operationState?.phase === 'Succeeded' &&
    isDeepStrictEqual(withoutEmpties(live.spec), withoutEmpties(next.spec)) &&
    isDeepStrictEqual(oldRevisions, revisions)
  return !isAsBefore || healsItself(next)
}

function healsItself(application: Application | undefined): boolean {
  return Boolean(application && autoSyncOf(application)?.selfHeal)
}

function hasSameSources({ spec: one }: Application, { spec: other }: Application): boolean {
  return isDeepStrictEqual(
    [one.source, one.sources, one.destination],
    [other.source, other.sources, other.destination],
  )
}
