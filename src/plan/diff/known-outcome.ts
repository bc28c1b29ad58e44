import { isDeepStrictEqual } from 'node:util'
import { compare, type Difference } from '../../objects/compare.ts'
import { formatPath } from '../../objects/fields/field-path.ts'
import { isCrd } from '../../objects/kinds.ts'
import { valueAt } from '../../objects/value-at.ts'
import type { Change } from '../model/change.ts'
import { asSent } from '../model/unit.ts'

/**
 * Returns the predicted change if that needs no dry run: an earlier plan has tried the same write, or a CRD is
 * unchanged.
 */
export function predictWithoutDryRun(change: Change, earlier: Change | undefined): Change | undefined {
  if (earlier && isSameWrite(change, earlier)) {
    const { action, fields, after, conflicts, volatile, warnings } = earlier
    return { ...change, action, fields, after, conflicts, volatile, warnings }
  }
  return isUnchangedCrd(change) ? change : undefined
}

/** Whether an earlier dry run has accepted the same manifest, written in the same way over the same object. */
function isSameWrite(change: Change, earlier: Change): boolean {
  const writeOf = ({ before, desired, previous }: Change): unknown[] => [
    before?.metadata.resourceVersion,
    previous,
    desired && [asSent(desired), desired.origin, desired.unit.action, desired.unit.applier],
  ]
  return (
    earlier.prediction.basis === 'exact' &&
    !earlier.refusal &&
    isDeepStrictEqual(writeOf(change), writeOf(earlier))
  )
}

/**
 * Whether the live CRD already equals its manifest, apart from defaults. A CRD's dry run is slow, so this is worth
 * knowing.
 */
export function isUnchangedCrd({ id, before, desired }: Change): boolean {
  if (!isCrd(id) || !before || !desired) return false
  const kind = String(valueAt(before, ['spec', 'names', 'kind']))
  const defaults: Record<string, unknown> = {
    '.spec.conversion.strategy': 'None',
    '.spec.names.listKind': `${kind}List`,
    '.spec.names.singular': kind.toLowerCase(),
  }
  const isDefault = ({ path, before, after }: Difference): boolean =>
    after === undefined
      ? before === defaults[formatPath(path)]
      : formatPath(path) === '.spec.preserveUnknownFields' && !before && after === false
  return compare(before, asSent(desired)).every(isDefault)
}
