import { AUTOSCALERS, groupKind, isKind, SCALED_OBJECTS } from '../../../objects/kinds.ts'
import type { LabelSelector } from '../../../objects/labels.ts'
import { describeObject, idOf, keyOf, type Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { hasPods, podsIn, replicasOf } from '../../../objects/workload.ts'
import { refersTo } from '../future-state/references.ts'
import type { Snapshot } from '../future-state/snapshot.ts'
import { alters, changesSelection, selectedBy, selecting, specOf, workloadsSelectedBy } from './affected.ts'
import { type Link, placeAmong, type Relation, relationRule } from './relation.ts'

const BUDGETS = groupKind('PodDisruptionBudget', 'policy')

interface Eviction extends Link {
  budgets: Manifest[]
}

/** A workload's Pods can be evicted, once all are healthy. */
const canBeEvicted: Relation<Eviction> = {
  subjectsOf(changed, future) {
    const { id, now, last } = changed
    if (isKind(id, BUDGETS))
      return last && alters(changed, specOf) ? workloadsSelectedBy(changed, selectorOf, future) : []
    if (!now || !hasPods(now)) return []
    return !last ||
      replicasOf(last) < replicasOf(now) ||
      changesSelection(changed, BUDGETS, selectorOf, future)
      ? [changed]
      : []
  },
  linksOf(workload, cluster) {
    // A drain leaves a DaemonSet's Pods alone.
    if (!hasPods(workload) || workload.kind === 'DaemonSet') return []
    const budgets = cluster.find([BUDGETS], selecting(workload, selectorOf))
    // The API server refuses to evict a Pod that has more than one budget.
    const isBroken = budgets.length > 1 || budgets.some((it) => allowedDisruptions(it, cluster) < 1)
    return [{ key: 'eviction', isBroken, budgets }]
  },
}

export const blocksEviction = relationRule(
  'blocks-eviction',
  canBeEvicted,
  ({ subject, lost: [first], causes }) => {
    const budgets = first?.broken?.budgets.map(idOf) ?? []
    if (budgets.length === 0) return undefined
    const names = budgets.map(describeObject).join(' and ')
    return {
      ...placeAmong(causes, budgets),
      severity: 'warning',
      message: `${names} will ${budgets.length > 1 ? 'overlap, and so ' : ''}let no Pod of ${describeObject(subject.id)} be evicted, so a drain of its node will hang`,
      fix:
        budgets.length > 1
          ? 'Keep only one budget for those Pods.'
          : 'Give the budget maxUnavailable: 1 in place of its present limit, or run more replicas than its minAvailable.',
    }
  },
)

function selectorOf(budget: Manifest | undefined): LabelSelector | undefined {
  return (valueAt(budget, ['spec', 'selector']) ?? undefined) as LabelSelector | undefined
}

/** Counts as the disruption controller does, which rounds percentages up, and allows nothing if no limit is set. */
function allowedDisruptions(budget: Manifest, cluster: Snapshot): number {
  const [minAvailable, maxUnavailable] = ['minAvailable', 'maxUnavailable'].map(
    (it) => valueAt(budget, ['spec', it]) ?? undefined,
  )
  if (minAvailable === undefined) return podsIn(maxUnavailable ?? 0, 1, Math.ceil)
  const total = cluster
    .workloads(selectedBy(budget, selectorOf))
    .reduce((sum, workload) => sum + expectedPods(workload, cluster), 0)
  return total - podsIn(minAvailable, total, Math.ceil)
}

/** An autoscaler raises the replicas to its minimum. */
function expectedPods(workload: Manifest, cluster: Snapshot): number {
  const id = idOf(workload)
  const autoscalers = cluster.find([AUTOSCALERS, SCALED_OBJECTS], {
    namespace: id.namespace,
    topic: keyOf(id),
    matches: (it) => refersTo(it, id),
  })
  return Math.max(
    replicasOf(workload),
    ...autoscalers.map((it) =>
      Number(valueAt(it, ['spec', 'minReplicas']) ?? valueAt(it, ['spec', 'minReplicaCount']) ?? 1),
    ),
  )
}
