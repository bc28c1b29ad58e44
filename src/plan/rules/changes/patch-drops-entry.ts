import { identityOf, type KeyedList, keyedListsIn } from '../../../objects/keyed-lists.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { union } from '../../../util/lists.ts'
import { listOf } from '../../../util/text.ts'
import { isServerSide } from '../../model/unit.ts'
import { settingsOf } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

export const patchDropsEntry: ChangeRule = {
  id: 'patch-drops-entry',
  check: eachChange(({ id, before, previous, desired, after, prediction, refusal }, { preview }) => {
    if (!before || !previous || !desired || !after || refusal || !isBuiltIn(id.group)) return undefined
    if (isServerSide(desired) || settingsOf(desired.unit).replaces) return undefined
    const wasTried = prediction.basis === 'exact' && preview === 'dry-run'
    const lost = keyedListsIn(desired.manifest).flatMap((list) => {
      const old = itemsAt(previous, list)
      const count = (items: unknown[], item: unknown): number =>
        items.filter((it) => mergeKeyOf(it, list) === mergeKeyOf(item, list)).length
      return list.items.flatMap((item) => {
        const [had, has] = [count(old, item), count(list.items, item)]
        if (had === has || Math.max(had, has) < 2) return []
        const entry = identityOf(item, list.keys)
        const isLost = wasTried
          ? !itemsAt(after, list).some((it) => identityOf(it, list.keys) === entry)
          : had > has
        return isLost ? { text: `${entry} in ${list.place}`, isRepeatDropped: had > has } : []
      })
    })
    if (lost.length === 0) return undefined
    return {
      severity: 'error',
      message: `It will lack ${listOf(union(lost.map(({ text }) => text)), 3)}, though its manifest has that: a client-side patch takes entries of one name or port number for a single one`,
      fix: lost.some(({ isRepeatDropped }) => isRepeatDropped)
        ? 'Keep the repeated entry in the manifest until you apply server-side. If it is lost, the next sync brings it back.'
        : 'Apply server-side, or first add that entry to the live object with `kubectl edit`.',
      acceptIf: 'it may be missing for now',
    }
  }),
}

function itemsAt(object: Manifest, { place }: KeyedList): unknown[] {
  return keyedListsIn(object).find((it) => it.place === place)?.items ?? []
}

/** A patch goes by the first of the keys that server-side apply has for a list. */
function mergeKeyOf(item: unknown, { keys: [key] }: KeyedList): unknown {
  return key ? valueAt(item, [key]) : item
}
