import pLimit from 'p-limit'
import { isApplication } from '../clients/argocd/application.ts'
import { readHistory, recordStorage } from '../clients/helm/records.ts'
import { parseApiPath } from '../clients/kube/resource.ts'
import { hasHealth } from '../health/assess.ts'
import type { HealthTarget } from '../health/targets.ts'
import { type CrdSpec, parseCrd } from '../objects/crd.ts'
import { isCrd } from '../objects/kinds.ts'
import { idOf, type NamespacedName, namespacedName, type ObjectId } from '../objects/object.ts'
import { placedId } from '../plan/diff/placement.ts'
import { type Change, isDeleted, unitOf } from '../plan/model/change.ts'
import type { Unit } from '../plan/model/unit.ts'
import { applicationOf } from '../plan/sources/argocd/unit.ts'
import { addRecordedSecrets } from '../plan/sources/helm/secret-values.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { Session } from '../state/session.ts'

/** Returns the health targets among the objects that a unit has now, and those that it will have. */
export function healthTargetsOfUnit(unit: Unit): HealthTarget[] {
  const templates = unit.objects.filter(({ origin }) => origin === 'template').map(({ id }) => id)
  return deployedObjectTargets(unit, [...unit.previous.map(idOf), ...templates])
}

/** Returns the CRDs that a unit has, in its templates or in `crds/`. */
export function crdsOfUnit(unit: Unit): { release: string; crd: CrdSpec }[] {
  const crds = unit.objects.flatMap(({ manifest }) => parseCrd(manifest) ?? [])
  return crds.map((crd) => ({ release: namespacedName(unit), crd }))
}

/**
 * Returns the Applications that a release changes through an app of apps. Argo CD does not count their health towards
 * their parent's.
 */
export function childApplicationTargets(followed: Change[]): HealthTarget[] {
  return followed.flatMap((change) => {
    const { id, action, desired, onlyIf } = change
    const release = applicationOf(change)?.release
    return release && isApplication(id) && desired && action !== 'none' && !onlyIf
      ? deployedObjectTargets(release, [id])
      : []
  })
}

/**
 * Returns the health targets among observed changes. An object that never existed and that Helm has not `written` is
 * left out.
 */
export function healthTargetsOfChanges(changes: Change[], written: string[]): HealthTarget[] {
  const names = new Set(written.map((path) => parseApiPath(path)?.name))
  return changes.flatMap((change): HealthTarget[] => {
    const { id, before, after, desired } = change
    const unit = unitOf(change)
    if (!unit) return []
    if (desired?.origin === 'template' && (after ?? before ?? names.has(id.name)))
      return deployedObjectTargets(unit, [id])
    return mayBeHeldByFinalizer(change) ? [{ release: namespacedName(unit), id, role: 'leaving' }] : []
  })
}

/** Whether the change deletes an object that a finalizer may hold up. */
export function mayBeHeldByFinalizer(change: Change): boolean {
  const { id, before, desired } = change
  const isHeld = Boolean(before?.metadata.finalizers?.length) || isCrd(id) || id.kind === 'Namespace'
  return isDeleted(change) && !desired && isHeld
}

/**
 * Reads the health targets from each release's newest revision. It also registers that revision's secrets, since
 * Events may quote them.
 */
export async function readHealthTargets(
  session: Session,
  releases: NamespacedName[],
  { secretSources }: Pick<Ledger, 'secretSources'>,
): Promise<HealthTarget[]> {
  const { kube, env, readConcurrency, secrets } = session
  if (releases.length === 0) return []
  const discovery = await kube.discover()
  const targets = await pLimit(readConcurrency).map(releases, async (release) => {
    const { latest } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const manifests = (await latest?.content())?.templates() ?? []
    secrets.addFrom(manifests)
    await addRecordedSecrets(session, secretSources[namespacedName(release)], [latest])
    return deployedObjectTargets(
      release,
      manifests.map((manifest) => placedId(discovery, manifest, release.namespace)),
    )
  })
  return targets.flat()
}

function deployedObjectTargets(release: NamespacedName, ids: ObjectId[]): HealthTarget[] {
  return ids.filter(hasHealth).map((id) => ({ release: namespacedName(release), id, role: 'template' }))
}
