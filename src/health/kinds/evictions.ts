import type { LiveObject } from '../../objects/object.ts'
import { findCondition } from '../../objects/status.ts'
import { type ObjectEvent, type Observation, type Pod, timeOf } from '../health.ts'
import { containerStatuses, hasEnded } from './containers.ts'
import type { RestartCounter } from './restarts.ts'
import { podCountsOf, type Workload } from './rollout.ts'

// The Pods that a kubelet has evicted or refused. Their controller replaces them, so no restart count shows that.

const RECENT_MS = 600_000
// These controllers delete a Pod that has ended, so only its name ties an Event to the workload.
const POD_SUFFIXES: Record<string, RegExp> = { StatefulSet: /^-\d+$/, DaemonSet: /^-[a-z\d]{5}$/ }

export function isEvictionOf({ kind, metadata }: LiveObject, { reason, name }: ObjectEvent): boolean {
  const suffix = name.startsWith(metadata.name) ? name.slice(metadata.name.length) : ''
  return reason === 'Evicted' && Boolean(POD_SUFFIXES[kind]?.test(suffix))
}

/** Counts evictions in rounds of all the replicas, since a node under pressure may evict several good Pods. */
export function evictionCounters(observation: Observation): RestartCounter[] {
  const { live, events } = observation
  if (!events) return []
  const replicas = podCountsOf(live as LiveObject & Workload).wanted || 1
  return [
    {
      source: `${live.metadata.uid}/evictions`,
      count: Math.ceil(evictionsOf(observation).length / replicas),
      describe: () => ({ summary: 'a Pod has been evicted', details: evictionLines(observation), logs: [] }),
    },
  ]
}

export function evictionLines(observation: Observation): string[] {
  const recent = evictionsOf(observation).filter(({ time }) => observation.now - time < RECENT_MS)
  const last = recent.at(-1)
  if (!last) return []
  const subject =
    recent.length === 1 ? `Pod ${last.name} was` : `${recent.length} Pods, last ${last.name}, were`
  return [`${subject} evicted: ${last.message}`]
}

/** Returns the newest Pod that a kubelet has answered for, if it has refused to run it. */
export function refusedPodOf({ pods = [] }: Observation): Pod | undefined {
  const answered = pods.filter(
    (pod) =>
      hasEnded(pod) ||
      containerStatuses(pod).length > 0 ||
      findCondition(pod, 'PodScheduled')?.status === 'False',
  )
  const createdAt = ({ metadata }: Pod): number => timeOf(metadata.creationTimestamp)
  // Of Pods from the same second, one that runs counts as the newest.
  const [newest] = answered.sort(
    (one, other) => createdAt(other) - createdAt(one) || Number(hasEnded(one)) - Number(hasEnded(other)),
  )
  return newest?.status?.phase === 'Failed' && containerStatuses(newest).length === 0 ? newest : undefined
}

// Most evicted Pods end as `Succeeded`, so only Events tell.
function evictionsOf({ events = [] }: Observation): ObjectEvent[] {
  return events.filter(({ reason }) => reason === 'Evicted')
}
