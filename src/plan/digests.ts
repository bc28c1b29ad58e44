import { createHash } from 'node:crypto'
import { formatPath } from '../objects/fields/field-path.ts'
import type { FieldPath } from '../objects/fields/field-set.ts'
import { isCrd } from '../objects/kinds.ts'
import { isRecord, type ObjectId } from '../objects/object.ts'
import type { Span } from '../objects/secrets/finder.ts'
import { maskSpans, type Secrets } from '../objects/secrets/secrets.ts'

/** What a plan file has in the place of a value. It never lets anybody test a guess at a secret. */
export interface Digests {
  digest?: string
  /** In its place, stands for what is left of a value once its secrets are masked. */
  visibleDigest?: string
  /** Where they were in its JSON, for a run that knows of other secrets than the plan did. */
  masked?: Span[]
}

/** The place of a field, or of the whole manifest, as `digestsOf` takes it. */
export function placeIn(id: ObjectId, path: FieldPath = []): string | undefined {
  return isCrd(id) ? undefined : formatPath(path)
}

/** `place` is the path of the field that has the value. */
export function digestsOf(value: unknown, secrets: Secrets, place: string | undefined): Digests {
  const json = canonicalJson(value)
  const inContext = jsonMaskedByContext(value, secrets, place) ?? json
  const masked = secrets.spansIn(inContext)
  if (inContext === json && masked.length === 0) return { digest: hashOf(json) }
  // The length of a short secret would give away too much of it.
  return { visibleDigest: hashOf(maskSpans(inContext, masked)), ...(inContext === json && { masked }) }
}

/** Without any digest, every value fits. */
export function fits(
  { digest, visibleDigest, masked = [] }: Digests,
  value: unknown,
  secrets: Secrets,
  place: string | undefined,
): boolean {
  const json = canonicalJson(value)
  if (digest) return digest === hashOf(json)
  if (!visibleDigest) return true
  const inContext = jsonMaskedByContext(value, secrets, place) ?? json
  const visible = [
    maskSpans(inContext, secrets.spansIn(inContext)),
    maskSpans(json, secrets.spansIn(json)),
    maskSpans(json, masked),
  ]
  return visible.some((text) => hashOf(text) === visibleDigest)
}

/** Without a place, as in a CRD's schema, the context says nothing. */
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
