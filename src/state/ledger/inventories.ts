import { z } from 'zod'

// Several helmfiles may share a cluster and a ledger. Each has an inventory of the releases that shipstep has synced
// from it.

const INVENTORIES_KEPT = 50

export const inventorySchema = z.object({
  /** The helmfile's path from the root of its repository, or else from the current folder. */
  file: z.string(),
  environment: z.string(),
  /** A digest of the path of that root or folder, or ''. */
  checkout: z.string(),
  /** The releases, as `namespace/name`. */
  releases: z.array(z.string()),
})

export type HelmfileInventory = z.infer<typeof inventorySchema>

/**
 * Whether two inventories are of one helmfile. Many projects have a helmfile.yaml, so across checkouts they must also
 * share a release.
 */
export function isSameHelmfile(inventory: HelmfileInventory, declared: HelmfileInventory): boolean {
  return (
    inventory.file === declared.file &&
    inventory.environment === declared.environment &&
    ((declared.checkout !== '' && inventory.checkout === declared.checkout) ||
      inventory.releases.some((it) => declared.releases.includes(it)))
  )
}

/** Moves a synced release into its helmfile's inventory, and drops the releases that are `gone`. */
export function withInventoryRelease(
  inventories: HelmfileInventory[],
  declared: HelmfileInventory,
  release: string,
  gone: string[],
): HelmfileInventory[] {
  const own = inventories.filter((it) => isSameHelmfile(it, declared))
  const releases = new Set([...own.flatMap((it) => it.releases), release])
  const others = inventories
    .filter((it) => !own.includes(it))
    .map((it) => ({ ...it, releases: it.releases.filter((other) => other !== release) }))
  return [{ ...declared, releases: [...releases].filter((it) => !gone.includes(it)) }, ...others]
    .filter((it) => it.releases.length > 0)
    .slice(0, INVENTORIES_KEPT)
}
