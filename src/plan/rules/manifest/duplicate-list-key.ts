import type { DocumentPath } from '../../../objects/manifests/documents.ts'
import { isRecord } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { editFix, jqPath } from './support/fixes.ts'
import { KEY_DEFAULTS, keyedListsOf } from './support/keyed-lists.ts'
import {
  type AppliedManifest,
  type ManifestRule,
  type ManifestVerdict,
  serverSideSeverity,
} from './support/rule.ts'

interface List {
  path: DocumentPath
  items: unknown[]
}

export const duplicateListKey: ManifestRule = {
  id: 'duplicate-list-key',
  check: (subject) =>
    Object.entries(keyedListsOf(subject.id)).flatMap(([pattern, keys]) =>
      listsAt(subject.manifest, pattern.split('.'), []).flatMap((list) => repeatsIn(list, keys, subject)),
    ),
}

function listsAt(value: unknown, [step, ...rest]: string[], path: DocumentPath): List[] {
  if (step === undefined) return Array.isArray(value) ? [{ path, items: value }] : []
  if (step !== '*') return isRecord(value) ? listsAt(value[step], rest, [...path, step]) : []
  return Array.isArray(value) ? value.flatMap((item, index) => listsAt(item, rest, [...path, index])) : []
}

function repeatsIn({ path, items }: List, keys: string[], subject: AppliedManifest): ManifestVerdict[] {
  const firstIndex = new Map<string, number>()
  return items.flatMap((item, index) => {
    const identity = identityOf(item, keys)
    const first = firstIndex.get(identity) ?? index
    firstIndex.set(identity, first)
    if (first === index) return []
    const advice = 'Delete the earlier entry, or give it a key of its own.'
    const edit = `${jqPath(path)} |= (reverse | unique_by(${jqIdentity(keys)}) | reverse)`
    return {
      severity: serverSideSeverity(subject),
      message: `${jqPath(path)} has ${identity} at both [${first}] and [${index}]. Server-side apply rejects repeated keys.`,
      fix: editFix(subject, advice, edit),
      at: [...path, index],
    }
  })
}

function identityOf(item: unknown, keys: string[]): string {
  if (keys.length === 0) return JSON.stringify(item)
  return keys
    .map((key) => `${key}=${JSON.stringify(valueAt(item, [key]) ?? KEY_DEFAULTS[key] ?? '')}`)
    .join(',')
}

function jqIdentity(keys: string[]): string {
  const fields = keys.map((key) => (KEY_DEFAULTS[key] ? `(.${key} // "${KEY_DEFAULTS[key]}")` : `.${key}`))
  return fields.length > 1 ? `[${fields.join(', ')}] | join("/")` : (fields[0] ?? '.')
}
