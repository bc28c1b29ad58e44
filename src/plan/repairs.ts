import { describeObject, keyOf } from '../objects/object.ts'
import type { RepairResult, Repairs } from '../repair/results.ts'
import { ShipstepError } from '../util/errors.ts'
import { atRiskVerdicts, fieldsAtRisk } from './rules/changes/fields-at-risk.ts'
import { assertUnblocked, isBlocker } from './rules/finding.ts'

export function assertNoneFailed({ objects }: Repairs): void {
  const [failure, ...others] = objects.filter(({ outcome }) => outcome === 'failed')
  if (failure) {
    const more = others.length > 0 ? ` and ${others.length} more` : ''
    throw new ShipstepError(`${describeObject(failure)}${more} could not be repaired: ${failure.cause}`)
  }
}

/** Fails if a repair did, or if `--at-risk fail` has held an object back. */
export function assertRepaired(repairs: Repairs): void {
  assertNoneFailed(repairs)
  const findings = atRiskVerdicts(repairs).map((verdict) => ({ rule: fieldsAtRisk.id, ...verdict }))
  assertUnblocked(findings.filter(isBlocker))
}

/** A dry run changes nothing, so it plans the same repair again wherever a real run would find it done. */
export function withoutRepeats(earlier: Repairs[], repairs: Repairs): Repairs {
  const isOpen = ({ outcome }: RepairResult): boolean => outcome === 'planned' || outcome === 'blocked'
  const planOf = (repair: RepairResult): string => `${keyOf(repair)} ${repair.target}`
  const planned = new Set(earlier.flatMap(({ objects }) => objects.filter(isOpen).map(planOf)))
  return { atRisk: repairs.atRisk, objects: repairs.objects.filter((repair) => !planned.has(planOf(repair))) }
}
