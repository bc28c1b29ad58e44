import type { V1ContainerStatus } from '@kubernetes/client-node'
import { isUnhealthy, trueCondition } from '../../objects/status.ts'
import { eventsAbout } from '../events.ts'
import { FAULT_TOLERANCE_MS, type Health, type Observation, type Pod, timeOf } from '../health.ts'
import { containerSpecs, containerStatuses, hasEnded, lastRunOf, specOf } from './containers.ts'
import { describeContainer } from './pod-problem.ts'
import { type Explanation, explainProblem } from './pods.ts'

// A Pod that is ready at one look may still be caught in a cycle. These functions tell that from its past and its probes.

/** How often one container has been started again, or a workload's Pods have been evicted. */
export interface RestartCounter {
  source: string
  count: number
  /** What to report if the count rises. */
  describe(): Explanation & Pick<Health, 'summary'>
}

export interface Probation {
  ms: number
  /** For Pods that the run has neither changed nor seen to fail, only a failing liveness probe counts. */
  msIfUndisturbed: number
}

/** What has failed after a while has to last this many times as long, before it is trusted. */
export const OUTLASTS = 1.5
// The kubelet forgets a container's crashes once it has run for this long.
const STABLE_MS = 600_000
// How long the kubelet may take to report that it is stopping a container.
const REPORT_MS = 5000

interface RunningContainer {
  pod: Pod
  container: V1ContainerStatus
  startedAt: number
}

/** Returns a counter for each container, even for one that has yet to start, so that no later rise is missed. */
export function restartCounters(observation: Observation): RestartCounter[] {
  return livePodsOf(observation).flatMap((pod) =>
    containerSpecs(pod).map(({ name }) => {
      const container = containerStatuses(pod).find((it) => it.name === name)
      const describe: RestartCounter['describe'] = () => ({
        summary: 'a container has restarted',
        ...explainProblem(observation, pod, describeContainer({ ...container, name }, 'has restarted')),
      })
      return { source: `${pod.metadata.uid}/${name}`, count: container?.restartCount ?? 0, describe }
    }),
  )
}

/** Corrects the health of a workload or a Pod whose ready containers are about to be stopped, or keep crashing. */
export function withCycles(observation: Observation, health: Health): Health {
  const running = runningContainersOf(observation)
  const stopped = running.find((it) => isBeingStopped(observation, it))
  if (stopped && health.status !== 'failed')
    return {
      ...health,
      status: 'failed',
      summary: 'a container fails its probe',
      ...explainProblem(observation, stopped.pod, describeContainer(stopped.container, 'is being stopped')),
    }

  // What flaps before a run is unhealthy at every look, so that it is old damage whenever the baseline is read.
  const { isDeployed, before, now } = observation
  const flapping =
    isDeployed || before?.status === 'healthy' ? [] : running.filter((it) => isFlapping(it, now))
  const [first] = flapping
  if (!first) return health
  const ready = new Set(flapping.map(({ pod }) => pod).filter((pod) => trueCondition(pod, 'Ready')))
  return {
    ...health,
    ...(!isUnhealthy(health.status) && {
      status: 'progressing',
      summary: 'a container keeps restarting',
      ...explainProblem(observation, first.pod, describeContainer(first.container, 'keeps restarting')),
    }),
    serving: health.serving && Math.max(0, health.serving - ready.size),
  }
}

/**
 * Returns how long it takes until every container has shown that it stays up: each liveness probe has had its chance to
 * fail, no probe is in the midst of failing, and one that has crashed has outlasted its last run.
 */
export function probationOf(observation: Observation): Probation {
  const running = runningContainersOf(observation)
  const longest = (endsOf: (it: RunningContainer) => number[]): number =>
    running.flatMap(endsOf).reduce((ms, end) => Math.max(ms, end - observation.now), 0)
  return {
    ms: longest((it) => {
      const { lastedMs = 0 } = lastRunOf(it.container) ?? {}
      const outlastsAt = lastedMs < STABLE_MS ? it.startedAt + OUTLASTS * lastedMs : 0
      const probes = (['liveness', 'readiness'] as const).map((probe) =>
        nextFailureAt(observation, it, probe),
      )
      return [livenessVerdictAt(it), outlastsAt, ...probes]
    }),
    msIfUndisturbed: longest((it) => [nextFailureAt(observation, it, 'liveness')]),
  }
}

/** Returns the time by which a liveness probe that never passes would have stopped the container. */
function livenessVerdictAt({ pod, container, startedAt }: RunningContainer): number {
  const { livenessProbe, startupProbe } = specOf(pod, container) ?? {}
  if (!livenessProbe) return 0
  const {
    initialDelaySeconds = 0,
    periodSeconds = 10,
    timeoutSeconds = 1,
    failureThreshold = 3,
  } = livenessProbe
  // A startup probe holds the other probes back. It has passed by the time that the Pod is ready.
  const releasedAt = startupProbe ? readySince(pod) : 0
  const seconds =
    periodSeconds + (failureThreshold - 1) * Math.max(periodSeconds, timeoutSeconds) + timeoutSeconds
  return Math.max(startedAt + initialDelaySeconds * 1000, releasedAt) + seconds * 1000 + REPORT_MS
}

/** Returns the time by which a probe that has failed since the Pod became ready would have failed once more. */
function nextFailureAt(
  observation: Observation,
  { pod, container }: RunningContainer,
  probe: 'liveness' | 'readiness',
): number {
  const { periodSeconds = 10, timeoutSeconds = 1 } = specOf(pod, container)?.[`${probe}Probe`] ?? {}
  const failure = eventsAbout(observation, pod.metadata.uid).findLast(
    (it) => it.probe === probe && it.container === container.name && it.time > readySince(pod),
  )
  return failure ? failure.time + (periodSeconds + timeoutSeconds) * 1000 + REPORT_MS : 0
}

function readySince(pod: Pod): number {
  return timeOf(trueCondition(pod, 'Ready')?.lastTransitionTime)
}

/** Whether a probe has failed for good. The container stays ready for as long as it ignores the signal. */
function isBeingStopped(observation: Observation, { pod, container, startedAt }: RunningContainer): boolean {
  return eventsAbout(observation, pod.metadata.uid).some(
    (it) => it.reason === 'Killing' && it.container === container.name && it.time > startedAt,
  )
}

/** Whether a container has crashed more than once, and has not yet run much longer than it did the last time. */
function isFlapping({ container, startedAt }: RunningContainer, now: number): boolean {
  const { lastedMs = STABLE_MS } = lastRunOf(container) ?? {}
  return (
    container.restartCount > 1 && lastedMs < STABLE_MS && now - startedAt < 2 * lastedMs + FAULT_TOLERANCE_MS
  )
}

function runningContainersOf(observation: Observation): RunningContainer[] {
  return livePodsOf(observation).flatMap((pod) =>
    containerStatuses(pod).flatMap((container) => {
      const { running } = container.state ?? {}
      return running ? { pod, container, startedAt: timeOf(running.startedAt) } : []
    }),
  )
}

/** Leaves out the Pods that are being replaced, since their restarts are those of the old template. */
function livePodsOf({ pods = [] }: Observation): Pod[] {
  return pods.filter((pod) => !pod.metadata.deletionTimestamp && !hasEnded(pod))
}
