import { z } from 'zod'

// Several helmfiles may share a cluster and a ledger. Each has a roster of the releases that shipstep has synced from it.

const ROSTERS_KEPT = 50

export const rosterSchema = z.object({
  /** Its path from the root of its repository, or else from the current folder. */
  file: z.string(),
  environment: z.string(),
  /** A digest of that folder's path, or ''. */
  checkout: z.string(),
  /** As `namespace/name`. */
  releases: z.array(z.string()),
})

export type Roster = z.infer<typeof rosterSchema>

/** Many projects have a helmfile.yaml. In another checkout, it is the same one if it has one of the same releases. */
export function isSameHelmfile(roster: Roster, declared: Roster): boolean {
  return (
    roster.file === declared.file &&
    roster.environment === declared.environment &&
    ((declared.checkout !== '' && roster.checkout === declared.checkout) ||
      roster.releases.some((it) => declared.releases.includes(it)))
  )
}

/** Notes whose a release now is, and forgets those that are `gone`. */
export function withSynced(rosters: Roster[], declared: Roster, release: string, gone: string[]): Roster[] {
  const own = rosters.filter((it) => isSameHelmfile(it, declared))
  const releases = new Set([...own.flatMap((it) => it.releases), release])
  const others = rosters
    .filter((it) => !own.includes(it))
    .map((it) => ({ ...it, releases: it.releases.filter((other) => other !== release) }))
  return [{ ...declared, releases: [...releases].filter((it) => !gone.includes(it)) }, ...others]
    .filter((it) => it.releases.length > 0)
    .slice(0, ROSTERS_KEPT)
}
