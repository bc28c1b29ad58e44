import type { AtRiskPolicy } from '../objects/fields/at-risk.ts'
import type { ObjectId } from '../objects/object.ts'

// The options and results of a scan or a repair. These types are public, so they import no library's types.

/** Which objects to look at, and which of them to pick. */
export interface Selection {
  /** The kinds, as `kubectl get` takes them, or `all`. The default is CRDs and ConfigMaps. */
  kinds?: string[]
  /**
   * The namespaces to search; the default is all. With namespaces, a cluster-scoped kind is included only if `kinds`
   * names it.
   */
  namespaces?: string[]
  /** A label selector. */
  selector?: string
  /** Picks objects whose last-applied annotation is longer: bytes or a quantity. The default is 128Ki. */
  threshold?: string | number
  /** Also picks objects that lost the annotation and are still owned by client-side apply. */
  includeStripped?: boolean
}

export interface FixOptions extends Selection {
  /** The field manager that applies these objects next. The default is worked out for each. */
  manager?: string
  /** What to do with fields that the next apply would prune, though no manifest had them. The default is `keep`. */
  atRisk?: AtRiskPolicy
  /** How many objects are patched at once. The default is 8. */
  concurrency?: number
}

/** How much of the selection was seen. */
export interface Coverage {
  complete: boolean
  scanned: number
  /** What could not be listed, and why. */
  gaps: string[]
}

export interface Measured extends ObjectId {
  lastAppliedBytes: number
  annotationBytes: number
  /** The client-side field managers that own the object. */
  managers: string[]
}

export interface Destination {
  /** The field manager that takes over. With none, the annotation goes and ownership stays. */
  target: string | null
  applications: OwningApplication[]
  release: string | null
  warnings: string[]
}

export interface ScanReport extends Coverage {
  threshold: number
  objects: (Measured & Destination)[]
}

export interface RepairResult extends Measured, Destination {
  /** `planned` is a dry run's `repaired`. `blocked` means fields at risk under the policy `fail`. */
  outcome: 'repaired' | 'planned' | 'unchanged' | 'gone' | 'blocked' | 'failed'
  /** The managers whose fields go to the target. */
  from: string[]
  /** The paths of the fields at risk. */
  atRisk: string[]
  /** Why the repair is blocked or has failed. */
  cause?: string
}

export interface Repairs {
  atRisk: AtRiskPolicy
  objects: RepairResult[]
}

export interface FixReport extends Coverage, Repairs {}

/** An Argo CD Application that lists an object, and how it applies that object. */
export interface OwningApplication {
  namespace: string
  name: string
  mode: 'client-side' | 'server-side' | 'replace'
}
