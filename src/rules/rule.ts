import type { Change } from '../changes/change.ts'
import type { Release } from '../releases/release.ts'
import { releasesIn } from '../releases/release.ts'
import type { ChangeSet } from './change-set.ts'
import type { Finding } from './finding.ts'
import { releaseId } from './finding.ts'

/** What a rule says. The catalogue adds the rule's id. */
export type Verdict = Omit<Finding, 'rule' | 'cover'>

/** What a rule knows beside the forecast. */
export interface RuleContext {
  /** The start of a kubectl command that reaches this cluster. */
  kubectl: string[]
  now: number
}

export function ruleContextOf({ kubectl }: Pick<RuleContext, 'kubectl'>): RuleContext {
  return { kubectl, now: Date.now() }
}

/** A pure function of the changes, and of facts that were read for it beforehand. */
export interface ChangeRule {
  id: string
  check(forecast: ChangeSet, context: RuleContext): Verdict[]
}

/** For a rule that looks at one change at a time. Its verdict is about that change's object. */
export function eachChange(
  check: (change: Change, forecast: ChangeSet, context: RuleContext) => Verdict | Verdict[] | undefined,
): ChangeRule['check'] {
  return (forecast, context) =>
    forecast.changes.flatMap((change) =>
      [check(change, forecast, context) ?? []].flat().map((verdict) => ({ ...placeOf(change), ...verdict })),
    )
}

export function eachRelease(
  check: (release: Release, forecast: ChangeSet, context: RuleContext) => Verdict | undefined,
): ChangeRule['check'] {
  return (forecast, context) =>
    releasesIn(forecast).flatMap((release) => {
      const verdict = check(release, forecast, context)
      return verdict ? [{ object: releaseId(release), ...verdict }] : []
    })
}

function placeOf({ id, desired }: Change): Pick<Finding, 'object' | 'file' | 'line'> {
  return desired?.file ? { object: id, file: desired.file, line: desired.line } : { object: id }
}
