import { isDeepStrictEqual } from 'node:util'
import { imageBaseName } from '../../../objects/image.ts'
import { isKind, isService } from '../../../objects/kinds.ts'
import { selects } from '../../../objects/labels.ts'
import type { Manifest } from '../../../objects/object.ts'
import { podSelectorOf } from '../../../objects/service.ts'
import { textsAt } from '../../../objects/value-at.ts'
import { keepsPodsRunning, podLabelsOf, podTemplateOf } from '../../../objects/workload.ts'
import { unitOf } from '../../model/change.ts'
import type { FutureState, ObjectTimeline } from './future-state.ts'

/** Returns the object itself if it stays, or else the new objects that seem to take its place. */
export function successorsOf(object: ObjectTimeline, future: FutureState): ObjectTimeline[] {
  return object.last ? [object] : future.created.filter((fresh) => succeeds(fresh, object, future))
}

function succeeds(
  fresh: ObjectTimeline,
  { id: old, now: was, change }: ObjectTimeline,
  future: FutureState,
): boolean {
  const { id, last } = fresh
  if (!was || !(isKind(id, old) || (keepsPodsRunning(was) && keepsPodsRunning(last)))) return false
  const isOfSameUnit = change !== undefined && unitOf(change) === fresh.change?.desired?.unit
  if (id.namespace !== old.namespace) return isOfSameUnit && id.name === old.name
  if (isService(old)) return selectsSamePods(was, last, future)
  if (!podTemplateOf(was)) return isOfSameUnit
  return id.name === old.name || (runsMainOf(was, last) && runsMainOf(last, was))
}

/** Whether a Service after the sync selects the Pods that another one selects now, or their successors. */
export function selectsSamePods(old: Manifest, next: Manifest | undefined, future: FutureState): boolean {
  const [before, after] = [podSelectorOf(old), podSelectorOf(next)]
  const isSelected = (matchLabels: typeof before, workload: Manifest | undefined): boolean =>
    keepsPodsRunning(workload) && selects({ matchLabels }, podLabelsOf(workload))
  if (!before || !after) return false
  return (
    isDeepStrictEqual(before, after) ||
    future.touched.some(
      (workload) =>
        workload.id.namespace === old.metadata.namespace &&
        isSelected(before, workload.now) &&
        successorsOf(workload, future).some(({ last }) => isSelected(after, last)),
    )
  )
}

/** Whether one workload runs the image of the other's first container. */
function runsMainOf(one: Manifest | undefined, other: Manifest | undefined): boolean {
  const programsOf = (workload: Manifest | undefined): string[] =>
    textsAt(podTemplateOf(workload), 'spec.containers.image').map(imageBaseName)
  return programsOf(one).includes(programsOf(other)[0] ?? '')
}
