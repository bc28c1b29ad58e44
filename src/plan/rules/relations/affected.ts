import { isDeepStrictEqual } from 'node:util'
import { SERVICES } from '../../../objects/kinds.ts'
import { type LabelSelector, selects } from '../../../objects/labels.ts'
import { type GroupKind, keyOf, type Manifest } from '../../../objects/object.ts'
import { podSelectorOf } from '../../../objects/service.ts'
import { hasPods, podLabelsOf } from '../../../objects/workload.ts'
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

export function selectsPodsOf(selector: LabelSelector | undefined, workload: Manifest | undefined): boolean {
  return selector !== undefined && hasPods(workload) && selects(selector, podLabelsOf(workload))
}

export const serviceSelectorOf: SelectorOf = (service) => {
  const matchLabels = podSelectorOf(service)
  return matchLabels && { matchLabels }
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

/** Finds the Services that select a workload's Pods now. */
export function servicesOf({ id, now }: ObjectTimeline, future: FutureState): ObjectTimeline[] {
  const matches = (service: Manifest): boolean => selectsPodsOf(serviceSelectorOf(service), now)
  return future.search([SERVICES], { namespace: id.namespace, topic: `serves ${keyOf(id)}`, matches })
    .timelines
}
