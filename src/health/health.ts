import type { V1PodStatus } from '@kubernetes/client-node'
import type { LiveMetadata, LiveObject } from '../objects/object.ts'
import type { HealthStatus } from '../objects/status.ts'

/** The health of one object at one moment. */
export interface Health {
  status: HealthStatus
  /** One line in shipstep's own words, which the ledger may keep. */
  summary: string
  /** Kubernetes' own messages about the object, and commands to paste. */
  details?: string[]
  /** The problems that are unlikely to resolve by themselves. */
  faults?: HealthFault[]
  /** Some of the workload's Pods are available. */
  isServing?: boolean
  /** A cause that other code acts on. `summary` is only for people. */
  cause?: 'absent' | 'forbidden' | 'pod-refused' | 'not-exercised' | 'terminating'
}

export interface HealthFault {
  /** The uid of the object or Pod that has the fault. */
  source: string
  /** How long the fault may last before the verification fails. */
  toleranceMs: number
}

/** How long a fault is tolerated by default, since a Secret, a webhook or a node often arrives a little late. */
export const FAULT_TOLERANCE_MS = 60_000

export interface Pod {
  metadata: Pick<LiveMetadata, 'name' | 'namespace' | 'uid' | 'labels' | 'deletionTimestamp'>
  status?: V1PodStatus
}

/** A live object, with everything else that is needed to assess its health. */
export interface Observation {
  live: LiveObject
  /** The workload's Pods, if they were read. For a Deployment, these are the Pods of its newest ReplicaSet. */
  pods?: Pod[]
  /** The newest warning Event of the object and of each Pod, by their uids. */
  warnings: Map<string, WarningEvent>
  /** A Service's endpoints, or undefined if the user may not read them. */
  endpoints?: { ready: number; all: number }
  /** Whether a claim's StorageClass is `WaitForFirstConsumer`, or undefined if the user may not read it. */
  bindsLate?: boolean
  /** The run's workloads in the object's namespace. */
  workloads: LiveObject[]
  wasHealthy: boolean
  /** The object's spec has changed since before the run. */
  isChanged: boolean
  /** The start of a kubectl command that reaches this cluster. */
  kubectl: string[]
}

export interface WarningEvent {
  reason: string
  message: string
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

export function warningLines({ warnings }: Observation, uid: string): string[] {
  const warning = warnings.get(uid)
  return warning ? [`Newest warning: ${warning.reason}: ${warning.message}`] : []
}
