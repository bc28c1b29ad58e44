import { createHash } from 'node:crypto'

// A place is the path to one of a release's values. The ledger has a short digest of each that has held a secret, so
// that there is room for all. Two paths with one digest only hide a value too many.

const DIGEST_LENGTH = 5

/** The digests of some places, one after another. */
export type Places = string

export function placesAt(paths: string[][]): Places {
  const digestOf = (path: string[]): string =>
    createHash('sha256').update(JSON.stringify(path)).digest('base64url').slice(0, DIGEST_LENGTH)
  return joinPlaces(paths.map(digestOf))
}

export function joinPlaces(all: Places[]): Places {
  return [...new Set(all.flatMap(digestsIn))].sort().join('')
}

export function placeTest(places: Places): (path: string[]) => boolean {
  const digests = new Set(digestsIn(places))
  return (path) => digests.has(placesAt([path]))
}

function digestsIn(places: Places): string[] {
  return places.match(new RegExp(`.{${DIGEST_LENGTH}}`, 'g')) ?? []
}
