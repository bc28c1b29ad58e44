import { identityOf, type KeyedList, keyedListsIn } from '../../../objects/keyed-lists.ts'
import { isBuiltIn } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { valueAt } from '../../../objects/value-at.ts'
import { cached } from '../../../util/lazy.ts'
import { distinctBy, union } from '../../../util/lists.ts'
import { listOf } from '../../../util/text.ts'
import { isServerSide } from '../../model/unit.ts'
import { settingsOf } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { kubectlCommand } from '../wording.ts'

const known = new WeakMap<Manifest, KeyedList[]>()

interface Entry {
  list: KeyedList
  item: unknown
}

export const patchDropsEntry: ChangeRule = {
  id: 'patch-drops-entry',
  check: eachChange(({ id, before, previous, desired, after, prediction }, { preview }, context) => {
    if (!before || !previous || !desired || !after || !isBuiltIn(id.group)) return undefined
    if (isServerSide(desired) || settingsOf(desired.unit).replaces) return undefined
    const isRepeatDropped = (entry: Entry): boolean =>
      namesakesIn(previous, entry).length > namesakesIn(desired.manifest, entry).length
    const wasTried = prediction.basis === 'exact' && preview === 'dry-run'
    const lost = listsOf(desired.manifest)
      .flatMap((list) => list.items.map((item) => ({ list, item })))
      .filter((entry) => (wasTried ? !isIn(after, entry) : isRepeatDropped(entry)))
      .filter((entry) => [previous, desired.manifest].some((it) => namesakesIn(it, entry).length > 1))
    if (lost.length === 0) return undefined
    const names = union(lost.map(({ list, item }) => `${identityOf(item, list.keys)} in ${list.place}`))
    const added = lost
      .flatMap((entry) => namesakesIn(desired.manifest, entry).map((item) => ({ ...entry, item })))
      .filter((entry) => !isIn(before, entry))
    const insertions = JSON.stringify(
      distinctBy(added, ({ item }) => JSON.stringify(item)).map((it) => insertionInto(before, it)),
    )
    return {
      severity: 'error',
      message: `It will lack ${listOf(names, 3)}, though its manifest has that: a client-side patch takes entries of one name or port number for a single one`,
      fix:
        added.length === 0 || lost.some(({ list }) => list.keys.length < 2)
          ? 'Keep the repeated entry in the manifest until you apply server-side. Once the other is lost, it takes a second `sync` to bring it back.'
          : `Apply server-side, or first add the new entry to the live object:\n${kubectlCommand(context, 'patch', id, '--type=json', `--patch=${insertions}`)}`,
      acceptIf: 'it may be missing for now',
    }
  }),
}

function listsOf(object: Manifest): KeyedList[] {
  return cached(known, object, () => keyedListsIn(object))
}

function listIn(object: Manifest, { place }: KeyedList): KeyedList | undefined {
  return listsOf(object).find((it) => it.place === place)
}

function isIn(object: Manifest, { list, item }: Entry): boolean {
  return (
    listIn(object, list)?.items.some((it) => identityOf(it, list.keys) === identityOf(item, list.keys)) ??
    false
  )
}

/** Returns the items that a patch takes for this one. It goes by only the first of the list's keys. */
function namesakesIn(object: Manifest, { list, item }: Entry): unknown[] {
  const mergeKeyOf = (it: unknown): unknown => valueAt(it, list.keys.slice(0, 1))
  return listIn(object, list)?.items.filter((it) => mergeKeyOf(it) === mergeKeyOf(item)) ?? []
}

/** A JSON patch puts the entry where the manifest has it among its namesakes, since later patches pair those by order. */
function insertionInto(live: Manifest, entry: Entry): object {
  const { list, item } = entry
  const { path, items } = listIn(live, list) ?? list
  const later = list.items.slice(list.items.indexOf(item) + 1).map((it) => identityOf(it, list.keys))
  const next = namesakesIn(live, entry).find((it) => later.includes(identityOf(it, list.keys)))
  return { op: 'add', path: `/${path.join('/')}/${next ? items.indexOf(next) : '-'}`, value: item }
}
