import { releaseId } from '../../objects/helm-metadata.ts'
import type { ObjectId } from '../../objects/object.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import type { Change } from '../model/change.ts'
import type { Finding } from '../model/finding.ts'
import { type Release, releasesIn } from '../sources/helm/release.ts'

/** What a rule says. The catalogue adds the rule's id. */
export type RuleVerdict = Omit<Finding, 'rule' | 'cover' | 'isBlocking'>

/** What a rule knows beside the changes. */
export interface RuleContext {
  /** The start of a kubectl command that reaches this cluster. */
  kubectl: string[]
  now: number
  /** The secrets to mask, for a rule that quotes a field's values. */
  secrets: Secrets
}

export function ruleContextOf({ kubectl, secrets }: Pick<RuleContext, 'kubectl' | 'secrets'>): RuleContext {
  return { kubectl, secrets, now: Date.now() }
}

/** A pure function of the changes, and of facts that are read for it. */
export interface ChangeRule {
  id: string
  /** The rule cannot be decided from two sets of manifests alone. */
  needsCluster?: boolean
  check(changeSet: ChangeSet, context: RuleContext): RuleVerdict[]
}

/** Builds the check of a rule that looks at one change at a time. Each verdict is about that change's object. */
export function eachChange(
  check: (
    change: Change,
    changeSet: ChangeSet,
    context: RuleContext,
  ) => RuleVerdict | RuleVerdict[] | undefined,
): ChangeRule['check'] {
  return (changeSet, context) =>
    changeSet.changes.flatMap((change) =>
      [check(change, changeSet, context) ?? []]
        .flat()
        .map((verdict) => ({ ...locationOf(change), ...verdict })),
    )
}

export function eachRelease(
  check: (release: Release, changeSet: ChangeSet, context: RuleContext) => RuleVerdict | undefined,
): ChangeRule['check'] {
  return (changeSet, context) =>
    releasesIn(changeSet).flatMap((release) => {
      const verdict = check(release, changeSet, context)
      return verdict ? [{ object: releaseId(release), ...verdict }] : []
    })
}

/** Returns where a finding about an object goes, which has a file only if the sync changes it. */
export function placeOf({
  id,
  change,
}: {
  id: ObjectId
  change?: Change
}): Pick<Finding, 'object' | 'file' | 'line'> {
  return change ? locationOf(change) : { object: id }
}

export function locationOf({ id, desired }: Change): Pick<Finding, 'object' | 'file' | 'line'> {
  return desired?.file ? { object: id, file: desired.file, line: desired.line } : { object: id }
}
