import { overlaps, pathOf } from '../fields/field-path.ts'
import type { FieldPath } from '../fields/field-set.ts'
import { isSecret, keyOf } from '../objects/object.ts'
import type { Change } from './change.ts'
import { compare, shapeOf } from './compare.ts'
import type { Unit } from './unit.ts'

/** Marks what differs between the render that the changes come from, and a second render of some units. */
export function withVolatile(changes: Change[], again: Map<Unit, Unit>): Change[] {
  const seconds = new Map(
    [...again].map(([first, second]) => [
      first,
      new Map(second.objects.map(({ id, manifest }) => [keyOf(id), manifest])),
    ]),
  )
  return changes.map((change) => {
    const { id, desired, before, after } = change
    const manifests = desired && seconds.get(desired.unit)
    if (!desired || !manifests) return change
    const second = manifests.get(keyOf(id))
    if (!second) return { ...change, hasVolatileName: true }
    const shape = before ? shapeOf(before, after) : []
    const paths = compare(desired.manifest, second, { shape }).map(({ path }) => path)
    return { ...change, volatile: [...change.volatile, ...paths] }
  })
}

export function isVolatile({ volatile }: Pick<Change, 'volatile'>, path: FieldPath): boolean {
  return volatile.some((other) => overlaps(path, other))
}

/** A random value nearly always sits in a Secret, and from there gets into checksums. */
export function changesSecretValue({ id, fields }: Change): boolean {
  return (
    isSecret(id) && fields.some(({ path, after }) => overlaps(path, pathOf('data')) && after !== undefined)
  )
}
