import { createHash } from 'node:crypto'
import { formatPath } from '../../objects/fields/field-path.ts'
import type { FieldPath } from '../../objects/fields/field-set.ts'
import { isCrd } from '../../objects/kinds.ts'
import { isRecord, type ObjectId } from '../../objects/object.ts'
import type { Span } from '../../objects/secrets/finder.ts'
import { maskSpans, type Secrets } from '../../objects/secrets/secrets.ts'

/** The digests that a plan file stores instead of a value. None lets anybody test a guess at a secret. */
export interface Digests {
  digest?: string
  /** For a value that holds secrets, the digest of the value with those masked. */
  visibleDigest?: string
  /** The masked ranges of the value's JSON, for a run that knows other secrets than the plan did. */
  masked?: Span[]
}

/**
 * Returns the path that `digestsOf` takes for a field, or for the whole manifest. A CRD has none, since its schema
 * holds no short secrets.
 */
export function maskingPath(id: ObjectId, path: FieldPath = []): string | undefined {
  return isCrd(id) ? undefined : formatPath(path)
}

/** Computes a value's digests. `place` is the path of the field that has it. */
export function digestsOf(value: unknown, secrets: Secrets, place: string | undefined): Digests {
  const json = canonicalJson(value)
  const withShortSecretsMasked = jsonMaskedByContext(value, secrets, place) ?? json
  const masked = secrets.spansIn(withShortSecretsMasked)
  if (withShortSecretsMasked === json && masked.length === 0) return { digest: hashOf(json) }
  // The masked ranges are left out if there is a short secret, since its length would give away too much of it.
  return {
    visibleDigest: hashOf(maskSpans(withShortSecretsMasked, masked)),
    ...(withShortSecretsMasked === json && { masked }),
  }
}

/** Whether a value matches the stored digests. If there are none, every value does. */
export function matchesDigests(
  { digest, visibleDigest, masked = [] }: Digests,
  value: unknown,
  secrets: Secrets,
  place: string | undefined,
): boolean {
  const json = canonicalJson(value)
  if (digest) return digest === hashOf(json)
  if (!visibleDigest) return true
  const withShortSecretsMasked = jsonMaskedByContext(value, secrets, place) ?? json
  const visible = [
    maskSpans(withShortSecretsMasked, secrets.spansIn(withShortSecretsMasked)),
    maskSpans(json, secrets.spansIn(json)),
    maskSpans(json, masked),
  ]
  return visible.some((text) => hashOf(text) === visibleDigest)
}

/** Returns the value's JSON with its short secrets masked, or undefined if it has no path to go by. */
function jsonMaskedByContext(
  value: unknown,
  secrets: Secrets,
  place: string | undefined,
): string | undefined {
  return place === undefined ? undefined : canonicalJson(secrets.maskByContext(value, place))
}

function hashOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32)
}

function canonicalJson(value: unknown): string {
  const sorted = (_key: string, child: unknown): unknown =>
    isRecord(child)
      ? Object.fromEntries(Object.entries(child).sort(([one], [other]) => (one < other ? -1 : 1)))
      : child
  return JSON.stringify(value, sorted)
}
