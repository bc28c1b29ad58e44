import { fieldPath, overlaps } from '../../objects/fields/field-path.ts'
import { imageBaseName } from '../../objects/image.ts'
import { isKind, LONG_RUNNING_KINDS } from '../../objects/kinds.ts'
import type { Manifest } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { containersOf, replicasOf, rollsOutAutomatically, templatePathOf } from '../../objects/workload.ts'
import type { Change } from '../model/change.ts'

/** An image that comes or goes has null on the other side. */
export interface ImageChange {
  from: string | null
  to: string | null
}

/** Whether the change creates a workload, or alters its Pod template. */
export function hasNewTemplate({ id, action, fields }: Change): boolean {
  const template = templatePathOf(id)
  if (!template || action === 'delete') return false
  const parts = template.length > 0 ? fieldPath(...template) : fieldPath('spec')
  return action === 'create' || fields.some(({ path }) => overlaps(path, parts))
}

/** Whether the change replaces Pods that are running now. */
export function restartsPods(change: Change): boolean {
  const { id, action, before, after, removal } = change
  if (!isKind(id, ...LONG_RUNNING_KINDS) || !before || !after || replicasOf(before) * replicasOf(after) === 0)
    return false
  // The remedy `recreate` orphans the Pods, while a deletion by the applier takes them along.
  return (
    (action === 'recreate' && removal !== undefined) ||
    (hasNewTemplate(change) && rollsOutAutomatically(after))
  )
}

/**
 * Lists the distinct image changes. Containers are paired by name, and any that are left over by the base name of
 * their image.
 */
export function imageChanges(changes: Change[]): ImageChange[] {
  const pairs = changes.flatMap((change) =>
    templatePathOf(change.id) ? containerImageChanges(change) : customResourceImageChanges(change),
  )
  const left = (side: keyof ImageChange): string[] =>
    pairs.flatMap((pair) => (pair.from && pair.to ? [] : (pair[side] ?? [])))
  const counterpart = (image: string | null, side: keyof ImageChange): string | null =>
    left(side).find((other) => image && imageBaseName(other) === imageBaseName(image)) ?? null
  const paired = pairs
    .map(({ from, to }) => ({ from: from ?? counterpart(to, 'from'), to: to ?? counterpart(from, 'to') }))
    .filter(({ from, to }) => from !== to)
  return [...new Map(paired.map((pair) => [`${pair.from} ${pair.to}`, pair])).values()]
}

function containerImageChanges({ action, before, after }: Change): ImageChange[] {
  if (action === 'none' || action === 'keep') return []
  const imagesOf = (workload: Manifest | undefined): Map<unknown, string | undefined> =>
    new Map(containersOf(workload).map((container) => [container.name, textAt(container, ['image'])]))
  const [old, next] = [imagesOf(before), imagesOf(after)]
  return [...new Set([...next.keys(), ...old.keys()])].map((name) => ({
    from: old.get(name) ?? null,
    to: next.get(name) ?? null,
  }))
}

function customResourceImageChanges({ fields }: Change): ImageChange[] {
  const textOf = (value: unknown): string | null => (typeof value === 'string' ? value : null)
  return fields
    .filter(({ path }) => path[0] === 'f:spec' && /^f:image(Name)?$/.test(path.at(-1) ?? ''))
    .map(({ before, after }) => ({ from: textOf(before), to: textOf(after) }))
}
