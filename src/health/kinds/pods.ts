import type { V1ContainerStatus } from '@kubernetes/client-node'
import { findCondition, trueCondition } from '../../objects/status.ts'
import { listOf, shellCommand } from '../../util/text.ts'
import { type Fault, type Health, PATIENCE_MS, type Pod, type Sighting, warningLines } from '../health.ts'

/** Why one Pod is not ready. */
interface Trouble {
  /** In one word, as `kubectl get pods` has it. */
  reason: string
  /** The same for all the Pods with this cause. */
  text: string
  /** What Kubernetes adds, which may differ from Pod to Pod. */
  message?: string
  /** The arguments of `kubectl logs`, if a container has run. */
  logs?: string[]
  /** Undefined for what is normal while a Pod starts. */
  patienceMs?: number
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

/** Tells of each cause once, however many Pods have it. Where a crash `isRetried`, as in a Job, it is no fault. */
export function explainPods(
  sighting: Sighting,
  pods: Pod[],
  { isRetried = false } = {},
): { reason: string | undefined; details: string[]; faults: Fault[] } {
  const troubled = pods
    .map((pod) => ({ pod, ...troubleOf(pod) }))
    .sort((one, other) => Number(other.patienceMs !== undefined) - Number(one.patienceMs !== undefined))
  const causes = troubled.filter((it, index) => troubled.findIndex(({ text }) => text === it.text) === index)
  const details = causes.slice(0, CAUSES_SHOWN).flatMap((cause) => {
    const names = troubled.filter(({ text }) => text === cause.text).map(({ pod }) => pod.metadata.name)
    return linesOf(sighting, cause.pod, names, cause)
  })
  const faults = troubled.flatMap(({ pod, patienceMs, logs }) =>
    patienceMs === undefined || (isRetried && logs) ? [] : { source: pod.metadata.uid, patienceMs },
  )
  return { reason: troubled[0]?.reason, details, faults }
}

/** A Pod that a chart makes by itself. */
export function podHealth(sighting: Sighting): Health {
  const pod = sighting.live as Pod
  if (!isUnready(pod)) return { status: 'healthy', summary: pod.status?.phase ?? 'Ready' }
  const { reason = '', details, faults } = explainPods(sighting, [pod])
  const final = pod.status?.phase === 'Failed' ? [{ source: pod.metadata.uid, patienceMs: 0 }] : faults
  return { status: final.length > 0 ? 'failed' : 'progressing', summary: reason, details, faults: final }
}

export function restartsIn(sighting: Sighting): Restart[] {
  return (sighting.pods ?? []).flatMap((pod) =>
    containersOf(pod)
      .filter(({ restartCount }) => restartCount > 0)
      .map((container) => ({
        source: `${pod.metadata.uid}/${container.name}`,
        count: container.restartCount,
        details: linesOf(sighting, pod, [pod.metadata.name], ofContainer(container, 'has restarted')),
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

function linesOf(
  sighting: Sighting,
  pod: Pod,
  names: string[],
  { text, message, logs }: Omit<Trouble, 'reason'>,
): string[] {
  return [
    `${names.length === 1 ? 'Pod' : 'Pods'} ${listOf(names, 1)}: ${text}`,
    ...(message ? [message] : []),
    ...warningLines(sighting, pod.metadata.uid).filter((line) => !message || !line.endsWith(message)),
    ...(logs ? [kubectlOnPod(sighting.kubectl, pod, ['logs'], ...logs)] : []),
  ]
}

function troubleOf(pod: Pod): Trouble {
  const containers = containersOf(pod)
  const broken = containers.find(
    ({ state }) => CANNOT_START.test(state?.waiting?.reason ?? '') || state?.terminated?.exitCode,
  )
  if (broken) return ofBroken(broken)

  const { phase, reason = 'Failed', message } = pod.status ?? {}
  if (phase === 'Failed') return { reason, text: `it has ended, with the reason ${reason}`, message }
  const scheduling = findCondition(pod, 'PodScheduled')
  // An autoscaler may take minutes to bring a node, so this is no fault.
  if (scheduling?.status === 'False')
    return {
      reason: scheduling.reason ?? 'Unschedulable',
      text: 'no node takes it',
      message: scheduling.message,
    }
  const running = containers.find(({ ready, state }) => !ready && state?.running)
  if (running) return { reason: 'NotReady', ...ofContainer(running, 'runs, and is not ready') }
  const waiting = containers.find(({ state }) => state?.waiting)?.state?.waiting?.reason
  if (phase === 'Running' && !waiting) return { reason: 'NotReady', text: 'it runs, and is not ready' }
  return { reason: waiting ?? 'Pending', text: `it has not started${waiting ? ` (${waiting})` : ''}` }
}

function ofBroken(container: V1ContainerStatus): Trouble {
  const { name, image, state } = container
  const { reason = state?.terminated?.reason ?? 'Error', message } = state?.waiting ?? {}
  if (state?.terminated) return { reason, ...ofContainer(container, 'has failed'), patienceMs: PATIENCE_MS }
  if (reason === 'CrashLoopBackOff')
    return {
      reason,
      ...ofContainer(container, `is in ${reason}`),
      patienceMs: PATIENCE_MS + pauseIn(message),
    }
  const subject = reason.includes('Image') ? ` for image ${image}` : ''
  return { reason, text: `container ${name} is in ${reason}${subject}`, message, patienceMs: PATIENCE_MS }
}

/** It leaves out the termination message, which may be the end of the log. */
function ofContainer(
  { name, state, lastState }: V1ContainerStatus,
  what: string,
): Pick<Trouble, 'text' | 'logs'> {
  const end = state?.terminated ?? lastState?.terminated
  const why = end?.reason && end.reason !== 'Error' ? ` (${end.reason})` : ''
  return {
    text: `container ${name} ${what}${end ? `, last exit code ${end.exitCode}${why}` : ''}`,
    logs: [`--container=${name}`, ...(end && !state?.terminated ? ['--previous'] : [])],
  }
}

/** What a container lacked may be there by now, while the kubelet waits minutes to try it again. */
function pauseIn(message = ''): number {
  return Number(/^back-off (\d)m/.exec(message)?.[1] ?? 0) * 60_000
}

function containersOf({ status }: Pod): V1ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])]
}
