import { z } from 'zod'

/**
 * An entry of the render cache: it shows that a release's chart and values render to exactly what its newest revision
 * has.
 */
export const renderCacheEntrySchema = z.object({
  /** The release, as `namespace/name`. */
  release: z.string(),
  /**
   * An HMAC of the render's inputs. Its key comes from Helm's record, so nobody else can test a guess at a secret with
   * it. It is empty if the release has to be rendered.
   */
  seal: z.string(),
  /** The last render differed from what Helm then deployed, so the next plan renders the chart twice from the start. */
  isRandom: z.boolean().optional(),
  /** The chart uses the time or chance, so no further run tries to show that it does not. */
  readsClock: z.boolean().optional(),
  /** The API paths that the chart read with `lookup`. */
  reads: z.array(z.string()),
  /** The chart's files that its `crds/` come from. It is absent if only Helm can tell. */
  crdFiles: z.array(z.string()).optional(),
  /** A digest of the live CRDs' versions, from when they were just as the release has them. */
  crds: z.string().optional(),
})

export type RenderCacheEntry = z.infer<typeof renderCacheEntrySchema>

const MAX_ENTRY_BYTES = 4096
const ENTRIES_KEPT = 2000

/** Adds cache entries, newest first. A release whose entry does not fit is simply rendered. */
export function withRenderCacheEntries(
  known: RenderCacheEntry[],
  more: RenderCacheEntry[],
): RenderCacheEntry[] {
  const replaced = new Set(more.map(({ release }) => release))
  return [
    ...more.filter((entry) => JSON.stringify(entry).length <= MAX_ENTRY_BYTES),
    ...known.filter(({ release }) => !replaced.has(release)),
  ].slice(0, ENTRIES_KEPT)
}
