import type { V1ContainerStatus } from '@kubernetes/client-node'
import { findCondition, trueCondition } from '../../objects/status.ts'
import { listOf, shellCommand } from '../../util/text.ts'
import {
  FAULT_TOLERANCE_MS,
  type Health,
  type HealthFault,
  type Observation,
  type Pod,
  warningLines,
} from '../health.ts'

/** Why one Pod is not ready. */
interface PodProblem {
  /** The reason in one word, as `kubectl get pods` shows it. */
  reason: string
  /** A description that is the same for all Pods with this cause. */
  text: string
  /** Kubernetes' own message, which may differ from Pod to Pod. */
  message?: string
  /** The arguments of `kubectl logs`, if a container has run. */
  logs?: string[]
  /** How long the problem is tolerated, or undefined if it is normal while a Pod starts. */
  toleranceMs?: number
}

/** A container that has been started again. */
export interface Restart {
  source: string
  count: number
  details: string[]
}

const CANNOT_START = /^Err|Error$|BackOff$|^InvalidImageName$/
const CAUSES_SHOWN = 3

export function isUnready(pod: Pod): boolean {
  return !pod.metadata.deletionTimestamp && pod.status?.phase !== 'Succeeded' && !trueCondition(pod, 'Ready')
}

/**
 * Explains why Pods are not ready, naming each cause once. With `isRetried`, as for a Job, a crashed container is not
 * a fault.
 */
export function explainPods(
  observation: Observation,
  pods: Pod[],
  { isRetried = false } = {},
): { reason: string | undefined; details: string[]; faults: HealthFault[] } {
  const troubled = pods
    .map((pod) => ({ pod, ...diagnosePod(pod) }))
    .sort((one, other) => Number(other.toleranceMs !== undefined) - Number(one.toleranceMs !== undefined))
  const causes = troubled.filter((it, index) => troubled.findIndex(({ text }) => text === it.text) === index)
  const details = causes.slice(0, CAUSES_SHOWN).flatMap((cause) => {
    const names = troubled.filter(({ text }) => text === cause.text).map(({ pod }) => pod.metadata.name)
    return problemLines(observation, cause.pod, names, cause)
  })
  const faults = troubled.flatMap(({ pod, toleranceMs, logs }) =>
    toleranceMs === undefined || (isRetried && logs) ? [] : { source: pod.metadata.uid, toleranceMs },
  )
  return { reason: troubled[0]?.reason, details, faults }
}

/** Assesses a bare Pod, which a chart creates with no controller. */
export function podHealth(observation: Observation): Health {
  const pod = observation.live as Pod
  if (!isUnready(pod)) return { status: 'healthy', summary: pod.status?.phase ?? 'Ready' }
  const { reason = '', details, faults } = explainPods(observation, [pod])
  const final = pod.status?.phase === 'Failed' ? [{ source: pod.metadata.uid, toleranceMs: 0 }] : faults
  return { status: final.length > 0 ? 'failed' : 'progressing', summary: reason, details, faults: final }
}

export function containerRestarts(observation: Observation): Restart[] {
  return (observation.pods ?? []).flatMap((pod) =>
    containerStatuses(pod)
      .filter(({ restartCount }) => restartCount > 0)
      .map((container) => ({
        source: `${pod.metadata.uid}/${container.name}`,
        count: container.restartCount,
        details: problemLines(
          observation,
          pod,
          [pod.metadata.name],
          describeContainer(container, 'has restarted'),
        ),
      })),
  )
}

export function kubectlOnPod(
  kubectl: string[],
  { metadata }: Pod,
  verb: string[],
  ...args: string[]
): string {
  return shellCommand([...kubectl, `--namespace=${metadata.namespace}`, ...verb, metadata.name, ...args])
}

function problemLines(
  observation: Observation,
  pod: Pod,
  names: string[],
  { text, message, logs }: Omit<PodProblem, 'reason'>,
): string[] {
  return [
    `${names.length === 1 ? 'Pod' : 'Pods'} ${listOf(names, 1)}: ${text}`,
    ...(message ? [message] : []),
    ...warningLines(observation, pod.metadata.uid).filter((line) => !message || !line.endsWith(message)),
    ...(logs ? [kubectlOnPod(observation.kubectl, pod, ['logs'], ...logs)] : []),
  ]
}

function diagnosePod(pod: Pod): PodProblem {
  const containers = containerStatuses(pod)
  const broken = containers.find(
    ({ state }) => CANNOT_START.test(state?.waiting?.reason ?? '') || state?.terminated?.exitCode,
  )
  if (broken) return diagnoseContainer(broken)

  const { phase, reason = 'Failed', message } = pod.status ?? {}
  if (phase === 'Failed') return { reason, text: `it has ended, with the reason ${reason}`, message }
  const scheduling = findCondition(pod, 'PodScheduled')
  // An unschedulable Pod is not a fault, since an autoscaler may take minutes to add a node.
  if (scheduling?.status === 'False')
    return {
      reason: scheduling.reason ?? 'Unschedulable',
      text: 'no node takes it',
      message: scheduling.message,
    }
  const running = containers.find(({ ready, state }) => !ready && state?.running)
  if (running) return { reason: 'NotReady', ...describeContainer(running, 'runs, and is not ready') }
  const waiting = containers.find(({ state }) => state?.waiting)?.state?.waiting?.reason
  if (phase === 'Running' && !waiting) return { reason: 'NotReady', text: 'it runs, and is not ready' }
  return { reason: waiting ?? 'Pending', text: `it has not started${waiting ? ` (${waiting})` : ''}` }
}

function diagnoseContainer(container: V1ContainerStatus): PodProblem {
  const { name, image, state } = container
  const { reason = state?.terminated?.reason ?? 'Error', message } = state?.waiting ?? {}
  if (state?.terminated)
    return { reason, ...describeContainer(container, 'has failed'), toleranceMs: FAULT_TOLERANCE_MS }
  if (reason === 'CrashLoopBackOff')
    return {
      reason,
      ...describeContainer(container, `is in ${reason}`),
      toleranceMs: FAULT_TOLERANCE_MS + backOffMs(message),
    }
  const forImage = reason.includes('Image') ? ` for image ${image}` : ''
  return {
    reason,
    text: `container ${name} is in ${reason}${forImage}`,
    message,
    toleranceMs: FAULT_TOLERANCE_MS,
  }
}

/**
 * Describes a container's state and last exit. The termination message is left out, since it may be the end of the
 * log.
 */
function describeContainer(
  { name, state, lastState }: V1ContainerStatus,
  what: string,
): Pick<PodProblem, 'text' | 'logs'> {
  const end = state?.terminated ?? lastState?.terminated
  const why = end?.reason && end.reason !== 'Error' ? ` (${end.reason})` : ''
  return {
    text: `container ${name} ${what}${end ? `, last exit code ${end.exitCode}${why}` : ''}`,
    logs: [`--container=${name}`, ...(end && !state?.terminated ? ['--previous'] : [])],
  }
}

/**
 * Returns the kubelet's back-off from its message. The cause may be fixed by now, while the kubelet waits minutes to
 * retry.
 */
function backOffMs(message = ''): number {
  return Number(/^back-off (\d)m/.exec(message)?.[1] ?? 0) * 60_000
}

function containerStatuses({ status }: Pod): V1ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
}
