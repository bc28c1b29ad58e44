import { isBuiltIn } from '../objects/kinds.ts'
import { idOf } from '../objects/object.ts'
import { listAt, textAt } from '../objects/value-at.ts'
import { keepsRunning } from './assess.ts'
import type { Observation } from './health.ts'

// Kubernetes cuts its timestamps to whole seconds.
const PRECISION_MS = 1000

/**
 * Returns the cluster's time at which an object last changed in a way that bears on its health: a Pod became ready, a
 * container started, or an operator set a condition. It is Infinity if that cannot be told.
 */
export function healthySince({ live, pods }: Observation): number {
  const id = idOf(live)
  if (keepsRunning(live))
    return pods ? Math.max(0, ...pods.map(({ status }) => lastChangeOf(status))) : Infinity
  return isBuiltIn(id.group) || !live.status ? 0 : lastChangeOf(live.status)
}

function lastChangeOf(status: unknown): number {
  const containers = ['initContainerStatuses', 'containerStatuses'].flatMap((key) => listAt(status, [key]))
  const transitions = listAt(status, ['conditions']).map((it) => textAt(it, ['lastTransitionTime']))
  const starts = containers.flatMap((it) => textAt(it, ['state', 'running', 'startedAt']) ?? [])
  const times = [...transitions, ...starts].map((time) => Date.parse(time ?? '') + PRECISION_MS || Infinity)
  return transitions.length > 0 ? Math.max(...times) : Infinity
}
