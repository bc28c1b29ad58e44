import { type Application, listedResources, syncOptionsOf } from '../../../clients/argocd/application.ts'
import { isExcluded } from '../../../clients/argocd/settings.ts'
import { getsTracking, withTracking } from '../../../clients/argocd/tracking.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import type { LocatedManifest } from '../../../objects/manifests/parse.ts'
import { describeObject, idOf, keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import { listOf } from '../../../util/text.ts'
import { type Draft, placed, placer, type Rendered } from '../../diff/unit.ts'
import { ArgoApplier } from './applier.ts'
import type { FollowedApplication } from './followed.ts'
import { originOf, waveOf } from './hooks.ts'
import type { Setup } from './installation.ts'
import { NotFollowed } from './not-followed.ts'

/** What the controller needs beside a render. */
export interface Controller extends Setup {
  discovery: Discovery
  /** What Applications call this cluster. */
  clusterNames: string[]
}

/** A render, as the controller takes it. */
export interface Targets {
  /** In their namespaces, with their tracking metadata, by their waves, and each once. */
  objects: Rendered[]
  /** The keys of those that it lists, and never syncs. */
  skipped: Set<string>
}

export function targetsOf(
  manifests: LocatedManifest[],
  application: Application,
  controller: Controller,
): Targets {
  const { discovery, settings, tracking, clusterNames } = controller
  const destination = application.spec.destination.namespace ?? ''
  const place = placer(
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
    const origin = originOf(located.manifest)
    return origin ? [{ ...located, origin }] : []
  })
  return {
    objects: objects.sort((one, other) => waveOf(one.manifest) - waveOf(other.manifest)),
    skipped: new Set([...byKey].flatMap(([key, { manifest }]) => (originOf(manifest) ? [] : key))),
  }
}

/** The proof of a render: Argo CD has come to the same objects. It compares names, and so catches most plugins, but no field. */
export function assertSameAsListed({ objects, skipped }: Targets, live: Application): void {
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

/** For an object whose manifest is not known. Nothing if its kind is no longer served. */
export function stubOf(discovery: Discovery, id: ObjectId): Manifest[] {
  const { kind, name, namespace } = id
  return discovery
    .versionsOf(id)
    .slice(0, 1)
    .map(({ apiVersion }) => ({ apiVersion, kind, metadata: { name, namespace } }))
}

type Particulars = Pick<FollowedApplication, 'action' | 'release' | 'healsItself' | 'proviso'> &
  Partial<
    Pick<
      Draft<FollowedApplication>,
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
  particulars: Particulars,
): FollowedApplication {
  const { name, namespace = '' } = application.metadata
  const draft: Draft<FollowedApplication> = {
    name,
    namespace,
    applier: new ArgoApplier(application, settings, tracking),
    needs: particulars.release ? [particulars.release] : [],
    objects: [],
    previous: [],
    previousCrds: [],
    previousHooks: [],
    revisions: [],
    destination: application.spec.destination.namespace,
    createsNamespace: syncOptionsOf(application).includes('CreateNamespace=true'),
    // Another Application may bring them, and Argo CD tries again.
    mayBeGiven: ['kinds', 'namespaces'],
    ...particulars,
  }
  return placed(discovery, [draft])[0] as FollowedApplication
}
