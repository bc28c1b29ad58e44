import pLimit from 'p-limit'
import { isApplication } from '../clients/argocd/application.ts'
import { readHistory, recordStorage } from '../clients/helm/records.ts'
import { parseApiPath } from '../clients/kube/resource.ts'
import { isCrd } from '../objects/kinds.ts'
import {
  idFromKey,
  idOf,
  keyOf,
  type NamespacedName,
  namespacedName,
  type ObjectId,
} from '../objects/object.ts'
import { type Change, isDeleted, unitOf } from '../plan/diff/change.ts'
import { placedId, type Unit } from '../plan/diff/unit.ts'
import { applicationOf } from '../plan/sources/argocd/followed.ts'
import { addRecordedSecrets } from '../plan/sources/helm/secret-values.ts'
import type { Baseline } from '../state/baselines.ts'
import type { Ledger } from '../state/ledger-format.ts'
import type { Session } from '../state/session/session.ts'
import { hasHealth } from './judge.ts'

/** An object whose health is of interest. */
export interface Subject {
  /** As `namespace/name`. */
  release: string
  id: ObjectId
  /** Only a `template` has to exist. One that is `leaving` counts only while it is being deleted. */
  role: 'template' | 'hook' | 'owned' | 'leaving'
}

/** What a unit has now, and what it will have. */
export function subjectsOfUnit(unit: Unit): Subject[] {
  const templates = unit.objects.filter(({ origin }) => origin === 'template').map(({ id }) => id)
  return templatesOf(unit, [...unit.previous.map(idOf), ...templates])
}

/** The Applications that a release changes through its own. Argo CD does not count their health towards their parent's. */
export function childApplicationsIn(followed: Change[]): Subject[] {
  return followed.flatMap((change) => {
    const { id, action, desired, proviso } = change
    const release = applicationOf(change)?.release
    return release && isApplication(id) && desired && action !== 'none' && !proviso
      ? templatesOf(release, [id])
      : []
  })
}

/** Of changes that have been observed. What Helm has not `written` under its planned name, and never existed, is left out. */
export function subjectsIn(changes: Change[], written: string[]): Subject[] {
  const names = new Set(written.map((path) => parseApiPath(path)?.name))
  return changes.flatMap((change): Subject[] => {
    const { id, before, after, desired } = change
    const unit = unitOf(change)
    if (!unit) return []
    if (desired?.origin === 'template' && (after ?? before ?? names.has(id.name)))
      return templatesOf(unit, [id])
    return mayLinger(change) ? [{ release: namespacedName(unit), id, role: 'leaving' }] : []
  })
}

/** Whether it is deleted, and a finalizer may hold it. */
export function mayLinger(change: Change): boolean {
  const { id, before, desired } = change
  const isHeld = Boolean(before?.metadata.finalizers?.length) || isCrd(id) || id.kind === 'Namespace'
  return isDeleted(change) && !desired && isHeld
}

export function leavingIn(baselines: Baseline[]): Subject[] {
  return baselines.flatMap(({ release, leaving }) =>
    leaving.map((key): Subject => ({ release, id: idFromKey(key), role: 'leaving' })),
  )
}

/** The objects of each release's newest revision. Its secrets are noted too, since Events may quote them. */
export async function readSubjects(
  session: Session,
  releases: NamespacedName[],
  { secretSources }: Pick<Ledger, 'secretSources'>,
): Promise<Subject[]> {
  const { kube, env, concurrency, secrets } = session
  if (releases.length === 0) return []
  const discovery = await kube.discover()
  const subjects = await pLimit(concurrency).map(releases, async (release) => {
    const { latest } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const manifests = (await latest?.content())?.templates() ?? []
    secrets.addFrom(manifests)
    await addRecordedSecrets(session, secretSources[namespacedName(release)], [latest])
    return templatesOf(
      release,
      manifests.map((manifest) => placedId(discovery, manifest, release.namespace)),
    )
  })
  return subjects.flat()
}

/** Each once. The last mention wins. */
export function distinctSubjects(subjects: Subject[]): Subject[] {
  return [...new Map(subjects.map((subject) => [keyOf(subject.id), subject])).values()]
}

function templatesOf(release: NamespacedName, ids: ObjectId[]): Subject[] {
  return ids.filter(hasHealth).map((id) => ({ release: namespacedName(release), id, role: 'template' }))
}
