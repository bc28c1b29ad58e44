import pLimit from 'p-limit'
import { isApplication } from '../clients/argocd/application.ts'
import { readHistory, recordStorage } from '../clients/helm/records.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { parseApiPath } from '../clients/kube/resource.ts'
import { hasHealth } from '../health/assess.ts'
import type { ShippedCrd } from '../health/bystanders.ts'
import type { HealthTarget } from '../health/targets.ts'
import type { Difference } from '../objects/compare.ts'
import { parseCrd } from '../objects/crd.ts'
import { fieldPath, isWithin } from '../objects/fields/field-path.ts'
import { isCrd, isKind, isSecretOrConfigMap, WEBHOOK_CONFIGURATIONS } from '../objects/kinds.ts'
import { idOf, type Manifest, type NamespacedName, namespacedName, type ObjectId } from '../objects/object.ts'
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

/** Returns the CRDs among a release's manifests. */
export function shippedCrdsOf(release: NamespacedName, manifests: Manifest[]): ShippedCrd[] {
  return manifests
    .flatMap((it) => parseCrd(it) ?? [])
    .map((crd) => ({ release: namespacedName(release), crd }))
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
 * Reads the health targets and the CRDs from each release's newest revision. It also registers that revision's secrets, since
 * Events may quote them, and those of the `earlier` revisions before it.
 */
export async function readHealthTargets(
  session: Session,
  discovery: Discovery,
  releases: NamespacedName[],
  { secretSources }: Pick<Ledger, 'secretSources'>,
  { earlier = 0 } = {},
): Promise<{ targets: HealthTarget[]; crds: ShippedCrd[] }> {
  const { kube, env, readConcurrency, secrets } = session
  const recorded = await pLimit(readConcurrency).map(releases, async (release) => {
    const { latest, revisions = [] } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const content = await latest?.content()
    const manifests = content?.templates() ?? []
    const quotable = revisions.slice(0, 1 + earlier)
    for (const revision of quotable) secrets.addFrom((await revision.content()).templates())
    await addRecordedSecrets(session, secretSources[namespacedName(release)], quotable)
    const ids = manifests.map((manifest) => placedId(discovery, manifest, release.namespace))
    return {
      targets: deployedObjectTargets(release, ids),
      crds: shippedCrdsOf(release, [...manifests, ...(content?.crds() ?? [])]),
    }
  })
  return { targets: recorded.flatMap(({ targets }) => targets), crds: recorded.flatMap(({ crds }) => crds) }
}

/** Returns the ConfigMaps and Secrets whose content these changes have replaced. */
export function rewrittenFilesOf(changes: Change[]): ObjectId[] {
  const isContent = ({ path }: Difference): boolean =>
    ['data', 'binaryData'].some((key) => isWithin(path, fieldPath(key)))
  return changes.flatMap(({ id, action, fields }) =>
    isSecretOrConfigMap(id) && action !== 'create' && fields.some(isContent) ? id : [],
  )
}

function deployedObjectTargets(release: NamespacedName, ids: ObjectId[]): HealthTarget[] {
  return ids.flatMap((id): HealthTarget[] => {
    const role = isKind(id, ...WEBHOOK_CONFIGURATIONS) ? 'probe' : 'template'
    return role === 'probe' || hasHealth(id) ? [{ release: namespacedName(release), id, role }] : []
  })
}
