import { z } from 'zod'

/** The health of a release's objects before a change. The ledger keeps it until that change has been verified. */
export const baselineSchema = z.object({
  /** The release, as `namespace/name`. */
  release: z.string(),
  /** A run intended to verify the change, so a run with --no-verify must not drop this baseline. */
  isOwed: z.boolean(),
  /** One `identity:status:spec[:s[count]]` entry for each object, separated by spaces. `health/baseline.ts` encodes it. */
  objects: z.string(),
  /** The keys of the deleted objects that a finalizer may still hold. Helm has forgotten them. */
  leaving: z.array(z.string()),
  /** The worst status among the objects, if any was unhealthy. */
  worst: z.enum(['failed', 'progressing']).optional(),
})

export type Baseline = z.infer<typeof baselineSchema>

// These two limits keep the baselines to about a tenth of what a ConfigMap holds.
const OBJECTS_KEPT = 10_000
const LEAVING_KEPT = 300

/**
 * Adds baselines for the releases that have none yet. An object for which there is no room counts as new, and so must
 * be healthy.
 */
export function withBaselines(known: Baseline[], more: Baseline[]): Baseline[] {
  const byRelease = new Map(known.map((it) => [it.release, it]))
  for (const baseline of more) {
    const first = byRelease.get(baseline.release) ?? baseline
    const leaving = [...new Set([...first.leaving, ...baseline.leaving])]
    byRelease.set(baseline.release, { ...first, isOwed: first.isOwed || baseline.isOwed, leaving })
  }
  let [objectRoom, leavingRoom] = [OBJECTS_KEPT, LEAVING_KEPT]
  return [...byRelease.values()].map((baseline) => {
    const words = baseline.objects.split(' ').filter(Boolean).slice(0, objectRoom)
    const leaving = baseline.leaving.slice(0, leavingRoom)
    objectRoom -= words.length
    leavingRoom -= leaving.length
    return { ...baseline, objects: words.join(' '), leaving }
  })
}
