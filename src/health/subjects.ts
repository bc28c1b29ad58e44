import pLimit from 'p-limit'
import type { Change } from '../changes/change.ts'
import { isDeleted, unitOf } from '../changes/change.ts'
import type { Unit } from '../changes/unit.ts'
import { placedId } from '../changes/unit.ts'
import type { Revision } from '../helm/records.ts'
import { readHistory, recordStorage } from '../helm/records.ts'
import { isCrd } from '../objects/crd.ts'
import type { NamespacedName, ObjectId } from '../objects/object.ts'
import { idFromKey, idOf, keyOf, labelOf } from '../objects/object.ts'
import type { Session } from '../session/session.ts'
import type { Baseline } from '../state/baselines.ts'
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
export function subjectsOf(unit: Unit): Subject[] {
  const templates = unit.objects.filter(({ origin }) => origin === 'template').map(({ id }) => id)
  return templatesOf(unit, [...unit.previous.map(idOf), ...templates])
}

/** Of changes that have been observed, and so have the names that Helm has really used. */
export function subjectsIn(changes: Change[]): Subject[] {
  return changes.flatMap((change): Subject[] => {
    const { id, before, after, desired } = change
    const unit = unitOf(change)
    if (!unit) return []
    if (desired?.origin === 'template' && (after ?? before)) return templatesOf(unit, [id])
    return mayLinger(change) ? [{ release: labelOf(unit), id, role: 'leaving' }] : []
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

/** The objects of each release's newest revision, which is undefined if it is not installed. */
export async function readSubjects(
  { kube, env, concurrency, secrets }: Session,
  releases: NamespacedName[],
): Promise<{ release: NamespacedName; revision: Revision | undefined; subjects: Subject[] }[]> {
  const discovery = await kube.discover()
  return pLimit(concurrency).map(releases, async (release) => {
    const revision = (await readHistory(kube, recordStorage(env), release))?.latest
    const manifests = (await revision?.content())?.templates() ?? []
    secrets.addFrom(manifests)
    const ids = manifests.map((manifest) => placedId(discovery, manifest, release.namespace))
    return { release, revision, subjects: templatesOf(release, ids) }
  })
}

/** Each once. The last mention wins. */
export function distinctSubjects(subjects: Subject[]): Subject[] {
  return [...new Map(subjects.map((subject) => [keyOf(subject.id), subject])).values()]
}

function templatesOf(release: NamespacedName, ids: ObjectId[]): Subject[] {
  return ids.filter(hasHealth).map((id) => ({ release: labelOf(release), id, role: 'template' }))
}
