import { valueAt } from '../../objects/value-at.ts'
import type { Observation, Pod } from '../health.ts'
import { kubectlOnPod } from './pods.ts'
import type { Workload } from './rollout.ts'

/** Returns the name of the ControllerRevision that a StatefulSet's Pod was created from. */
export function revisionOf({ metadata }: Pod): string | undefined {
  return metadata.labels?.['controller-revision-hash']
}

export function ordinalOf({ metadata: { name } }: Pod): number {
  return Number(name.slice(name.lastIndexOf('-') + 1))
}

/**
 * Whether a rolling update would replace this Pod: the strategy is not OnDelete, and the Pod is not below the
 * partition.
 */
export function isCoveredByRollingUpdate({ kind, spec }: Pick<Workload, 'kind' | 'spec'>, pod: Pod): boolean {
  const { type, rollingUpdate } = spec.updateStrategy ?? {}
  const first = Number(valueAt(spec, ['ordinals', 'start']) ?? 0) + (rollingUpdate?.partition ?? 0)
  return kind === 'StatefulSet' && type !== 'OnDelete' && ordinalOf(pod) >= first
}

export function isOutdated(set: Workload, pod: Pod): boolean {
  return isCoveredByRollingUpdate(set, pod) && revisionOf(pod) !== set.status?.updateRevision
}

/**
 * Advises deleting the first stuck Pod. A StatefulSet replaces no Pod while one is unready, not even the one that a
 * bad template has broken.
 */
export function stuckPodAdvice({ kubectl }: Pick<Observation, 'kubectl'>, stuck: Pod[]): string[] {
  const [first] = stuck.toSorted((one, other) => ordinalOf(one) - ordinalOf(other))
  if (!first) return []
  return [
    `Pod ${first.metadata.name} has an old template, and is not replaced while it is unready. Delete it:`,
    kubectlOnPod(kubectl, first, ['delete', 'pod']),
  ]
}
