import type { Discovery } from '../../clients/kube/discovery.ts'
import { inNamespace } from '../../objects/cluster-scope.ts'
import { parseCrd } from '../../objects/crd.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LocatedManifest } from '../../objects/manifests/parse.ts'
import {
  idOf,
  keyOf,
  kindKeyOf,
  type Manifest,
  type NamespacedName,
  type ObjectId,
} from '../../objects/object.ts'
import type { Applier } from './applier.ts'

/** What a source wants the cluster to hold. */
export interface DesiredState {
  discovery: Discovery
  /** The units, in the order in which they would be deployed one at a time. */
  units: Unit[]
  /** The units that stay as they are, since they have not changed. */
  skipped?: Unit[]
}

/** What is deployed as a whole, such as a release, or a set of plain manifests. */
export interface Unit extends NamespacedName {
  action: 'install' | 'upgrade' | 'uninstall' | 'rollback'
  applier: Applier
  /** The earlier units that must finish before this one starts, however many are deployed at once. */
  needs: Unit[]
  objects: DesiredObject[]
  /** The hooks that this run starts, once for each event. */
  hooks: Hook[]
  /**
   * The manifests that the unit applied last, each with its namespace. Its applier deletes those that it no longer
   * has.
   */
  previous: Manifest[]
  previousCrds: Manifest[]
  previousHooks: Manifest[]
  /** The default namespace of the unit's objects, if that is not its own. */
  destination?: string
  createsNamespace: boolean
  /**
   * What a hook or an earlier unit may create before this unit is deployed, though no manifest shows it. Its absence
   * is then no error.
   */
  mayBeProvided: ('kinds' | 'namespaces' | 'address-ranges' | 'objects')[]
  /** The unit starts a program, such as an operator, that may install CRDs for the units after it. */
  mayInstallCrds?: boolean
  /** Why the unit could not be rendered, if so. */
  renderFailure?: string
}

export interface Rendered extends LocatedManifest {
  /** Templates are applied in their unit's turn, hooks at their events, and `crds` before any unit. */
  origin: 'template' | 'hook' | 'crds'
}

/** An object that a unit applies. Its manifest has the namespace that it will land in. */
export interface DesiredObject extends Rendered {
  id: ObjectId
  unit: Unit
  /**
   * The object's kind in the manifest's version, or else in any served one. It is undefined if the CRD has yet to
   * arrive.
   */
  resource: Resource | undefined
}

export interface Hook extends DesiredObject {
  event: string
  /** The hook runs after its unit's other objects have been applied and deleted. */
  runsLast: boolean
  /** Whether the hook's delete policy removes an existing object before the hook runs, and the new one afterwards. */
  isDeletedBefore: boolean
  isDeletedAfter: boolean
}

export type UnitDraft<U extends Unit = Unit> = Omit<U, 'objects' | 'hooks'> & { objects: Rendered[] }

/** Turns drafts into units, giving each object its namespace, its identity and its resource. */
export function unitsFromDrafts<U extends Unit>(discovery: Discovery, drafts: UnitDraft<U>[]): U[] {
  const placeIn = namespacePlacer(
    discovery,
    drafts.flatMap(({ objects }) => objects.map(({ manifest }) => manifest)),
  )
  return drafts.map((draft) => {
    const place = (manifest: Manifest): Manifest => placeIn(manifest, draft.namespace)
    const unit = {
      ...draft,
      previous: draft.previous.map(place),
      previousCrds: draft.previousCrds.map(place),
      previousHooks: draft.previousHooks.map(place),
    } as U
    unit.objects = draft.objects.map((object) => {
      const manifest = place(object.manifest)
      return { ...object, manifest, id: idOf(manifest), unit, resource: resourceFor(discovery, manifest) }
    })
    unit.hooks = unit.applier.hooksOf(unit)
    return unit
  })
}

/** Gives a manifest a namespace if it names none, or takes it off if its kind has none. `all` may hold the CRD of its kind. */
export function namespacePlacer(
  discovery: Discovery,
  all: Manifest[],
): (manifest: Manifest, fallback: string) => Manifest {
  const scopes = new Map(
    all.flatMap((manifest) => parseCrd(manifest) ?? []).map((it) => [kindKeyOf(it), it.namespaced]),
  )
  return (manifest, fallback) => {
    const isNamespaced =
      resourceFor(discovery, manifest)?.namespaced ?? scopes.get(kindKeyOf(idOf(manifest))) ?? true
    return inNamespace(manifest, isNamespaced ? fallback : undefined)
  }
}

/** Whether the later unit starts only once the earlier is done, however many are deployed at once. */
export function waitsFor(later: Unit, earlier: Unit): boolean {
  const needed = new Set(later.needs)
  for (const unit of needed) for (const further of unit.needs) needed.add(further)
  return needed.has(earlier)
}

/** Returns the manifest that the unit last applied for this object. */
export function previousManifest({ previous }: Unit, id: ObjectId): Manifest | undefined {
  return previous.find(
    (manifest) => manifest.metadata.name === id.name && keyOf(idOf(manifest)) === keyOf(id),
  )
}

export function previousHook({ previousHooks }: Unit, id: ObjectId): Manifest | undefined {
  return previousHooks.find(({ kind, metadata }) => kind === id.kind && metadata.name === id.name)
}

export function resourceFor(discovery: Discovery, manifest: Manifest): Resource | undefined {
  return discovery.find(manifest) ?? discovery.versionsOf(idOf(manifest))[0]
}

/** Returns the identity that a manifest will have in the cluster, where `fallback` is its unit's namespace. */
export function placedId(discovery: Discovery, manifest: Manifest, fallback: string): ObjectId {
  return idOf(namespacePlacer(discovery, [])(manifest, fallback))
}

export function objectsOf({ units }: Pick<DesiredState, 'units'>): DesiredObject[] {
  return units.flatMap(({ objects }) => objects)
}

/** Returns the objects of all `crds/` folders, each once. They are applied before any unit. */
export function crdsOf(state: DesiredState): DesiredObject[] {
  const crds = objectsOf(state).filter(({ origin }) => origin === 'crds')
  return [...new Map(crds.map((crd) => [keyOf(crd.id), crd])).values()]
}

/** The hooks that this run will start, each object once. */
export function hooksToRun({ units }: DesiredState): Hook[] {
  const hooks = units.flatMap((unit) => unit.hooks)
  return [...new Map(hooks.toReversed().map((hook) => [keyOf(hook.id), hook])).values()].reverse()
}

export function isServerSide(object: DesiredObject): boolean {
  return object.unit.applier.isServerSide(object)
}

export function asSent(object: DesiredObject): Manifest {
  return object.unit.applier.asSent(object)
}

export function renderedNamespace(state: DesiredState, name: string): DesiredObject | undefined {
  return objectsOf(state).find(({ id }) => id.group === '' && id.kind === 'Namespace' && id.name === name)
}

/** The namespaces that the appliers create for their units. */
export function createdNamespaces({ units }: DesiredState): string[] {
  return [...new Set(units.filter((it) => it.createsNamespace).map((it) => it.destination ?? it.namespace))]
}
