import type { V1PodStatus } from '@kubernetes/client-node'
import type { LiveMetadata, LiveObject } from '../objects/object.ts'
import type { HealthStatus } from '../objects/status.ts'

/** How one object stands at one moment. */
export interface Health {
  status: HealthStatus
  /** One line in shipstep's own words, which the ledger may keep. */
  summary: string
  /** What Kubernetes says of it, and commands to paste. */
  details?: string[]
  /** What will hardly mend by itself. */
  faults?: Fault[]
  /** Some of its Pods are available. */
  isServing?: boolean
}

export interface Fault {
  /** The uid of the object that has it. */
  source: string
  /** How long it may last before the wait is given up. */
  patienceMs: number
}

/** A Secret, a webhook or a node often arrives a little late. */
export const PATIENCE_MS = 60_000

export interface Pod {
  metadata: Pick<LiveMetadata, 'name' | 'namespace' | 'uid' | 'labels' | 'deletionTimestamp'>
  status?: V1PodStatus
}

/** An object, with all that it takes to judge it. */
export interface Sighting {
  live: LiveObject
  /** Its own. Of a Deployment that rolls, only the new ones. Undefined if they were not read. */
  pods?: Pod[]
  /** The newest warning Event of the object and of each Pod, by their uids. */
  warnings: Map<string, Warning>
  /** Of a Service. Undefined if they may not be read. */
  endpoints?: { ready: number; all: number }
  /** Whether a claim's StorageClass binds it only once a Pod uses it. Undefined if that may not be read. */
  bindsLate?: boolean
  /** The run's workloads in its namespace. */
  workloads: LiveObject[]
  wasHealthy: boolean
  /** Its spec is not what it was before the run. */
  isChanged: boolean
  /** The start of a kubectl command that reaches this cluster. */
  kubectl: string[]
}

export interface Warning {
  reason: string
  message: string
}

/** A failure that is the object's own, and not a Pod's. */
export function failing(
  { metadata }: LiveObject,
  summary: string,
  details: string[] = [],
  patienceMs = PATIENCE_MS,
): Health {
  return { status: 'failed', summary, details, faults: [{ source: metadata.uid, patienceMs }] }
}

export function warningLines({ warnings }: Sighting, uid: string): string[] {
  const warning = warnings.get(uid)
  return warning ? [`Newest warning: ${warning.reason}: ${warning.message}`] : []
}
