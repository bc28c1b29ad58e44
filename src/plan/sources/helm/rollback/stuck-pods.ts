import pLimit from 'p-limit'
import { unlessForbidden } from '../../../../clients/kube/api-error.ts'
import type { Discovery } from '../../../../clients/kube/discovery.ts'
import type { Pod } from '../../../../health/health.ts'
import { isUnready } from '../../../../health/kinds/pods.ts'
import type { Workload } from '../../../../health/kinds/rollout.ts'
import { isCoveredByRollingUpdate, revisionOf } from '../../../../health/kinds/stateful-set.ts'
import { HealthReader } from '../../../../health/reader.ts'
import { PODS, STATEFUL_SETS } from '../../../../objects/kinds.ts'
import {
  idOf,
  keyOf,
  type LiveObject,
  type NamespacedName,
  namespacedName,
  type ObjectId,
} from '../../../../objects/object.ts'
import type { Session } from '../../../../state/session.ts'
import type { ChangeSet } from '../../../diff/change-set.ts'
import { placedId } from '../../../diff/placement.ts'
import { hasNewTemplate } from '../../../diff/rollout.ts'
import { type Change, newChange } from '../../../model/change.ts'
import { type Release, releasesIn, untouchedRelease } from '../release.ts'
import type { RollbackTargets } from './revisions.ts'

// A live StatefulSet with its Pods. It replaces no Pod while one is unready, so a rollback has to delete the broken Pod
// itself.

export interface LiveStatefulSet {
  release: NamespacedName
  live: LiveObject & Workload
  /** The Pods, or undefined if they may not be listed. */
  pods: Pod[] | undefined
}

/** A StatefulSet that a rollback takes away from these revisions of its template. */
export interface StuckStatefulSet {
  release: Release
  id: ObjectId
  revisions: string[]
  /** The unready Pods of those revisions, as of the plan. */
  stuck: Pod[]
}

export async function readLiveStatefulSets(
  session: Session,
  discovery: Discovery,
  sets: RollbackTargets['sets'],
): Promise<LiveStatefulSet[]> {
  const { kube, readConcurrency } = session
  const reader = new HealthReader(session, discovery)
  const found = await pLimit(readConcurrency).map(sets, async ({ release, manifest }) => {
    const reading = kube.get<LiveStatefulSet['live']>(
      STATEFUL_SETS,
      placedId(discovery, manifest, release.namespace),
    )
    const live = await unlessForbidden(reading)
    return live?.status?.updateRevision ? [{ release, live, pods: await reader.readPods(live) }] : []
  })
  return found.flat()
}

export function stuckStatefulSets(
  sets: LiveStatefulSet[],
  changeSet: Pick<ChangeSet, 'changes' | 'units'>,
): StuckStatefulSet[] {
  return sets.flatMap(({ release, live, pods = [] }) => {
    const id = idOf(live)
    const change = changeSet.changes.find((it) => keyOf(it.id) === keyOf(id))
    const { currentRevision, updateRevision = '' } = live.status ?? {}
    const isGoingBack = change !== undefined && hasNewTemplate(change)
    // The current revision is the last that was rolled out whole, and so most likely the one to go back to.
    const isAbandoned = (revision: string | undefined): boolean =>
      isGoingBack ? revision === updateRevision || revision !== currentRevision : revision !== updateRevision
    const set = (change?.after as LiveStatefulSet['live'] | undefined) ?? live
    const stuck = pods.filter(
      (pod) => isUnready(pod) && isCoveredByRollingUpdate(set, pod) && isAbandoned(revisionOf(pod)),
    )
    const revisions = [
      ...new Set([
        ...(isGoingBack ? [updateRevision] : []),
        ...stuck.flatMap((pod) => revisionOf(pod) ?? []),
      ]),
    ]
    const unit =
      releasesIn(changeSet).find((it) => namespacedName(it) === namespacedName(release)) ??
      untouchedRelease(release)
    return revisions.length > 0 ? { release: unit, id, revisions, stuck } : []
  })
}

/** Returns the change for a stuck Pod, which the rollback deletes and its controller creates again. */
export function podReplacement({ release, id }: StuckStatefulSet, { metadata }: Pod): Change {
  return {
    ...newChange({ group: '', kind: 'Pod', namespace: id.namespace, name: metadata.name }, 'v1', undefined),
    action: 'recreate',
    causedBy: id,
    removal: { unit: release, cause: 'rolled-back', resource: PODS, isKept: false, precedesReapply: true },
  }
}
