import type { RecordSize } from '../helm/record-format.ts'
import type { History } from '../helm/records.ts'
import type { Rendered } from '../helmfile/render/output.ts'
import { hookEventsOf } from '../helmfile/render/output.ts'
import type { DeclaredRelease } from '../helmfile/state.ts'
import type { Discovery } from '../kube/discovery.ts'
import type { Resource } from '../kube/resource.ts'
import { definitionIn } from '../objects/crd.ts'
import { marksOf, withMetadata } from '../objects/helm-marks.ts'
import type { Manifest, NamespacedName, ObjectId } from '../objects/object.ts'
import { idOf, keyOf, kindKeyOf } from '../objects/object.ts'
import type { ForeignCrd } from '../releases/foreign-crds.ts'

/** The state that Helm is to bring about: a helmfile's render, or earlier revisions. */
export interface DesiredState {
  discovery: Discovery
  /** In the order in which Helm gets to them. */
  releases: Release[]
}

export interface Release extends NamespacedName {
  action: 'install' | 'upgrade' | 'uninstall' | 'rollback'
  /** Its entry in the helmfile. Two files may each have one for the same release. */
  declaration?: DeclaredRelease
  chartVersion?: string
  history: History | undefined
  objects: DesiredObject[]
  /** The manifests on record, from which Helm works out what to delete. Each has its namespace. */
  previous: Manifest[]
  /** The `crds/` on record. */
  previousCrds: Manifest[]
  previousHooks: Manifest[]
  /** The copies in its `crds/` that are left out of `objects`. */
  foreignCrds?: ForeignCrd[]
  settings: ReleaseSettings
  recordSize?: RecordSize
  /** Why its objects are unknown, if they are. */
  unrendered?: string
}

export interface ReleaseSettings {
  serverSide: boolean
  /** Helm 4 takes over what Helm wrote client-side. It does that once, as a release changes over. */
  absorbsOwnUpdates: boolean
  forcesConflicts: boolean
  takesOwnership: boolean
  isAtomic: boolean
  createsNamespace: boolean
  runsHooks: boolean
  waits: boolean
  timeout: string | undefined
  /** Helm 3's `--force`, which sends the whole object. */
  replaces: boolean
  reinstallsIfForbidden: boolean
  /** This Helm takes an object whose apiVersion changes for a new one, and deletes the old: the very same. */
  dropsOldApiVersions: boolean
  /** It has `installed: false`, as against being uninstalled by a rollback. */
  isUninstallAskedFor: boolean
  /** Hooks or other releases run first, and may create things that no chart shows. */
  hasPrerequisites: boolean
  helmfileHooks: DeclaredRelease['hooks']
}

export const PLAIN_SETTINGS: ReleaseSettings = {
  serverSide: false,
  absorbsOwnUpdates: false,
  forcesConflicts: false,
  takesOwnership: false,
  isAtomic: false,
  createsNamespace: false,
  runsHooks: true,
  waits: false,
  timeout: undefined,
  replaces: false,
  reinstallsIfForbidden: false,
  dropsOldApiVersions: false,
  isUninstallAskedFor: false,
  hasPrerequisites: false,
  helmfileHooks: [],
}

/** An object that a release applies. Its manifest has the namespace that it will land in. */
export interface DesiredObject extends Rendered {
  id: ObjectId
  release: Release
  /** Its kind in the manifest's version, or else in any that is served. Undefined if its CRD has yet to arrive. */
  resource: Resource | undefined
}

export type ReleaseDraft = Omit<Release, 'objects'> & { objects: Rendered[] }

/** Puts each object where it will land. */
export function targetOf(discovery: Discovery, drafts: ReleaseDraft[]): DesiredState {
  const scopes = new Map(
    drafts
      .flatMap(({ objects }) => objects.flatMap(({ manifest }) => definitionIn(manifest) ?? []))
      .map((definition) => [kindKeyOf(definition), definition.namespaced]),
  )
  const placed = (manifest: Manifest, fallback: string): Manifest => {
    const isNamespaced =
      resourceFor(discovery, manifest)?.namespaced ?? scopes.get(kindKeyOf(idOf(manifest))) ?? true
    const { namespace, ...rest } = manifest.metadata
    return { ...manifest, metadata: isNamespaced ? { ...rest, namespace: namespace || fallback } : rest }
  }
  const releases = drafts.map((draft) => {
    const place = (manifest: Manifest): Manifest => placed(manifest, draft.namespace)
    const release: Release = {
      ...draft,
      objects: [],
      previous: draft.previous.map(place),
      previousCrds: draft.previousCrds.map(place),
    }
    release.objects = draft.objects.map((object) => {
      const manifest = place(object.manifest)
      return { ...object, manifest, id: idOf(manifest), release, resource: resourceFor(discovery, manifest) }
    })
    return release
  })
  return { discovery, releases }
}

/** A release that this run does not touch. */
export function bystander({ name, namespace }: NamespacedName): Release {
  const nothing = { objects: [], previous: [], previousCrds: [], previousHooks: [] }
  return { name, namespace, action: 'upgrade', history: undefined, settings: PLAIN_SETTINGS, ...nothing }
}

/** The release's manifest of the object in Helm's record. */
export function onRecord({ previous }: Release, id: ObjectId): Manifest | undefined {
  return previous.find(
    (manifest) => manifest.metadata.name === id.name && keyOf(idOf(manifest)) === keyOf(id),
  )
}

export function hookOnRecord({ previousHooks }: Release, id: ObjectId): Manifest | undefined {
  return previousHooks.find(({ kind, metadata }) => kind === id.kind && metadata.name === id.name)
}

export function resourceFor(discovery: Discovery, manifest: Manifest): Resource | undefined {
  return discovery.find(manifest) ?? discovery.versionsOf(idOf(manifest))[0]
}

export function objectsOf({ releases }: DesiredState): DesiredObject[] {
  return releases.flatMap(({ objects }) => objects)
}

/** What is in the charts' `crds/` folders, once each. */
export function crdsOf(target: DesiredState): DesiredObject[] {
  const crds = objectsOf(target).filter(({ origin }) => origin === 'crds')
  return [...new Map(crds.map((crd) => [keyOf(crd.id), crd])).values()]
}

/** Applied as `helm`, by Helm 4 or, for `crds/`, by shipstep. */
export function isServerSide({ origin, release }: DesiredObject): boolean {
  return origin === 'crds' || release.settings.serverSide
}

/** The manifest as Helm sends it. */
export function asSent({ manifest, origin, release }: DesiredObject): Manifest {
  return origin === 'crds' ? manifest : withMetadata(manifest, marksOf(release))
}

/** The chart's hooks that this run will start, with their events. */
export function hooksOf({ action, objects, settings }: Release): { event: string; hook: DesiredObject }[] {
  const occasion = action === 'uninstall' ? 'delete' : action
  const hooks = settings.runsHooks ? objects.filter(({ origin }) => origin === 'hook') : []
  return ['pre', 'post']
    .map((when) => `${when}-${occasion}`)
    .flatMap((event) =>
      hooks.filter(({ manifest }) => hookEventsOf(manifest).includes(event)).map((hook) => ({ event, hook })),
    )
}

export function renderedNamespace(target: DesiredState, name: string): DesiredObject | undefined {
  return objectsOf(target).find(({ id }) => id.group === '' && id.kind === 'Namespace' && id.name === name)
}

/** The namespaces that Helm's --create-namespace will apply, which it does on a first install. */
export function namespacesCreatedByHelm({ releases }: DesiredState): string[] {
  const creating = releases.filter(
    ({ action, settings }) => action === 'install' && settings.createsNamespace,
  )
  return [...new Set(creating.map(({ namespace }) => namespace))]
}

/** Helm upgrades from the last deployed revision, or else from one that has failed or been superseded. */
export function isStuck(history: History | undefined): boolean {
  if (!history) return false
  const { latest, current } = history
  return (
    latest.status.startsWith('pending-') || !['deployed', 'failed', 'superseded'].includes(current.status)
  )
}
