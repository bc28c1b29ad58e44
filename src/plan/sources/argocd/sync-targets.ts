import { type Application, listedResources, syncOptionsOf } from '../../../clients/argocd/application.ts'
import { isExcluded } from '../../../clients/argocd/settings.ts'
import { getsTracking, withTracking } from '../../../clients/argocd/tracking.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import type { LocatedManifest } from '../../../objects/manifests/parse.ts'
import { describeObject, idOf, keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import { listOf } from '../../../util/text.ts'
import { namespacePlacer, type UnitDraft, unitsFromDrafts } from '../../diff/placement.ts'
import type { Rendered } from '../../model/unit.ts'
import { ArgoApplier } from './applier.ts'
import { classifyManifest, waveOf } from './hooks.ts'
import { NotFollowed } from './not-followed.ts'
import type { ArgoCdSetup } from './setup.ts'
import type { FollowedApplication } from './unit.ts'

/** The cluster and the settings with which Argo CD's controller processes a render. */
export interface Controller extends ArgoCdSetup {
  discovery: Discovery
  /** What Applications call this cluster. */
  clusterNames: string[]
}

/** The objects of a render, as Argo CD's controller would sync them. */
export interface SyncTargets {
  /** The distinct objects, in wave order, with their namespaces and tracking metadata. */
  objects: Rendered[]
  /** The keys of the objects that Argo CD lists but never syncs. */
  skipped: Set<string>
}

export function syncTargets(
  manifests: LocatedManifest[],
  application: Application,
  controller: Controller,
): SyncTargets {
  const { discovery, settings, tracking, clusterNames } = controller
  const destination = application.spec.destination.namespace ?? ''
  const place = namespacePlacer(
    discovery,
    manifests.map(({ manifest }) => manifest),
  )
  const byKey = new Map<string, LocatedManifest>()
  for (const located of manifests) {
    const manifest = place(located.manifest, destination)
    if (manifest.metadata.namespace === '')
      throw new NotFollowed(
        `${describeObject(idOf(manifest))} has no namespace`,
        "Give it one, or the Application's destination.",
      )
    const marked = getsTracking(located.manifest) ? withTracking(manifest, tracking, destination) : manifest
    if (!isExcluded(settings, idOf(manifest), clusterNames))
      byKey.set(keyOf(idOf(manifest)), { ...located, manifest: marked })
  }
  const objects = [...byKey.values()].flatMap((located) => {
    const origin = classifyManifest(located.manifest)
    return origin ? [{ ...located, origin }] : []
  })
  return {
    objects: objects.sort((one, other) => waveOf(one.manifest) - waveOf(other.manifest)),
    skipped: new Set([...byKey].flatMap(([key, { manifest }]) => (classifyManifest(manifest) ? [] : key))),
  }
}

/**
 * Throws unless a render has the objects that Argo CD lists. Comparing names catches most plugins, though no
 * difference in a field.
 */
export function assertSameAsListed({ objects, skipped }: SyncTargets, live: Application): void {
  const rendered = objects.filter(({ origin }) => origin === 'template').map(({ manifest }) => idOf(manifest))
  const listed = listedResources(live).filter((it) => !it.requiresPruning && !skipped.has(keyOf(it)))
  const lacking = (some: ObjectId[], others: ObjectId[]): string => {
    const keys = new Set(others.map(keyOf))
    return listOf(some.filter((it) => !keys.has(keyOf(it))).map(describeObject), 3)
  }
  const [missing, extra] = [lacking(listed, rendered), lacking(rendered, listed)]
  if (!missing && !extra) return
  if (!live.status?.resources)
    throw new NotFollowed(
      'Argo CD has not listed its objects, so a render of it cannot be checked',
      'See its conditions with `kubectl describe`, and plan again once Argo CD has read its source.',
    )
  const differences = [missing && `lacks ${missing}`, extra && `also has ${extra}`].filter(Boolean)
  throw new NotFollowed(
    `a render of its live spec does not give the objects in its status.resources: it ${differences.join(', and ')}`,
  )
}

/** Returns a manifest with only the object's identity, or none if its kind is no longer served. */
export function stubManifest(discovery: Discovery, id: ObjectId): Manifest[] {
  const { kind, name, namespace } = id
  return discovery
    .versionsOf(id)
    .slice(0, 1)
    .map(({ apiVersion }) => ({ apiVersion, kind, metadata: { name, namespace } }))
}

type UnitDetails = Pick<FollowedApplication, 'action' | 'release' | 'hasSelfHeal' | 'onlyIf'> &
  Partial<
    Pick<
      UnitDraft<FollowedApplication>,
      | 'objects'
      | 'previous'
      | 'previousHooks'
      | 'chart'
      | 'previousChart'
      | 'revisions'
      | 'isFailing'
      | 'missingProject'
    >
  >

export function applicationUnit(
  application: Application,
  { discovery, settings, tracking }: Controller,
  details: UnitDetails,
): FollowedApplication {
  const { name, namespace = '' } = application.metadata
  const draft: UnitDraft<FollowedApplication> = {
    kind: 'application',
    name,
    namespace,
    applier: new ArgoApplier(application, settings, tracking),
    needs: details.release ? [details.release] : [],
    objects: [],
    previous: [],
    previousCrds: [],
    previousHooks: [],
    revisions: [],
    destination: application.spec.destination.namespace,
    createsNamespace: syncOptionsOf(application).includes('CreateNamespace=true'),
    // Another Application may create the kinds and namespaces, and Argo CD retries until then.
    mayBeProvided: ['kinds', 'namespaces'],
    ...details,
  }
  return unitsFromDrafts(discovery, [draft])[0] as FollowedApplication
}
