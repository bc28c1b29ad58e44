import { idFromKey, keyOf, type ObjectId } from '../objects/object.ts'
import type { Baseline } from '../state/ledger/baselines.ts'

/** An object whose health is checked. */
export interface HealthTarget {
  /** The object's release, as `namespace/name`. */
  release: string
  id: ObjectId
  /**
   * Why the object is checked. Only a `template` has to exist, and one that is `leaving` counts only while it is being
   * deleted. A `bystander` is somebody else's object of a CRD that the release ships. A `probe` is a webhook
   * configuration or a check, whose health is found by trying it.
   */
  role: 'template' | 'hook' | 'owned' | 'leaving' | 'bystander' | 'probe'
  /** The key of the custom resource that an `owned` object belongs to. */
  ownerKey?: string
}

export function terminatingTargets(baselines: Baseline[]): HealthTarget[] {
  return baselines.flatMap(({ release, leaving }) =>
    leaving.map((key): HealthTarget => ({ release, id: idFromKey(key), role: 'leaving' })),
  )
}

/** Removes duplicate targets. The last mention of an object wins. */
export function distinctTargets(targets: HealthTarget[]): HealthTarget[] {
  return [...new Map(targets.map((target) => [keyOf(target.id), target])).values()]
}
