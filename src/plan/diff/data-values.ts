import { coversAddress } from '../../clients/kube/resource.ts'
import { withStoredData } from '../../objects/compare.ts'
import type { FieldPath } from '../../objects/fields/field-set.ts'
import { isHumanManager, ownedFields } from '../../objects/fields/managers.ts'
import { CONFIG_MAPS, isSecret, isSecretOrConfigMap, type Resource, SECRETS } from '../../objects/kinds.ts'
import { idOf, type Manifest, type ObjectId } from '../../objects/object.ts'
import { valueAt } from '../../objects/value-at.ts'
import { type Change, isDeleted, unitOf } from '../model/change.ts'
import { lookedUpBy } from '../model/unit.ts'

// The values of Secrets and ConfigMaps, and which of them a change would lose for good.

/** The values of a Secret or ConfigMap in base64, by key. */
export type DataValues = Map<string, string>

/** The Helm history that shows whether a lost value could be produced again. */
export interface ValueHistory {
  /** The object in each of Helm's revisions that may have written it. */
  recorded: Manifest[]
  /** The words of those revisions' templates and values. */
  sourceWords: Set<string>
}

export const VALUE_MAPS = ['data', 'stringData', 'binaryData']

// A word is a run between ASCII spaces and punctuation, so that binary data has words too.
const WORD = /[^\s!-/:-@[-`{-~]+/g

export function valuesResourceOf(id: ObjectId): Resource {
  return isSecret(id) ? SECRETS : CONFIG_MAPS
}

export function isValuePath(id: ObjectId, [map]: FieldPath): boolean {
  return isSecretOrConfigMap(id) && (map === 'f:data' || map === 'f:binaryData')
}

export function dataValuesOf(object: Manifest | undefined): DataValues {
  if (!object || !isSecretOrConfigMap(idOf(object))) return new Map()
  const { data, binaryData } = withStoredData(object)
  const entries = (map: unknown): [string, string][] =>
    Object.entries(map ?? {}).map(([key, value]) => [key, String(value ?? '')])
  if (isSecret(idOf(object))) return new Map(entries(data))
  const texts = entries(data).map(([key, text]) => [key, Buffer.from(text).toString('base64')] as const)
  return new Map([...texts, ...entries(binaryData)])
}

/** Lists the keys whose present values the object will lose. A value that a hook's next run sets again is not lost. */
export function lostKeys(change: Change): string[] {
  const { before, after, removal, hook } = change
  const next = dataValuesOf(
    isDeleted(change) ? (removal?.cause === 'hook' ? hook?.manifest : undefined) : after,
  )
  return [...dataValuesOf(before)].flatMap(([key, value]) => (value && value !== next.get(key) ? key : []))
}

/** Whether the object is deleted and then rendered by a chart that looks it up, which will no longer find the values of the plan's render. */
export function losesItsLookup(change: Change): boolean {
  const { id, desired } = change
  if (!desired || !isDeleted(change) || !isSecretOrConfigMap(id)) return false
  const { apiVersion, plural } = valuesResourceOf(id)
  return lookedUpBy(desired.unit).some(
    (place) => place.apiVersion === apiVersion && place.plural === plural && coversAddress(place, id),
  )
}

export function isRecorded(recorded: Manifest[], key: string, value: string | undefined): boolean {
  return recorded.some((manifest) => dataValuesOf(manifest).get(key) === value)
}

/**
 * Returns the lost keys whose values exist nowhere else. A value is `edited` if Helm did not write it, and `generated`
 * if Helm did, but it has a word that is in no template or value. Helm's records are no backup, since they are pruned.
 */
export function irreplaceableKeys(
  change: Change,
  { recorded, sourceWords }: ValueHistory,
): Record<'edited' | 'generated', string[]> {
  const { id, before, after, removal, impact } = change
  const [values, lost] = [dataValuesOf(before), lostKeys(change)]
  // A failed upgrade that has looked an edit up has it on record too.
  const lookedUp = losesItsLookup(change) ? editedKeys(change).flatMap(({ keys }) => keys) : []
  const edited = lost.filter((key) => lookedUp.includes(key) || !isRecorded(recorded, key, values.get(key)))
  const remaining = new Set(
    [...dataValuesOf(isDeleted(change) ? undefined : after).values()].flatMap(wordsOfValue),
  )
  const isKnown = (word: string): boolean => sourceWords.has(word) || remaining.has(word)
  const isGenerated = (key: string): boolean => {
    // For a deleted Secret, use the keys that the plan named, since it has promised a copy of those.
    if (isSecret(id) && isDeleted(change) && removal?.cause !== 'rolled-back')
      return impact?.uniqueKeys.includes(key) ?? true
    const value = values.get(key) ?? ''
    // Check the base64 text too, since users often give a chart the encoded value.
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

export interface EditedKeys {
  manager: string
  keys: string[]
  isByHand: boolean
}

/** The keys of a Secret or ConfigMap that somebody other than its applier has set, and that no manifest would bring back. */
export function editedKeys(change: Change): EditedKeys[] {
  const { id, before, previous, desired, hook } = change
  if (!before || !isSecretOrConfigMap(id)) return []
  const manifests = [previous, losesItsLookup(change) ? undefined : desired?.manifest, hook?.manifest].filter(
    (it): it is Manifest => it !== undefined,
  )
  const isInNoManifest = (path: string[]): boolean =>
    manifests.every((manifest) => valueAt(withStoredData(manifest), path) !== valueAt(before, path))
  return (before.metadata.managedFields ?? [])
    .filter(({ manager }) => manager !== unitOf(change)?.applier.manager)
    .map((entry) => ({
      manager: entry.manager,
      keys: ownedFields(entry)
        .paths.map((path) => path.map((element) => element.slice(2)))
        .map(([map = '', ...rest]) => [map === 'stringData' ? 'data' : map, ...rest])
        .filter(([map, key]) => (map === 'data' || map === 'binaryData') && key !== undefined)
        .filter(isInNoManifest)
        .map(([, key = '']) => key),
      isByHand: isHumanManager(entry.manager),
    }))
    .filter(({ keys }) => keys.length > 0)
}

/** Returns the edited keys that an update overwrites or removes. */
export function overwrittenKeys(change: Change): EditedKeys[] {
  const lost = change.action === 'update' ? lostKeys(change) : []
  return (lost.length > 0 ? editedKeys(change) : [])
    .map((edit) => ({ ...edit, keys: edit.keys.filter((key) => lost.includes(key)) }))
    .filter(({ keys }) => keys.length > 0)
}
