import type { Change } from '../changes/change.ts'
import { withStoredData } from '../changes/compare.ts'
import type { DesiredState } from '../changes/unit.ts'
import { objectsOf } from '../changes/unit.ts'
import type { Manifest } from '../objects/object.ts'
import { idOf, isRecord, isSecret } from '../objects/object.ts'

/** Hides the values of Secrets wherever they turn up. */
export type Mask = <T>(value: T) => T

// Shorter values, such as `admin` or `true`, would hide half of every manifest.
const SHORTEST_SECRET = 8

export function maskFor(objects: (Manifest | undefined)[]): Mask {
  // A user name such as `postgres` is often in the names of objects, which every report shows.
  const names = objects.map((object) => `${object?.metadata.namespace} ${object?.metadata.name}`).join(' ')
  const values = objects
    .filter((object): object is Manifest => object !== undefined && isSecret(idOf(object)))
    .flatMap((secret) => Object.values(withStoredData(secret).data ?? {}))
    .map((base64) => [String(base64), Buffer.from(String(base64), 'base64').toString()] as const)
    .filter(([, text]) => text.length >= SHORTEST_SECRET && !names.includes(text))
    .flatMap(([base64, text]) => [base64, text, text.trim(), encodeURIComponent(text)])
    // As it stands in JSON, and in JSON that is itself a value.
    .flatMap((spelling) => [spelling, inJson(spelling), inJson(inJson(spelling))])
    .filter((spelling) => spelling.length >= SHORTEST_SECRET)
  const secrets = [...new Set(values)].sort((one, other) => other.length - one.length)

  const maskText = (text: string): string =>
    text.length < SHORTEST_SECRET
      ? text
      : secrets.reduce((rest, secret) => rest.replaceAll(secret, '(masked)'), text)
  const mask = (value: unknown): unknown => {
    if (typeof value === 'string') return maskText(value)
    if (typeof value === 'number') return secrets.includes(String(value)) ? '(masked)' : value
    if (Array.isArray(value)) return value.map(mask)
    return isRecord(value)
      ? Object.fromEntries(Object.entries(value).map(([key, child]) => [key, mask(child)]))
      : value
  }
  return (secrets.length > 0 ? mask : (value: unknown) => value) as Mask
}

function inJson(text: string): string {
  return JSON.stringify(text).slice(1, -1)
}

/** The Secrets that a run touches or knows of, old and new. */
export function secretsIn(changes: Change[], target: DesiredState | undefined): (Manifest | undefined)[] {
  const rendered = target ? objectsOf(target).map(({ manifest }) => manifest) : []
  return [...changes.flatMap(({ before, after, previous }) => [before, after, previous]), ...rendered]
}
