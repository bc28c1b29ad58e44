import { isDeepStrictEqual } from 'node:util'
import { type CrdSpec, evidenceOfOlderCrd, parseCrd, schemaOf } from '../../../objects/crd.ts'
import { fieldPath, isWithin } from '../../../objects/fields/field-path.ts'
import { idOf, isRecord, keyOf, type LiveObject, type Manifest } from '../../../objects/object.ts'
import { lostProperties } from '../../../objects/schema.ts'
import { isUnchangedCrd } from '../../diff/known-outcome.ts'
import { fieldsOfOtherManagers } from '../../diff/normalization.ts'
import { isAsRendered } from '../../diff/predict.ts'
import { newChange } from '../../model/change.ts'
import type { DesiredObject } from '../../model/unit.ts'

const VERSIONS = fieldPath('spec', 'versions')

/**
 * Whether the cluster lacks an object of `crds/`, or has an older form of it. `rivals` are other charts' copies of the
 * same object.
 */
export function isCrdBehind(
  copy: DesiredObject,
  live: LiveObject | undefined,
  rivals: DesiredObject[],
): boolean {
  if (!live) return true
  if (isApplied(copy, live)) return false
  const recorded = previousCopy(copy)
  const isNewCopy = recorded !== undefined && !isDeepStrictEqual(recorded, copy.manifest)
  const bySchema = compareSchemaAge(copy, live, recorded, isNewCopy)
  if (bySchema) return bySchema === 'live-is-older'
  if (recorded) return isNewCopy
  // A record lacks the `crds/` of subcharts. If nobody else accounts for the difference, the chart's copy has changed.
  return fieldsOfOtherManagers(live, copy).length === 0 && !rivals.some((it) => isApplied(it, live))
}

/** Tells from their versions and schemas whether the live CRD or the chart's copy is older, if those show it. */
function compareSchemaAge(
  copy: DesiredObject,
  live: LiveObject,
  recorded: Manifest | undefined,
  isNewCopy: boolean,
): 'live-is-older' | 'copy-is-older' | undefined {
  const [has, wants, had] = [live, copy.manifest, isNewCopy ? recorded : undefined].map(parseCrd)
  if (!has || !wants) return undefined
  if (evidenceOfOlderCrd(wants, has).length > 0) return 'copy-is-older'
  if (evidenceOfOlderCrd(has, wants).length > 0) return 'live-is-older'
  // The chart's copy has not changed, so whatever somebody has added to the schema since is newer.
  if (recorded && !isNewCopy && isSchemaOfOthers(live, copy) && hasMore(has, wants)) return 'copy-is-older'

  // Schemas grow, so the one that lacks more properties is the older. Those that the chart has just dropped do not count.
  const dropped = had ? propertiesBeyond(had, wants) : []
  const ahead = propertiesBeyond(has, wants).filter((it) => !dropped.includes(it)).length
  const behind = propertiesBeyond(wants, has).length
  if (ahead + behind === 0) return undefined
  return behind > ahead ? 'live-is-older' : 'copy-is-older'
}

/**
 * Whether the chart's copy of a CRD is unchanged, so that applying it would only take back what others have done
 * since.
 */
export function isLiveCrdAhead(copy: DesiredObject, live: LiveObject | undefined): boolean {
  if (!live || isUnchangedCrd({ ...newChange(copy.id, live.apiVersion, live), desired: copy })) return false
  if (!isDeepStrictEqual(previousCopy(copy), copy.manifest) || isCrdBehind(copy, live, [])) return false
  // Compare the schemas too: what another chart's copy has added is also owned by `helm`, and so looks applied.
  const [has, wants] = [live, copy.manifest].map(parseCrd)
  return !isApplied(copy, live) || Boolean(has && wants && propertiesBeyond(has, wants).length > 0)
}

function isApplied(desired: DesiredObject, live: LiveObject): boolean {
  return isAsRendered({
    ...newChange(desired.id, live.apiVersion, live),
    desired,
    previous: previousCopy(desired),
  })
}

function previousCopy({ unit, id }: DesiredObject): Manifest | undefined {
  return unit.previousCrds.find((it) => keyOf(idOf(it)) === keyOf(id))
}

function isSchemaOfOthers(live: LiveObject, copy: DesiredObject): boolean {
  return fieldsOfOtherManagers(live, copy).some(({ paths }) => paths.some((it) => isWithin(it, VERSIONS)))
}

/** Whether one CRD's schemas have a property or a constraint that the other's lack. */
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
