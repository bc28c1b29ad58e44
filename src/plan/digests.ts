import { createHash } from 'node:crypto'
import { isRecord } from '../objects/object.ts'
import type { Span } from '../secrets/finder.ts'
import type { Secrets } from '../secrets/secrets.ts'
import { maskedAt } from '../secrets/secrets.ts'

/** What a plan file has in the place of a value. It never lets anybody test a guess at a secret. */
export interface Digests {
  digest?: string
  /** In its place, stands for what is left of a value once its secrets are masked. */
  visibleDigest?: string
  /** Where they were in its JSON, for a run that knows of other secrets than the plan did. */
  masked?: Span[]
}

export function digestsOf(value: unknown, secrets: Secrets): Digests {
  const json = canonicalJson(value)
  const masked = secrets.spansIn(json)
  return masked.length === 0
    ? { digest: hashOf(json) }
    : { visibleDigest: hashOf(maskedAt(json, masked)), masked }
}

/** Without any digest, every value fits. */
export function fits(
  { digest, visibleDigest, masked = [] }: Digests,
  value: unknown,
  secrets: Secrets,
): boolean {
  const json = canonicalJson(value)
  if (digest) return digest === hashOf(json)
  return (
    !visibleDigest ||
    [secrets.spansIn(json), masked].some((spans) => hashOf(maskedAt(json, spans)) === visibleDigest)
  )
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
