import { z } from 'zod'

/** How a release's objects stood before a change. It is kept until that change has been verified. */
export const baselineSchema = z.object({
  /** As `namespace/name`. */
  release: z.string(),
  /** A run was to verify the change, so no run without a verification ends it. */
  isOwed: z.boolean(),
  /** A word for each object: a digest of its identity, the initial of its status, a digest of its spec, and `s` if Pods served. */
  objects: z.string(),
  /** The keys of the deleted objects that a finalizer may still hold. Helm has forgotten them. */
  leaving: z.array(z.string()),
})

export type Baseline = z.infer<typeof baselineSchema>

// Together about an eighth of what a ConfigMap holds.
const OBJECTS_KEPT = 5000
const LEAVING_KEPT = 300

/** Adds those of releases that have none yet. An object for which there is no room counts as new, and so must be healthy. */
export function withBaselines(standing: Baseline[], more: Baseline[]): Baseline[] {
  const byRelease = new Map(standing.map((it) => [it.release, it]))
  for (const baseline of more) {
    const { isOwed, objects, leaving } = byRelease.get(baseline.release) ?? baseline
    byRelease.set(baseline.release, {
      release: baseline.release,
      isOwed: isOwed || baseline.isOwed,
      objects,
      leaving: [...new Set([...leaving, ...baseline.leaving])],
    })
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
