import { isDeepStrictEqual } from 'node:util'
import { type LabelSelector, selects } from '../../../objects/labels.ts'
import { type GroupKind, idOf, keyOf, type Manifest } from '../../../objects/object.ts'
import { podSelectorOf } from '../../../objects/service.ts'
import { hasPods, podLabelsOf } from '../../../objects/workload.ts'
import type { Search } from '../../diff/cluster-queries.ts'
import type { FutureState, ObjectTimeline } from '../future-state/future-state.ts'
import { successorsOf } from '../future-state/successors.ts'

// These tell which objects a change can affect, so that a relation reads only around those.

type Aspect = (object: Manifest | undefined) => unknown

/** Whether the sync changes this part of an object. */
export function alters({ now, last }: ObjectTimeline, aspect: Aspect): boolean {
  return !isDeepStrictEqual(aspect(now), aspect(last))
}

export const specOf: Aspect = (object) => object?.spec

/** Returns the selector of a policy or a budget, or undefined if it has none. */
export type SelectorOf = (object: Manifest | undefined) => LabelSelector | undefined

function selectsPodsOf(selector: LabelSelector | undefined, workload: Manifest | undefined): boolean {
  return selector !== undefined && hasPods(workload) && selects(selector, podLabelsOf(workload))
}

export const serviceSelectorOf: SelectorOf = (service) => {
  const matchLabels = podSelectorOf(service)
  return matchLabels && { matchLabels }
}

/** The search for the Services, policies or budgets that select a workload's Pods. */
export function selecting(workload: Manifest, selectorOf: SelectorOf): Omit<Search, 'kind'> {
  const labels = podLabelsOf(workload)
  const matches = (object: Manifest): boolean =>
    selectorOf(object) !== undefined && selects(selectorOf(object), labels)
  return { namespace: idOf(workload).namespace, topic: `selecting ${JSON.stringify(labels)}`, matches }
}

/** The search for the workloads whose Pods a Service, a policy or a budget selects. */
export function selectedBy(object: Manifest, selectorOf: SelectorOf): Omit<Search, 'kind'> {
  const selector = selectorOf(object)
  const matches = (workload: Manifest): boolean => selectsPodsOf(selector, workload)
  return { namespace: idOf(object).namespace, topic: `selected by ${JSON.stringify(selector)}`, matches }
}

/** Finds the workloads that an object selects, now or after the sync. */
export function workloadsSelectedBy(
  { id, now, last }: ObjectTimeline,
  selectorOf: SelectorOf,
  future: FutureState,
): ObjectTimeline[] {
  const matches = (workload: Manifest): boolean =>
    [now, last].some((it) => selectsPodsOf(selectorOf(it), workload))
  return future.search(future.workloadKinds(), { namespace: id.namespace, topic: keyOf(id), matches })
    .timelines
}

/** Whether the sync takes a workload's Pods into or out of the selection of some object of this kind. */
export function changesSelection(
  workload: ObjectTimeline,
  kind: GroupKind,
  selectorOf: SelectorOf,
  future: FutureState,
): boolean {
  const { id, now } = workload
  const heirs = successorsOf(workload, future)
  if (heirs.every(({ last }) => isDeepStrictEqual(podLabelsOf(now), podLabelsOf(last)))) return false
  const matches = (object: Manifest): boolean =>
    heirs.some(
      ({ last }) => selectsPodsOf(selectorOf(object), now) !== selectsPodsOf(selectorOf(object), last),
    )
  return (
    future.search([kind], { namespace: id.namespace, topic: `changes ${keyOf(id)}`, matches }).timelines
      .length > 0
  )
}
