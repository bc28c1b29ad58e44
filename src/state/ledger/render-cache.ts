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
   * it.
   */
  seal: z.string(),
  /** The last render differed from what Helm then deployed, so the next plan renders the chart twice from the start. */
  isRandom: z.boolean().optional(),
  /** The API paths that the chart read with `lookup`. */
  reads: z.array(z.string()),
  /** The chart's files that its `crds/` come from. It is absent if only Helm can tell. */
  crdFiles: z.array(z.string()).optional(),
})

export type RenderCacheEntry = z.infer<typeof renderCacheEntrySchema>

const MAX_ENTRY_BYTES = 4096
const MAX_TOTAL_BYTES = 80 * 1024

/**
 * Adds cache entries, newest first, within the ledger's size limit. A release whose entry does not fit is simply
 * rendered.
 */
export function withRenderCacheEntries(
  known: RenderCacheEntry[],
  more: RenderCacheEntry[],
): RenderCacheEntry[] {
  const sizeOf = (entry: RenderCacheEntry): number => JSON.stringify(entry, null, 4).length
  const others = known.filter(({ release }) => !more.some((it) => it.release === release))
  let room = MAX_TOTAL_BYTES
  return [...more, ...others].filter((entry) => {
    if (sizeOf(entry) > MAX_ENTRY_BYTES) return false
    room -= sizeOf(entry)
    return room >= 0
  })
}
