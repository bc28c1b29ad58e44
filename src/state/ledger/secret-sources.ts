import { z } from 'zod'
import { mergeSecretPaths } from '../../objects/secrets/secret-paths.ts'

/** Where a release has had secrets, so that they are masked in its older revisions too, and without its helmfile. */
export const secretSourcesSchema = z.object({
  /** The digests of the value paths that have held a secret. */
  places: z.string(),
  /** The API paths of the Secrets that its chart has looked up. */
  lookups: z.array(z.string()).optional(),
})

export type SecretSources = z.infer<typeof secretSourcesSchema>

/** The secret sources of each release, by `namespace/name`. */
export type SecretSourcesByRelease = Record<string, SecretSources>

/**
 * Adds secret sources. None is ever dropped, since a rollback may go back to a revision that still has a secret there.
 */
export function withSecretSources(
  known: SecretSourcesByRelease,
  more: [release: string, SecretSources][],
): SecretSourcesByRelease {
  const all = { ...known }
  for (const [release, sources] of more) {
    const both = [all[release], sources].filter((it) => it !== undefined)
    const places = mergeSecretPaths(both.map((it) => it.places))
    const lookups = [...new Set(both.flatMap((it) => it.lookups ?? []))]
    if (places || lookups.length > 0) all[release] = { places, ...(lookups.length > 0 && { lookups }) }
  }
  return all
}
