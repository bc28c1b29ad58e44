import { keyOf } from '../objects/object.ts'
import { assertUnblocked, isBlocker } from '../plan/model/finding.ts'
import { atRiskVerdicts, fieldsAtRisk } from '../plan/rules/changes/fields-at-risk.ts'
import { assertNoneFailed } from '../repair/repair.ts'
import type { RepairResult, Repairs } from '../repair/results.ts'

/** Fails if a repair did, or if `--at-risk fail` has held an object back. */
export function assertRepaired(repairs: Repairs): void {
  assertNoneFailed(repairs)
  const findings = atRiskVerdicts(repairs).map((verdict) => ({ rule: fieldsAtRisk.id, ...verdict }))
  assertUnblocked(findings.filter(isBlocker))
}

/** Drops the repairs that an earlier part of a dry run has planned. A real run would find those done. */
export function withoutRepeats(earlier: Repairs[], repairs: Repairs): Repairs {
  const isOpen = ({ outcome }: RepairResult): boolean => outcome === 'planned' || outcome === 'blocked'
  const planOf = (repair: RepairResult): string => `${keyOf(repair)} ${repair.target}`
  const planned = new Set(earlier.flatMap(({ objects }) => objects.filter(isOpen).map(planOf)))
  return { atRisk: repairs.atRisk, objects: repairs.objects.filter((repair) => !planned.has(planOf(repair))) }
}
