import { annotationBytes, isRecord, LAST_APPLIED, type Manifest } from '../object.ts'

/** The most steps in a path that a report shows. */
const READABLE_DEPTH = 8

export interface FieldSize {
  path: string
  bytes: number
}

/** The annotations that a manifest declares, apart from the one that kubectl overwrites. */
export function ownAnnotations({ metadata }: Manifest): Record<string, string> {
  const { [LAST_APPLIED]: _overwritten, ...own } = metadata.annotations ?? {}
  return own
}

/**
 * Returns the annotation size that a first client-side apply would give the object: its own annotations, plus
 * last-applied. The manifest must already have the namespace that it will land in.
 */
export function clientSideBytes(manifest: Manifest): number {
  const annotations = ownAnnotations(manifest)
  const copy = { ...manifest, metadata: { ...manifest.metadata, annotations } }
  return annotationBytes({ ...annotations, [LAST_APPLIED]: '\n' }) + goJsonBytes(copy)
}

/** Go's JSON has the length of JavaScript's, but for five characters that it writes as six-byte escapes. */
function goJsonBytes(value: unknown): number {
  const json = JSON.stringify(value)
  let bytes = Buffer.byteLength(json)
  for (const character of json.match(/[<>&\u2028\u2029]/g) ?? []) bytes += 6 - Buffer.byteLength(character)
  return bytes
}

/** The largest fields, found by going down for as long as one field holds nearly everything. */
export function largestFields(manifest: Manifest): FieldSize[] {
  const metadata = { ...manifest.metadata, annotations: ownAnnotations(manifest) }
  let fields = childrenBySize({ ...manifest, metadata })
  let parent = ''
  const total = fields.reduce((sum, { bytes }) => sum + bytes, 0)
  for (let depth = 1; depth < READABLE_DEPTH; depth++) {
    const [largest] = fields
    if (!largest || largest.bytes <= 0.8 * total) break
    const below = childrenBySize(largest.value)
    if (below.length === 0) break
    parent = pathTo(parent, largest.step)
    fields = below
  }
  return fields
    .filter(({ bytes }, rank) => rank === 0 || (rank < 3 && bytes > 0.05 * total))
    .map(({ step, bytes }) => ({ path: pathTo(parent, step), bytes }))
}

/** Returns the bytes that the `description` fields in a CRD's schemas take. */
export function descriptionBytes(value: unknown): number {
  if (typeof value !== 'object' || value === null) return 0
  return Object.entries(value).reduce((total, [key, child]) => {
    const isProse = key === 'description' && typeof child === 'string'
    return total + (isProse ? '"description":,'.length + goJsonBytes(child) : descriptionBytes(child))
  }, 0)
}

/** A field's path in the notation of jq and yq. */
export function pathTo(parent: string, step: string | number): string {
  return typeof step === 'string' && /^[a-z_]\w*$/i.test(step)
    ? `${parent}.${step}`
    : `${parent || '.'}[${JSON.stringify(step)}]`
}

/** Lists the children of a list or map with their JSON size, largest first. */
function childrenBySize(parent: unknown): { step: string | number; value: unknown; bytes: number }[] {
  const sized = (value: unknown, step: string | number) => ({ step, value, bytes: goJsonBytes(value) })
  const children = Array.isArray(parent)
    ? parent.map(sized)
    : Object.entries(isRecord(parent) ? parent : {}).map(([key, value]) => sized(value, key))
  return children.sort((a, b) => b.bytes - a.bytes)
}
