import type { Discovery } from '../../clients/kube/discovery.ts'
import { inNamespace } from '../../objects/cluster-scope.ts'
import { parseCrd } from '../../objects/crd.ts'
import type { Resource } from '../../objects/kinds.ts'
import { idOf, kindKeyOf, type Manifest, type ObjectId } from '../../objects/object.ts'
import type { Rendered, Unit } from '../model/unit.ts'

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

/** Returns the identity that a manifest will have in the cluster, where `fallback` is its unit's namespace. */
export function placedId(discovery: Discovery, manifest: Manifest, fallback: string): ObjectId {
  return idOf(namespacePlacer(discovery, [])(manifest, fallback))
}

export function resourceFor(discovery: Discovery, manifest: Manifest): Resource | undefined {
  return discovery.find(manifest) ?? discovery.versionsOf(idOf(manifest))[0]
}
