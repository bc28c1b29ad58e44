import { isDeepStrictEqual } from 'node:util'
import { compare, mergeKeyHints, withStoredData } from '../../objects/compare.ts'
import { fieldPath, overlaps } from '../../objects/fields/field-path.ts'
import type { FieldPath } from '../../objects/fields/field-set.ts'
import { isSecret } from '../../objects/kinds.ts'
import { keyOf, type Manifest } from '../../objects/object.ts'
import type { Change } from '../model/change.ts'
import { type DesiredObject, previousManifest, type Unit } from '../model/unit.ts'

/** Marks what differs between the render that the changes come from, and a second render of some units. */
export function withVolatile(changes: Change[], again: Map<Unit, Unit>): Change[] {
  const secondRenders = new Map([...again].map(([first, second]) => [first, matchObjects(first, second)]))
  return changes.map((change) => {
    const { id, desired, before, after } = change
    const ofUnit = desired && secondRenders.get(desired.unit)
    if (!desired || !ofUnit) return change
    const second = ofUnit.get(keyOf(id))
    const hints = before ? mergeKeyHints(before, after) : []
    const paths = second ? compare(desired.manifest, second.manifest, { hints }).map(({ path }) => path) : []
    const marked = { ...change, volatile: [...change.volatile, ...paths] }
    return second && keyOf(second.id) === keyOf(id) ? marked : { ...marked, hasVolatileName: true }
  })
}

/**
 * Finds each object's counterpart in the second render. One whose name has changed is matched by its kind and template
 * file.
 */
function matchObjects(first: Unit, second: Unit): Map<string, DesiredObject | undefined> {
  const names = new Set(first.objects.map(({ id }) => keyOf(id)))
  const byKey = new Map(second.objects.map((object) => [keyOf(object.id), object]))
  const renamed = second.objects.filter(({ id }) => !names.has(keyOf(id)))
  const nextRenamed = ({ id, file }: DesiredObject): DesiredObject | undefined => {
    const index = renamed.findIndex((it) => it.id.kind === id.kind && it.file === file)
    return index < 0 ? undefined : renamed.splice(index, 1)[0]
  }
  return new Map(first.objects.map((it) => [keyOf(it.id), byKey.get(keyOf(it.id)) ?? nextRenamed(it)]))
}

export function isVolatile({ volatile }: Pick<Change, 'volatile'>, path: FieldPath): boolean {
  return volatile.some((other) => overlaps(path, other))
}

/** Whether the change sets a new value in a Secret. Random values nearly always start there, and then reach checksums. */
export function changesSecretValue({ id, fields }: Change): boolean {
  return (
    isSecret(id) && fields.some(({ path, after }) => overlaps(path, fieldPath('data')) && after !== undefined)
  )
}

/** Whether the unit renders a Secret with other values than it applied last. */
export function hasNewSecretValue(unit: Unit): boolean {
  const valuesOf = (secret: Manifest | undefined): unknown => secret && withStoredData(secret).data
  return unit.objects.some(
    ({ id, origin, manifest }) =>
      origin === 'template' &&
      isSecret(id) &&
      !isDeepStrictEqual(valuesOf(manifest), valuesOf(previousManifest(unit, id))),
  )
}
