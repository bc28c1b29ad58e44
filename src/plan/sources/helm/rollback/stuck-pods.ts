import pLimit from 'p-limit'
import { unlessForbidden } from '../../../../clients/kube/api-error.ts'
import type { Discovery } from '../../../../clients/kube/discovery.ts'
import type { Pod } from '../../../../health/health.ts'
import { isUnready } from '../../../../health/kinds/pods.ts'
import type { Workload } from '../../../../health/kinds/rollout.ts'
import { isInRollingUpdate, revisionOf } from '../../../../health/kinds/stateful-set.ts'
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
import { type Change, newChange } from '../../../diff/change.ts'
import { hasNewTemplate } from '../../../diff/rollout.ts'
import { placedId } from '../../../diff/unit.ts'
import type { ChangeSet } from '../../../rules/change-set.ts'
import { bystander, type Release, releasesIn } from '../release.ts'
import type { Way } from './way-back.ts'

// A StatefulSet's controller replaces no Pod while one is unready. So a rollback has to delete the Pod that it is for.

export interface LiveSet {
  release: NamespacedName
  live: LiveObject & Workload
  /** Undefined if they may not be listed. */
  pods: Pod[] | undefined
}

/** A StatefulSet that a rollback takes away from these revisions of its template. */
export interface AbandonedSet {
  release: Release
  id: ObjectId
  revisions: string[]
  /** As of the plan. */
  stuck: Pod[]
}

export async function readLiveSets(
  { kube, concurrency }: Session,
  discovery: Discovery,
  sets: Way['sets'],
): Promise<LiveSet[]> {
  const reader = new HealthReader(kube, discovery)
  const found = await pLimit(concurrency).map(sets, async ({ release, manifest }) => {
    const reading = kube.get<LiveSet['live']>(STATEFUL_SETS, placedId(discovery, manifest, release.namespace))
    const live = await unlessForbidden(reading)
    return live?.status?.updateRevision ? [{ release, live, pods: await reader.readPods(live) }] : []
  })
  return found.flat()
}

export function abandonedSets(
  sets: LiveSet[],
  changeSet: Pick<ChangeSet, 'changes' | 'units'>,
): AbandonedSet[] {
  return sets.flatMap(({ release, live, pods = [] }) => {
    const id = idOf(live)
    const change = changeSet.changes.find((it) => keyOf(it.id) === keyOf(id))
    const { currentRevision, updateRevision = '' } = live.status ?? {}
    const isGoingBack = change !== undefined && hasNewTemplate(change)
    // The current revision is the last that was rolled out whole, and so most likely the one to go back to.
    const isAbandoned = (revision: string | undefined): boolean =>
      isGoingBack ? revision === updateRevision || revision !== currentRevision : revision !== updateRevision
    const set = (change?.after as LiveSet['live'] | undefined) ?? live
    const stuck = pods.filter(
      (pod) => isUnready(pod) && isInRollingUpdate(set, pod) && isAbandoned(revisionOf(pod)),
    )
    const revisions = [
      ...new Set([
        ...(isGoingBack ? [updateRevision] : []),
        ...stuck.flatMap((pod) => revisionOf(pod) ?? []),
      ]),
    ]
    const unit =
      releasesIn(changeSet).find((it) => namespacedName(it) === namespacedName(release)) ?? bystander(release)
    return revisions.length > 0 ? { release: unit, id, revisions, stuck } : []
  })
}

/** Its controller creates it again. */
export function replacementOf({ release, id }: AbandonedSet, { metadata }: Pod): Change {
  return {
    ...newChange({ group: '', kind: 'Pod', namespace: id.namespace, name: metadata.name }, 'v1', undefined),
    action: 'recreate',
    causedBy: id,
    drop: { unit: release, cause: 'rolled-back', resource: PODS, isKept: false, comesFirst: true },
  }
}
