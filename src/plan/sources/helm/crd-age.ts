import { isDeepStrictEqual } from 'node:util'
import { type CrdSpec, evidenceOfOlderCrd, parseCrd, schemaOf } from '../../../objects/crd.ts'
import { fieldPath, isWithin } from '../../../objects/fields/field-path.ts'
import { idOf, isRecord, keyOf, type LiveObject, type Manifest } from '../../../objects/object.ts'
import { lostProperties } from '../../../objects/schema.ts'
import { newChange } from '../../diff/change.ts'
import { isUnchangedCrd } from '../../diff/known-outcome.ts'
import { isAsRendered } from '../../diff/predict.ts'
import { othersFields } from '../../diff/respellings.ts'
import type { DesiredObject } from '../../diff/unit.ts'

const VERSIONS = fieldPath('spec', 'versions')

/**
 * Whether the cluster lacks an object of `crds/`, or has it in an older form. One that is further than the chart's is
 * not. `rivals` are the copies of it in other charts.
 */
export function isCrdBehind(
  copy: DesiredObject,
  live: LiveObject | undefined,
  rivals: DesiredObject[],
): boolean {
  if (!live) return true
  if (isApplied(copy, live)) return false

  const recorded = recordOf(copy)
  const isNewCopy = recorded !== undefined && !isDeepStrictEqual(recorded, copy.manifest)
  const [has, wants, had] = [live, copy.manifest, isNewCopy ? recorded : undefined].map(parseCrd)
  if (has && wants) {
    if (evidenceOfOlderCrd(wants, has).length > 0) return false
    if (evidenceOfOlderCrd(has, wants).length > 0) return true
    // The chart's copy is as it was, so whatever somebody has since added to the schema is ahead of it.
    if (recorded && !isNewCopy && isSchemaOfOthers(live, copy) && hasMore(has, wants)) return false
    // Schemas grow, so the one that lacks more is the older. What the chart has just dropped says nothing of that.
    const dropped = had ? propertiesBeyond(had, wants) : []
    const ahead = propertiesBeyond(has, wants).filter((it) => !dropped.includes(it)).length
    const behind = propertiesBeyond(wants, has).length
    if (ahead + behind > 0) return behind > ahead
  }
  // A record lacks the `crds/` of subcharts. If nothing else accounts for the difference, it is the copy that has changed.
  if (recorded) return isNewCopy
  return othersFields(live, copy).length === 0 && !rivals.some((it) => isApplied(it, live))
}

/** Whether the chart's copy is as it was deployed, and applying it would only take back what others have done since. */
export function isCrdOvertaken(copy: DesiredObject, live: LiveObject | undefined): boolean {
  if (!live || isUnchangedCrd({ ...newChange(copy.id, live.apiVersion, live), desired: copy })) return false
  if (!isDeepStrictEqual(recordOf(copy), copy.manifest) || isCrdBehind(copy, live, [])) return false
  // What another chart's copy has added is Helm's too, and so passes for applied.
  const [has, wants] = [live, copy.manifest].map(parseCrd)
  return !isApplied(copy, live) || Boolean(has && wants && propertiesBeyond(has, wants).length > 0)
}

function isApplied(desired: DesiredObject, live: LiveObject): boolean {
  return isAsRendered({
    ...newChange(desired.id, live.apiVersion, live),
    desired,
    previous: recordOf(desired),
  })
}

function recordOf({ unit, id }: DesiredObject): Manifest | undefined {
  return unit.previousCrds.find((it) => keyOf(idOf(it)) === keyOf(id))
}

function isSchemaOfOthers(live: LiveObject, copy: DesiredObject): boolean {
  return othersFields(live, copy).some(({ paths }) => paths.some((it) => isWithin(it, VERSIONS)))
}

/** Be it a property, or a constraint on one. */
function hasMore(one: CrdSpec, other: CrdSpec): boolean {
  const hasOwnKey = (own: unknown, others: unknown): boolean =>
    isRecord(own) &&
    Object.keys(own).some((key) => !isRecord(others) || !(key in others) || hasOwnKey(own[key], others[key]))
  return one.versions.some(
    ({ name }) => schemaOf(other, name) && hasOwnKey(schemaOf(one, name), schemaOf(other, name)),
  )
}

function propertiesBeyond(one: CrdSpec, other: CrdSpec): string[] {
  return one.versions.flatMap(({ name }) => {
    const [own, others] = [schemaOf(one, name), schemaOf(other, name)]
    return own && others ? lostProperties(own, others).map((path) => `${name} ${path}`) : []
  })
}
