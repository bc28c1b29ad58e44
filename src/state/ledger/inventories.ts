import { z } from 'zod'
import { without } from '../../util/lists.ts'

// Several helmfiles may share a cluster and a ledger. Each has an inventory of the releases that shipstep has synced
// from it.

const INVENTORIES_KEPT = 50

export const helmfileIdSchema = z.object({
  /** The helmfile's path from the root of its repository, or else from the current folder. */
  file: z.string(),
  environment: z.string(),
  /** A digest of the path of that root or folder, or ''. */
  checkout: z.string(),
  /** A digest of the name of the repository's remote, if it has one. CI checks many repositories out at one path. */
  repository: z.string().optional(),
})

export const inventorySchema = helmfileIdSchema.extend({
  /** The releases, as `namespace/name`. */
  releases: z.array(z.string()),
})

export type HelmfileId = z.infer<typeof helmfileIdSchema>
export type HelmfileInventory = z.infer<typeof inventorySchema>

/**
 * Whether two inventories are of one helmfile. Many projects have a helmfile.yaml, so across checkouts they must also
 * share a release.
 */
export function isSameHelmfile(inventory: HelmfileInventory, declared: HelmfileInventory): boolean {
  return (
    inventory.file === declared.file &&
    inventory.environment === declared.environment &&
    (isSameCheckout(inventory, declared) || inventory.releases.some((it) => declared.releases.includes(it)))
  )
}

type Checkout = Pick<HelmfileId, 'checkout' | 'repository'>

export function isSameCheckout(one: Checkout, other: Checkout): boolean {
  return one.checkout !== '' && one.checkout === other.checkout && mayBeSameRepository(one, other)
}

export function mayBeSameRepository({ repository: one }: Checkout, { repository: other }: Checkout): boolean {
  return !one || !other || one === other
}

/** Moves synced releases into their helmfile's inventory, and drops those that are `gone`. */
export function withInventory(
  inventories: HelmfileInventory[],
  declared: HelmfileInventory,
  synced: string[],
  gone: string[],
): HelmfileInventory[] {
  const own = inventories.filter((it) => isSameHelmfile(it, declared))
  const releases = without([...new Set([...own.flatMap((it) => it.releases), ...synced])], gone)
  const others = without(inventories, own).map((it) => ({ ...it, releases: without(it.releases, synced) }))
  return [{ ...declared, releases }, ...others]
    .filter((it) => it.releases.length > 0)
    .slice(0, INVENTORIES_KEPT)
}
