import { isDeepStrictEqual } from 'node:util'
import { distance } from 'fastest-levenshtein'
import { imageBaseName } from '../../../objects/image.ts'
import { isKind, isService } from '../../../objects/kinds.ts'
import { selects } from '../../../objects/labels.ts'
import { idOf, type Manifest } from '../../../objects/object.ts'
import { podSelectorOf } from '../../../objects/service.ts'
import { textsAt } from '../../../objects/value-at.ts'
import { keepsPodsRunning, podLabelsOf, podTemplateOf } from '../../../objects/workload.ts'
import { cached } from '../../../util/lazy.ts'
import { unitOf } from '../../model/change.ts'
import type { FutureState, ObjectTimeline } from './future-state.ts'

// Relations ask for these once for each pair of links, which a chart that renames all its objects has many of.
const successors = new WeakMap<ObjectTimeline, ObjectTimeline[]>()
const programs = new WeakMap<Manifest, string[]>()
const nextWorkloads = new WeakMap<FutureState, WeakMap<Manifest, Manifest[]>>()

/** Returns the object itself if it stays, or else the new objects that seem to take its place. */
export function successorsOf(object: ObjectTimeline, future: FutureState): ObjectTimeline[] {
  if (object.last) return [object]
  return cached(successors, object, () => {
    const candidates = future.created.filter((fresh) => succeeds(fresh, object, future))
    // Many workloads may run one image, so the nearest name decides among those.
    const gaps = candidates.map(({ id }) =>
      podTemplateOf(object.now) ? distance(id.name, object.id.name) : 0,
    )
    const least = Math.min(...gaps)
    return candidates.filter((_, index) => gaps[index] === least)
  })
}

/** Returns what an object will be after the sync: itself if the sync leaves it alone, or else its successors. */
export function nextStatesOf(object: Manifest, future: FutureState): Manifest[] {
  const timeline = future.known(idOf(object))
  return timeline ? successorsOf(timeline, future).flatMap(({ last }) => last ?? []) : [object]
}

function succeeds(
  fresh: ObjectTimeline,
  { id: old, now: was, change }: ObjectTimeline,
  future: FutureState,
): boolean {
  const { id, last } = fresh
  if (!was || !last || !(isKind(id, old) || (keepsPodsRunning(was) && keepsPodsRunning(last)))) return false
  const isOfSameUnit = change !== undefined && unitOf(change) === fresh.change?.desired?.unit
  if (id.namespace !== old.namespace) return isOfSameUnit && id.name === old.name
  if (isService(old)) return selectsSamePods(was, last, future)
  if (!podTemplateOf(was)) return isOfSameUnit
  return id.name === old.name || (runsMainOf(was, last) && runsMainOf(last, was))
}

/** Whether a Service after the sync selects the Pods that another one selects now, or their successors. */
export function selectsSamePods(old: Manifest, next: Manifest, future: FutureState): boolean {
  const [before, after] = [podSelectorOf(old), podSelectorOf(next)]
  if (!before || !after) return false
  const workloads = cached(
    cached(nextWorkloads, future, () => new WeakMap()),
    old,
    () =>
      future
        .touchedOf(future.workloadKinds())
        .filter(
          ({ id, now }) =>
            now &&
            id.namespace === old.metadata.namespace &&
            selects({ matchLabels: before }, podLabelsOf(now)),
        )
        .flatMap((workload) => successorsOf(workload, future).flatMap(({ last }) => last ?? [])),
  )
  return (
    isDeepStrictEqual(before, after) ||
    workloads.some((it) => selects({ matchLabels: after }, podLabelsOf(it)))
  )
}

/** Whether one workload runs the image of the other's first container. */
function runsMainOf(one: Manifest, other: Manifest): boolean {
  const programsOf = (workload: Manifest): string[] =>
    cached(programs, workload, () =>
      textsAt(podTemplateOf(workload), 'spec.containers.image').map(imageBaseName),
    )
  return programsOf(one).includes(programsOf(other)[0] ?? '')
}
