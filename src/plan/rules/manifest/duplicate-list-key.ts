import { identityOf, KEY_DEFAULTS, type KeyedList, keyedListsIn } from '../../../objects/keyed-lists.ts'
import { editFix, jqPath } from './support/fixes.ts'
import {
  type AppliedManifest,
  type ManifestRule,
  type ManifestVerdict,
  serverSideSeverity,
} from './support/rule.ts'

export const duplicateListKey: ManifestRule = {
  id: 'duplicate-list-key',
  check: (subject) => keyedListsIn(subject.manifest).flatMap((list) => repeatsIn(list, subject)),
}

function repeatsIn({ path, items, keys }: KeyedList, subject: AppliedManifest): ManifestVerdict[] {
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

function jqIdentity(keys: string[]): string {
  const fields = keys.map((key) => (KEY_DEFAULTS[key] ? `(.${key} // "${KEY_DEFAULTS[key]}")` : `.${key}`))
  return fields.length > 1 ? `[${fields.join(', ')}] | join("/")` : (fields[0] ?? '.')
}
