import type { V1Container, V1PodStatus } from '@kubernetes/client-node'
import type { LiveMetadata, LiveObject } from '../objects/object.ts'
import type { HealthStatus } from '../objects/status.ts'
import type { BaselineHealth } from './baseline.ts'

/** The health of one object at one moment. */
export interface Health {
  status: HealthStatus
  /** One line in shipstep's own words, which the ledger may keep. */
  summary: string
  /** Kubernetes' own messages about the object, and advice. */
  details?: string[]
  /** The commands that print the logs. They work only while the Pods exist. */
  logs?: string[]
  /** The problems that are unlikely to resolve by themselves. */
  faults?: HealthFault[]
  /** How many of a workload's Pods are available, or how many of a Service's ports lead to one that its Pods declare. */
  serving?: number
  /** A cause that other code acts on. `summary` is only for people. */
  cause?:
    | 'absent'
    | 'forbidden'
    | 'pod-refused'
    | 'not-exercised'
    | 'terminating'
    | 'awaits-workload'
    | 'no-status'
    | 'no-convention'
    | 'unseen'
    | 'locked'
    | 'not-ready'
    | 'routine'
    | 'timed-out'
}

export interface HealthFault {
  /** The uid of the object or Pod that has the fault. */
  source: string
  /** How long the fault may last before the verification fails. */
  toleranceMs: number
  /** How long ago the kubelet last tried. The cause may be gone since, while it waits minutes to try again. */
  triedAgoMs?: number
}

/** How long a fault is tolerated by default, since a Secret, a webhook or a node often arrives a little late. */
export const FAULT_TOLERANCE_MS = 60_000

export type PodContainer = Pick<
  V1Container,
  'name' | 'ports' | 'restartPolicy' | 'readinessProbe' | 'livenessProbe' | 'startupProbe'
>

export interface Pod {
  metadata: Pick<LiveMetadata, 'name' | 'namespace' | 'uid' | 'labels' | 'deletionTimestamp'> &
    Partial<Pick<LiveMetadata, 'creationTimestamp'>>
  spec?: { restartPolicy?: string; initContainers?: PodContainer[]; containers?: PodContainer[] }
  status?: V1PodStatus
}

/** An Event, without anything that a container, a probe or a lifecycle hook has printed. */
export interface ObjectEvent {
  /** The uid and the name of the object that the Event is about. */
  uid: string
  name: string
  container?: string
  reason: string
  message?: string
  /** When it last happened. */
  time: number
  /** The probe that has failed or, with the reason `Killing`, for which the kubelet stops the container. */
  probe?: string
}

/** A live object, with everything else that is needed to assess its health. */
export interface Observation {
  live: LiveObject
  /** The cluster's time when the object was read. */
  now: number
  /** The workload's Pods, if they were read. For a Deployment, these are the Pods of its newest ReplicaSet. */
  pods?: Pod[]
  /** The Events of the object and of its Pods, if they were read, the oldest first. */
  events?: ObjectEvent[]
  /** A Service's endpoints, or undefined if the user may not read them. */
  endpoints?: { ready: number; all: number }
  /** Whether a claim's StorageClass is `WaitForFirstConsumer`, or undefined if the user may not read it. */
  bindsLate?: boolean
  /** The run's workloads in the object's namespace. */
  workloads: Pick<Observation, 'live' | 'pods'>[]
  before?: BaselineHealth
  /** The object's spec has changed since before the run. */
  isChanged: boolean
  /** The run has created or changed the object. That is never so while the baseline is read. */
  isDeployed: boolean
  /** The start of a kubectl command that reaches this cluster. */
  kubectl: string[]
}

/** Returns the health of an object that has failed by itself, rather than through one of its Pods. */
export function failedHealth(
  { metadata }: LiveObject,
  summary: string,
  details: string[] = [],
  toleranceMs = FAULT_TOLERANCE_MS,
): Health {
  return { status: 'failed', summary, details, faults: [{ source: metadata.uid, toleranceMs }] }
}

/** Parses one of Kubernetes' timestamps, which the client's types take for dates. An absent one gives 0. */
export function timeOf(timestamp: Date | string | undefined): number {
  return Date.parse(String(timestamp)) || 0
}
