import { releaseId } from '../../objects/helm-metadata.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import type { Change } from '../diff/change.ts'
import { type Release, releasesIn } from '../sources/helm/release.ts'
import type { ChangeSet } from './change-set.ts'
import type { Finding } from './finding.ts'

/** What a rule says. The catalogue adds the rule's id. */
export type Verdict = Omit<Finding, 'rule' | 'cover'>

/** What a rule knows beside the changes. */
export interface RuleContext {
  /** The start of a kubectl command that reaches this cluster. */
  kubectl: string[]
  now: number
  /** For a rule that quotes a field's values. */
  secrets: Secrets
}

export function ruleContextOf({ kubectl, secrets }: Pick<RuleContext, 'kubectl' | 'secrets'>): RuleContext {
  return { kubectl, secrets, now: Date.now() }
}

/** A pure function of the changes, and of facts that are read for it. */
export interface ChangeRule {
  id: string
  /** Two sets of manifests alone give it nothing to go by. */
  needsCluster?: boolean
  check(changeSet: ChangeSet, context: RuleContext): Verdict[]
}

/** For a rule that looks at one change at a time. Its verdict is about that change's object. */
export function eachChange(
  check: (change: Change, changeSet: ChangeSet, context: RuleContext) => Verdict | Verdict[] | undefined,
): ChangeRule['check'] {
  return (changeSet, context) =>
    changeSet.changes.flatMap((change) =>
      [check(change, changeSet, context) ?? []].flat().map((verdict) => ({ ...placeOf(change), ...verdict })),
    )
}

export function eachRelease(
  check: (release: Release, changeSet: ChangeSet, context: RuleContext) => Verdict | undefined,
): ChangeRule['check'] {
  return (changeSet, context) =>
    releasesIn(changeSet).flatMap((release) => {
      const verdict = check(release, changeSet, context)
      return verdict ? [{ object: releaseId(release), ...verdict }] : []
    })
}

export function placeOf({ id, desired }: Change): Pick<Finding, 'object' | 'file' | 'line'> {
  return desired?.file ? { object: id, file: desired.file, line: desired.line } : { object: id }
}
