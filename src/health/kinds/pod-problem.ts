import type { V1ContainerStatus } from '@kubernetes/client-node'
import { findCondition } from '../../objects/status.ts'
import { eventsAbout, ownWords } from '../events.ts'
import { FAULT_TOLERANCE_MS, type HealthFault, type Observation, type Pod } from '../health.ts'
import { brokenContainerOf, containerStatuses, lastRunOf } from './containers.ts'

/** Why one Pod is not ready. */
export interface PodProblem {
  /** The reason in one word, as `kubectl get pods` shows it. */
  reason: string
  /** A description that is the same for all Pods with this cause. */
  text: string
  /** Kubernetes' own message, which may differ from Pod to Pod. */
  message?: string
  container?: string
  /** The arguments of `kubectl logs`, if a container has run. */
  logs?: string[]
  /** It is absent if the problem is normal while a Pod starts. */
  fault?: Omit<HealthFault, 'source'>
}

// Any other failed mount, such as that of a disk that another node still has, often clears after many minutes.
const MISSING_SOURCE =
  /(secret|configmap) "[^"]+" not found|references non-existent|hostPath type check failed/
// The kubelet tries a mount again after about 1, 2 and 4 minutes, and then every two.
const MOUNT = { toleranceMs: 90_000, longestPauseMs: 130_000 }

export function diagnosePod(observation: Observation, pod: Pod): PodProblem {
  const { phase, reason, message } = pod.status ?? {}
  const broken = brokenContainerOf(pod)
  if (phase === 'Failed' && (reason || !broken))
    return { reason: reason ?? phase, text: `it has ended, with the reason ${reason ?? phase}`, message }
  if (broken) return diagnoseContainer(broken, observation.now)

  const scheduling = findCondition(pod, 'PodScheduled')
  // An unschedulable Pod is not a fault, since an autoscaler may take minutes to add a node.
  if (scheduling?.status === 'False')
    return {
      reason: scheduling.reason ?? 'Unschedulable',
      text: 'no node takes it',
      message: scheduling.message,
    }
  const containers = containerStatuses(pod)
  const running = containers.find(({ ready, state }) => !ready && state?.running)
  if (running) return { reason: 'NotReady', ...describeContainer(running, 'runs, and is not ready') }
  const waiting = containers.find(({ state }) => state?.waiting)?.state?.waiting?.reason
  if (phase === 'Running' && !waiting) return { reason: 'NotReady', text: 'it runs, and is not ready' }
  return (
    diagnoseMount(observation, pod) ?? {
      reason: waiting ?? 'Pending',
      text: `it has not started${waiting ? ` (${waiting})` : ''}`,
    }
  )
}

function diagnoseMount(observation: Observation, { metadata }: Pod): PodProblem | undefined {
  const failure = eventsAbout(observation, metadata.uid).findLast(
    ({ reason, message = '' }) => reason === 'FailedMount' && MISSING_SOURCE.test(message),
  )
  const triedAgoMs = Math.max(0, observation.now - (failure?.time ?? 0))
  if (!failure || triedAgoMs > MOUNT.longestPauseMs) return undefined
  const { reason, message } = failure
  const fault = { toleranceMs: MOUNT.toleranceMs, triedAgoMs }
  return { reason, text: 'a volume cannot be mounted', message, fault }
}

function diagnoseContainer(container: V1ContainerStatus, now: number): PodProblem {
  const { name, image, state } = container
  const { reason = state?.terminated?.reason ?? 'Error', message } = state?.waiting ?? {}
  if (state?.terminated || reason === 'CrashLoopBackOff') {
    const triedAgoMs = Math.max(0, now - (lastRunOf(container)?.startedAt ?? now))
    const ending = state?.terminated?.exitCode ? 'has failed' : 'has exited'
    const what = state?.terminated ? ending : `is in ${reason}`
    const fault = { toleranceMs: FAULT_TOLERANCE_MS, triedAgoMs }
    return { reason, ...describeContainer(container, what), fault }
  }
  const forImage = reason.includes('Image') ? ` for image ${image}` : ''
  return {
    reason,
    text: `container ${name} is in ${reason}${forImage}`,
    message: ownWords(reason, message),
    container: name,
    fault: { toleranceMs: FAULT_TOLERANCE_MS },
  }
}

/**
 * Describes a container's state and last exit. The termination message is left out, since it may be the end of the
 * log.
 */
export function describeContainer(
  { name, state, lastState }: Pick<V1ContainerStatus, 'name' | 'state' | 'lastState'>,
  what: string,
): Pick<PodProblem, 'text' | 'container' | 'logs'> {
  const end = state?.terminated ?? lastState?.terminated
  const why = end?.reason && end.reason !== 'Error' ? ` (${end.reason})` : ''
  return {
    text: `container ${name} ${what}${end ? `, last exit code ${end.exitCode}${why}` : ''}`,
    container: name,
    logs: [`--container=${name}`, ...(end && !state?.terminated ? ['--previous'] : [])],
  }
}
