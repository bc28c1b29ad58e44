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
import type { Rendered, Unit } from '../../model/unit.ts'
import type { ApplicationChange } from './application-changes.ts'
import { NotFollowed, withoutLogins } from './not-followed.ts'
import {
  type ApplicationRender,
  type RenderRequest,
  type Repositories,
  renderApplication,
} from './render/render.ts'
import { type ArgoCdSetup, type Clusters, readSetup } from './setup.ts'
import { parseSources, validateApplication } from './spec.ts'
import {
  applicationUnit,
  assertSameAsListed,
  type Controller,
  type SyncTargets,
  stubManifest,
  syncTargets,
} from './sync-targets.ts'
import type { FollowedApplication } from './unit.ts'

export interface FollowContext extends Clusters, Repositories, Pick<Controller, 'clusterNames'> {
  kubeVersion: string
  /** The CRDs that the plan brings before Argo CD renders. */
  definitions: CrdSpec[]
}

export interface Followed
  extends Pick<ArgoCdSetup, 'project'>,
    Partial<Pick<ApplicationRender, 'unseenEdits'>> {
  unit: FollowedApplication
  /** The keys of the objects that had already left Git before this run. */
  leftovers: Set<string>
  /** Renders the Application a second time, to find random values. It is undefined if there is no chart. */
  renderAgain?: () => Promise<FollowedApplication>
}

const MANUAL_SYNC = 'somebody syncs its Application'

/**
 * Renders an Application and returns it as a unit. It throws `NotFollowed` if shipstep cannot render it as Argo CD
 * would.
 */
export async function followApplication(
  context: FollowContext,
  change: ApplicationChange,
): Promise<Followed> {
  if (!isApplication(change.id))
    throw new NotFollowed(
      'it is an ApplicationSet',
      'Write out the Applications that it generates, and plan those with --application.',
    )
  const [live, next] = [change.live, change.next].map((it) => it && validateApplication(it))
  if (!live || next) return followSync(context, { ...change, live, next: next as Application })
  return followWithoutRender(context, change, live, { action: 'uninstall', going: listedResources(live) })
}

/**
 * Returns the unit of an Application that only turns auto-prune on. What it prunes is in its status, so it needs no
 * render.
 */
export function followPruning(
  context: FollowContext,
  change: ApplicationChange,
): Promise<Followed> | undefined {
  const { live, next } = change
  if (
    !isApplication(change.id) ||
    !live ||
    !next ||
    hasAutoPrune(live) ||
    !hasAutoPrune(next) ||
    !hasSameSources(live, next)
  )
    return undefined
  const going = listedResources(live).filter(({ requiresPruning }) => requiresPruning)
  return going.length > 0
    ? followWithoutRender(context, change, validateApplication(next), { action: 'upgrade', going })
    : undefined
}

async function followWithoutRender(
  context: FollowContext,
  { live, release, onlyIf }: ApplicationChange,
  application: Application,
  { action, going }: { action: Unit['action']; going: ObjectId[] },
): Promise<Followed> {
  const controller = await readController(context, application, live)
  const previous = going.flatMap((id) => stubManifest(context.discovery, id))
  const unit = applicationUnit(application, controller, {
    action,
    release,
    onlyIf,
    previous,
    hasSelfHeal: hasSelfHeal(live),
  })
  return { unit, project: undefined, leftovers: new Set() }
}

async function followSync(
  context: FollowContext,
  change: ApplicationChange & { next: Application },
): Promise<Followed> {
  const { live, next, release } = change
  const { discovery } = context
  if (next.spec.sourceHydrator || live?.spec.sourceHydrator)
    throw new NotFollowed('it uses the source hydrator')
  const sources = parseSources(next.spec)
  const controller = await readController(context, next, live)
  const requestOf = (
    { metadata, spec }: Application,
    definitions: CrdSpec[],
  ): Omit<RenderRequest, 'sources'> => ({
    name: metadata.name,
    instanceName: controller.tracking.instanceName,
    project: spec.project || 'default',
    namespace: spec.destination.namespace ?? '',
    kubeVersion: context.kubeVersion,
    kinds: discovery.kindsAfter(discovery.changesBy(definitions)),
  })

  let request = { ...requestOf(next, context.definitions), sources }
  let rendering = await renderApplication(context, request)
  // Argo CD renders the chart again once its own CRDs exist, so do the same.
  const own = rendering.manifests.flatMap(({ manifest }) => parseCrd(manifest) ?? [])
  const later = { ...requestOf(next, [...context.definitions, ...own]), sources }
  if (rendering.chart && !isDeepStrictEqual(later.kinds, request.kinds)) {
    request = later
    rendering = await renderApplication(context, request)
  }
  const old = live && (await renderLiveSpec(context, controller, withComparedSources(live), requestOf))

  const leftovers = live && hasAutoPrune(next) ? listedResources(live).filter((it) => it.requiresPruning) : []
  const unitFrom = ({ manifests, chart, revisions }: ApplicationRender): FollowedApplication => {
    const targets = syncTargets(manifests, next, controller)
    const { objects, skipped } = targets
    const before = (origin: Rendered['origin']): Manifest[] =>
      (old?.objects ?? []).flatMap((it) => (it.origin === origin ? it.manifest : []))
    const previous = [...before('template'), ...leftovers.flatMap((id) => stubManifest(discovery, id))]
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
      hasSelfHeal: hasSelfHeal(live),
      onlyIf:
        change.onlyIf ?? (willAutoSync(change, targets, old?.revisions, revisions) ? undefined : MANUAL_SYNC),
    })
  }
  return {
    unit: unitFrom(rendering),
    project: controller.project,
    leftovers: new Set(leftovers.map(keyOf)),
    unseenEdits: rendering.unseenEdits,
    renderAgain: rendering.chart && (async () => unitFrom(await renderApplication(context, request))),
  }
}

/**
 * Renders the live spec at the revisions that Argo CD last compared, and checks that this gives the objects which Argo
 * CD lists.
 */
async function renderLiveSpec(
  context: FollowContext,
  controller: Controller,
  live: Application,
  requestOf: (application: Application, definitions: CrdSpec[]) => Omit<RenderRequest, 'sources'>,
): Promise<SyncTargets & ApplicationRender> {
  const { revision, revisions } = live.status?.sync ?? {}
  const rendering = await renderApplication(context, {
    ...requestOf(live, []),
    sources: parseSources(live.spec),
    revisions: live.spec.sources?.length ? revisions : [revision],
  }).catch((error: unknown) => {
    throw error instanceof NotFollowed
      ? new NotFollowed(
          `its live spec cannot be rendered to check shipstep's renderer, as ${error.message}`,
          error.hint,
        )
      : error
  })
  const targets = syncTargets(rendering.manifests, live, controller)
  assertSameAsListed(targets, live)
  return { ...rendering, ...targets }
}

/** Returns the Application with the sources that its status was computed from, which may be those of an earlier spec. */
function withComparedSources(live: Application): Application {
  const { source, sources, destination = live.spec.destination } = live.status?.sync?.comparedTo ?? {}
  return source?.repoURL || sources?.length
    ? { ...live, spec: { ...live.spec, source, sources, destination } }
    : live
}

async function readController(
  context: FollowContext,
  application: Application,
  live: Application | undefined,
): Promise<Controller> {
  const { discovery, clusterNames } = context
  const elsewhere = [application, live].find((it) => it && !deploysTo(it, clusterNames))
  if (elsewhere) {
    const { server, name } = elsewhere.spec.destination
    throw new NotFollowed(
      `it deploys to another cluster, ${withoutLogins(server || name || 'which it does not name')}`,
      'If that is this cluster, pass it as --argocd-destination.',
    )
  }
  return { ...(await readSetup(context, { ...application, status: live?.status })), discovery, clusterNames }
}

/**
 * Whether Argo CD will sync without being asked. Auto-sync never empties an Application unless allowed, and without
 * self-heal it syncs each revision once.
 */
function willAutoSync(
  { live, next }: ApplicationChange & { next: Application },
  { objects, skipped }: SyncTargets,
  oldRevisions: ApplicationRender['revisions'] | undefined,
  revisions: ApplicationRender['revisions'],
): boolean {
  if (next.operation?.sync) return true
  const automated = autoSyncOf(next)
  if (!automated || (objects.length + skipped.size === 0 && !automated.allowEmpty)) return false
  const isAsBefore =
    live?.status?.operationState?.phase === 'Succeeded' &&
    isDeepStrictEqual(withoutEmpties(live.spec), withoutEmpties(next.spec)) &&
    isDeepStrictEqual(oldRevisions, revisions)
  return !isAsBefore || hasSelfHeal(next)
}

function hasSelfHeal(application: Application | undefined): boolean {
  return Boolean(application && autoSyncOf(application)?.selfHeal)
}

function hasSameSources({ spec: one }: Application, { spec: other }: Application): boolean {
  return isDeepStrictEqual(
    [one.source, one.sources, one.destination],
    [other.source, other.sources, other.destination],
  )
}
