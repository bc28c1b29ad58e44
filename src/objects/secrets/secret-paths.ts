import { createHash } from 'node:crypto'

// The ledger remembers which paths in a release's values have held a secret. It stores a short digest of each path, to
// save room. A collision only masks one value too many.

const DIGEST_LENGTH = 5

/** The digests of some value paths, concatenated. */
export type SecretPaths = string

export function digestPaths(paths: string[][]): SecretPaths {
  const digestOf = (path: string[]): string =>
    createHash('sha256').update(JSON.stringify(path)).digest('base64url').slice(0, DIGEST_LENGTH)
  return mergeSecretPaths(paths.map(digestOf))
}

export function mergeSecretPaths(all: SecretPaths[]): SecretPaths {
  return [...new Set(all.flatMap(splitDigests))].sort().join('')
}

export function secretPathTest(places: SecretPaths): (path: string[]) => boolean {
  const digests = new Set(splitDigests(places))
  return (path) => digests.has(digestPaths([path]))
}

function splitDigests(places: SecretPaths): string[] {
  return places.match(new RegExp(`.{${DIGEST_LENGTH}}`, 'g')) ?? []
}
