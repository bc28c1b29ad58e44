import { trueCondition } from '../../objects/status.ts'
import { listOf, shellCommand } from '../../util/text.ts'
import { warningLines } from '../events.ts'
import type { Health, HealthFault, Observation, Pod } from '../health.ts'
import { diagnosePod, type PodProblem } from './pod-problem.ts'

export type Explanation = Required<Pick<Health, 'details' | 'logs'>>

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
): Explanation & { reason: string | undefined; faults: HealthFault[] } {
  const troubled = pods
    .map((pod) => ({ pod, ...diagnosePod(observation, pod) }))
    .sort((one, other) => Number(other.fault !== undefined) - Number(one.fault !== undefined))
  const causes = troubled.filter((it, index) => troubled.findIndex(({ text }) => text === it.text) === index)
  const explanations = causes.slice(0, CAUSES_SHOWN).map((cause) => {
    const names = troubled.filter(({ text }) => text === cause.text).map(({ pod }) => pod.metadata.name)
    return explainProblem(observation, cause.pod, cause, names)
  })
  return {
    reason: troubled[0]?.reason,
    details: explanations.flatMap(({ details }) => details),
    logs: explanations.flatMap(({ logs }) => logs),
    faults: troubled.flatMap(({ pod, fault, logs }) =>
      !fault || (isRetried && logs) ? [] : { source: pod.metadata.uid, ...fault },
    ),
  }
}

/** Explains a Pod's problem. `names` has all the Pods that share it. */
export function explainProblem(
  observation: Observation,
  pod: Pod,
  { text, message, container, logs }: Omit<PodProblem, 'reason'>,
  names = [pod.metadata.name],
): Explanation {
  const warnings = warningLines(observation, pod.metadata.uid, container)
  return {
    details: [
      `${names.length === 1 ? 'Pod' : 'Pods'} ${listOf(names, 1)}: ${text}`,
      ...(message ? [message] : []),
      ...warnings.filter((line) => !message || !line.endsWith(message)),
    ],
    logs: logs ? [kubectlOnPod(observation.kubectl, pod, ['logs'], ...logs)] : [],
  }
}

/** Assesses a Pod that a chart or an operator has created with no workload. */
export function podHealth(observation: Observation): Health {
  const pod = observation.live as Pod
  if (!isUnready(pod)) return { status: 'healthy', summary: pod.status?.phase ?? 'Ready' }
  const { reason = '', faults, ...explanation } = explainPods(observation, [pod])
  const final = pod.status?.phase === 'Failed' ? [{ source: pod.metadata.uid, toleranceMs: 0 }] : faults
  return {
    status: final.length > 0 ? 'failed' : 'progressing',
    summary: reason,
    ...explanation,
    faults: final,
  }
}

export function kubectlOnPod(
  kubectl: string[],
  { metadata }: Pod,
  verb: string[],
  ...args: string[]
): string {
  return shellCommand([...kubectl, `--namespace=${metadata.namespace}`, ...verb, metadata.name, ...args])
}
