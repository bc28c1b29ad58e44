import type { FieldPath } from '../../objects/fields/field-set.ts'
import { CONFIG_MAPS, isSecret, type Resource, SECRETS } from '../../objects/kinds.ts'
import { idOf, kindKeyOf, type Manifest, type ObjectId } from '../../objects/object.ts'
import { type Change, isDeleted } from './change.ts'
import { withStoredData } from './compare.ts'

// The values of Secrets and ConfigMaps, and which of them a change would lose for good.

/** In base64, by key. */
export type DataValues = Map<string, string>

/** What tells a value that can be had again from one that cannot. */
export interface Provenance {
  /** The object in each of Helm's revisions that may have written it. */
  recorded: Manifest[]
  /** The words of those revisions' templates and values. */
  sourceWords: Set<string>
}

export const VALUE_MAPS = ['data', 'stringData', 'binaryData']

// Between ASCII's spaces and punctuation, so that binary data makes words too.
const WORD = /[^\s!-/:-@[-`{-~]+/g

export function holdsValues(kind: Pick<ObjectId, 'group' | 'kind'>): boolean {
  return ['/Secret', '/ConfigMap'].includes(kindKeyOf(kind))
}

export function valuesResourceOf(id: ObjectId): Resource {
  return isSecret(id) ? SECRETS : CONFIG_MAPS
}

export function isValuePath(id: ObjectId, [map]: FieldPath): boolean {
  return holdsValues(id) && (map === 'f:data' || map === 'f:binaryData')
}

export function dataValuesOf(object: Manifest | undefined): DataValues {
  if (!object || !holdsValues(idOf(object))) return new Map()
  const { data, binaryData } = withStoredData(object)
  const entries = (map: unknown): [string, string][] =>
    Object.entries(map ?? {}).map(([key, value]) => [key, String(value ?? '')])
  if (isSecret(idOf(object))) return new Map(entries(data))
  const texts = entries(data).map(([key, text]) => [key, Buffer.from(text).toString('base64')] as const)
  return new Map([...texts, ...entries(binaryData)])
}

/** The keys whose values the object will no longer have. A hook's next run may bring them again. */
export function lostKeys(change: Change): string[] {
  const { before, after, drop, hook } = change
  const next = dataValuesOf(isDeleted(change) ? (drop?.cause === 'hook' ? hook?.manifest : undefined) : after)
  return [...dataValuesOf(before)].flatMap(([key, value]) => (value && value !== next.get(key) ? key : []))
}

export function isRecorded(recorded: Manifest[], key: string, value: string | undefined): boolean {
  return recorded.some((manifest) => dataValuesOf(manifest).get(key) === value)
}

/**
 * The lost keys whose values exist nowhere else. One that Helm has not written is `edited`. One that it has written is
 * `generated` if a word of it is in no template or value, since Helm's records are pruned in time.
 */
export function irreplaceableKeys(
  change: Change,
  { recorded, sourceWords }: Provenance,
): Record<'edited' | 'generated', string[]> {
  const { id, before, after, drop, stakes } = change
  const [values, lost] = [dataValuesOf(before), lostKeys(change)]
  const edited = lost.filter((key) => !isRecorded(recorded, key, values.get(key)))
  const remaining = new Set(
    [...dataValuesOf(isDeleted(change) ? undefined : after).values()].flatMap(wordsOfValue),
  )
  const isKnown = (word: string): boolean => sourceWords.has(word) || remaining.has(word)
  const isGenerated = (key: string): boolean => {
    // The plan has promised a copy of what no other Secret holds.
    if (isSecret(id) && isDeleted(change) && drop?.cause !== 'rolled-back')
      return stakes?.uniqueKeys.includes(key) ?? true
    const value = values.get(key) ?? ''
    // People also give a chart the base64 itself.
    return !wordsOfValue(value).every(isKnown) && !wordsIn(value).every(isKnown)
  }
  return { edited, generated: lost.filter((key) => !edited.includes(key) && isGenerated(key)) }
}

export function wordsIn(text: string): string[] {
  return text.match(WORD) ?? []
}

function wordsOfValue(base64: string): string[] {
  return wordsIn(Buffer.from(base64, 'base64').toString())
}
