import type { V1ContainerStatus } from '@kubernetes/client-node'
import { type Pod, timeOf } from '../../health/health.ts'
import { containerStatuses, hasEnded } from '../../health/kinds/containers.ts'
import type { LiveObject } from '../../objects/object.ts'
import { trueCondition } from '../../objects/status.ts'
import { nodesAt, textAt, textsAt, valueAt } from '../../objects/value-at.ts'

// The Pod statuses that the stand-in for a kubelet reports. No container runs, so they imitate a real kubelet's.

/** How a container fails: it exits with code 1, its image cannot be pulled, it is never created, or never gets ready. */
export type PodFailure = 'CrashLoopBackOff' | 'ImagePullBackOff' | 'ContainerCreating' | 'NotReady'

/** The failures that a test has asked the stand-ins to simulate. */
export class SimulatedFailures {
  /** How containers fail, by their image. */
  readonly failures = new Map<string, PodFailure>()
  /** The claims and load balancers that are left waiting, as `namespace/name`. */
  readonly heldPending = new Set<string>()
}

interface SimulatedContainer {
  name: string
  image: string
  role: 'init' | 'sidecar' | 'main'
  failure: PodFailure | undefined
  last: V1ContainerStatus | undefined
}

// A Pod counts as ready since this time, so that neither minReadySeconds nor a probe has to be waited out.
const LONG_AGO = '2000-01-01T00:00:00Z'
const BACK_OFF = { firstMs: 10_000, longestMs: 300_000 }

/** Returns the status that the stand-in gives a Pod, or undefined if the Pod already has it. */
export function nextPodStatus(
  pod: LiveObject,
  failures: Map<string, PodFailure>,
  now: number,
): object | undefined {
  if (hasEnded(pod as Pod)) return undefined
  const containers = containersOf(pod, failures)
  const { failure, last } = containers.find((it) => it.failure) ?? {}
  const restartPolicy = textAt(pod, ['spec', 'restartPolicy'])
  if (!failure && restartPolicy !== 'Always') return { phase: 'Succeeded' }
  const isAsReported = failure ? textAt(pod, ['status', 'message']) === failure : trueCondition(pod, 'Ready')
  const isUnchanged = isAsReported && !(failure === 'CrashLoopBackOff' && isDueToRestart(last, now))
  return isUnchanged ? undefined : podStatusOf(pod, containers, now)
}

function podStatusOf(pod: LiveObject, containers: SimulatedContainer[], now: number): object {
  const broken = containers.find((it) => it.failure)
  const { failure } = broken ?? {}
  const isRestarted = textAt(pod, ['spec', 'restartPolicy']) !== 'Never' || broken?.role === 'sidecar'
  const isOver = failure === 'CrashLoopBackOff' && !isRestarted
  // The containers after a broken init container never get their turn.
  const reached = broken && broken.role !== 'main' ? containers.indexOf(broken) : Infinity
  const statuses = containers.map((it, index) =>
    index > reached ? waitingStatus(it, 'PodInitializing') : containerStatus(it, isOver, now),
  )
  const hasStarted = reached === Infinity && failure !== 'ImagePullBackOff' && failure !== 'ContainerCreating'
  const livePhase = hasStarted ? 'Running' : 'Pending'
  return {
    phase: isOver ? 'Failed' : livePhase,
    message: failure ?? null,
    conditions: conditionsOf({
      Initialized: reached === Infinity,
      ContainersReady: !failure,
      Ready: !failure,
    }),
    initContainerStatuses: statuses.filter((_, index) => containers[index]?.role !== 'main'),
    containerStatuses: statuses.filter((_, index) => containers[index]?.role === 'main'),
    // A Pod has no address while it is created, and so is no endpoint of a Service.
    podIP: failure === 'ContainerCreating' ? undefined : addressOf(pod),
  }
}

/** Whether a deleted Pod is still in the pause that its preStop hooks ask for. */
export function isLingering(pod: LiveObject, now: number): boolean {
  const { deletionTimestamp } = pod.metadata
  const graceSeconds = Number(valueAt(pod.metadata, ['deletionGracePeriodSeconds']))
  const pauses = textsAt(pod, 'spec.containers.lifecycle.preStop.sleep.seconds').map(Number)
  // The timestamp is the end of the grace period.
  const leftSeconds = Math.min(Math.max(0, ...pauses) - graceSeconds, 0)
  return pauses.length > 0 && now < timeOf(deletionTimestamp) + leftSeconds * 1000
}

/** Whether the Pod's status will change with time alone. */
export function isTimed(pod: LiveObject): boolean {
  return Boolean(pod.metadata.deletionTimestamp) || textAt(pod, ['status', 'message']) === 'CrashLoopBackOff'
}

function containersOf(pod: LiveObject, failures: Map<string, PodFailure>): SimulatedContainer[] {
  return ['initContainers', 'containers'].flatMap((list) =>
    nodesAt(pod.spec, list).map((container): SimulatedContainer => {
      const [name, image] = [String(container.name), String(container.image)]
      const earlyRole = container.restartPolicy === 'Always' ? 'sidecar' : 'init'
      const last = containerStatuses(pod as Pod).find((it) => it.name === name)
      return {
        name,
        image,
        role: list === 'containers' ? 'main' : earlyRole,
        failure: failures.get(image),
        last,
      }
    }),
  )
}

function containerStatus(container: SimulatedContainer, isOver: boolean, now: number): object {
  const { role, failure } = container
  if (failure === 'ImagePullBackOff' || failure === 'ContainerCreating')
    return waitingStatus(container, failure)
  const base = { ...waitingStatus(container, ''), ready: !failure }
  if (failure !== 'CrashLoopBackOff') {
    const isDone = role === 'init' && !failure
    return { ...base, state: isDone ? { terminated: { exitCode: 0, reason: 'Completed' } } : { running: {} } }
  }
  const time = new Date(now).toISOString()
  const crash = { terminated: { exitCode: 1, reason: 'Error', startedAt: time, finishedAt: time } }
  return isOver
    ? { ...base, state: crash }
    : { ...waitingStatus(container, failure), restartCount: base.restartCount + 1, lastState: crash }
}

function waitingStatus({ name, image, last }: SimulatedContainer, reason: string): V1ContainerStatus {
  const restartCount = last?.restartCount ?? 0
  return { name, image, imageID: '', ready: false, restartCount, state: { waiting: { reason } } }
}

/** The pause after a crash doubles each time. */
function isDueToRestart(last: V1ContainerStatus | undefined, now: number): boolean {
  const pauseMs = Math.min(BACK_OFF.firstMs * 2 ** ((last?.restartCount ?? 1) - 1), BACK_OFF.longestMs)
  return now >= timeOf(last?.lastState?.terminated?.finishedAt) + pauseMs
}

function conditionsOf(states: Record<string, boolean>): object[] {
  return Object.entries({ PodScheduled: true, ...states }).map(([type, isTrue]) => ({
    type,
    status: isTrue ? 'True' : 'False',
    lastTransitionTime: LONG_AGO,
  }))
}

function addressOf(pod: LiveObject): string {
  return (
    textAt(pod, ['status', 'podIP']) ?? `10.244.${Buffer.from(pod.metadata.uid.slice(0, 4), 'hex').join('.')}`
  )
}
