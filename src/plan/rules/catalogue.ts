import { isSecretOrConfigMap } from '../../objects/kinds.ts'
import { keyOf, type ObjectId } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { didYouMean } from '../../util/text.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import { withDeletions } from '../diff/deletions.ts'
import { acceptFlag, type Finding, withAdvice } from '../model/finding.ts'
import { isApplicationUnit } from '../sources/argocd/unit.ts'
import { applyConflict } from './changes/apply-conflict.ts'
import { atomicAdoption } from './changes/atomic-adoption.ts'
import { brokenReference } from './changes/broken-reference.ts'
import { chartDowngrade } from './changes/chart-downgrade.ts'
import { configNotReloaded } from './changes/config-not-reloaded.ts'
import { crdDropsData } from './changes/crd-drops-data.ts'
import { crdInvalidatesObjects } from './changes/crd-invalidates-objects.ts'
import { crdUpdate } from './changes/crd-update.ts'
import { deletesData } from './changes/deletes-data.ts'
import { dropsStoredValue } from './changes/drops-stored-value.ts'
import { fieldsAtRisk } from './changes/fields-at-risk.ts'
import { hookExists } from './changes/hook-exists.ts'
import { ingressWithoutClass } from './changes/ingress-without-class.ts'
import { invalidImage } from './changes/invalid-image.ts'
import { invalidObject } from './changes/invalid-object.ts'
import { lastAppliedOfApplication } from './changes/last-applied-too-long.ts'
import { losesAddress } from './changes/loses-address.ts'
import { noEffect } from './changes/no-effect.ts'
import { notAdoptable } from './changes/not-adoptable.ts'
import { notFollowed } from './changes/not-followed.ts'
import { notPreviewed } from './changes/not-previewed.ts'
import { patchDropsEntry } from './changes/patch-drops-entry.ts'
import { podRefused } from './changes/pod-refused.ts'
import { portTaken } from './changes/port-taken.ts'
import { recordTooLarge } from './changes/record-too-large.ts'
import { recordUnservedKind } from './changes/record-unserved-kind.ts'
import { releaseLeftBehind } from './changes/release-left-behind.ts'
import { releaseReinstalled } from './changes/release-reinstalled.ts'
import { replicasReset } from './changes/replicas-reset.ts'
import { revertsHandEdit } from './changes/reverts-hand-edit.ts'
import { revertsRevision } from './changes/reverts-revision.ts'
import { rolloutMayHang } from './changes/rollout-may-hang.ts'
import { secretRegenerated } from './changes/secret-regenerated.ts'
import { serverWarning } from './changes/server-warning.ts'
import { sharedObject } from './changes/shared-object.ts'
import { stuckRelease } from './changes/stuck-release.ts'
import { valueIgnored } from './changes/value-ignored.ts'
import { webhookNotReady } from './changes/webhook-not-ready.ts'
import { annotationsTooLong } from './manifest/annotations-too-long.ts'
import { appWideReplace } from './manifest/app-wide-replace.ts'
import { argoCdTypo } from './manifest/argocd-typo.ts'
import { dataTooLarge } from './manifest/data-too-large.ts'
import { duplicateListKey } from './manifest/duplicate-list-key.ts'
import { duplicateObject } from './manifest/duplicate-object.ts'
import { kindCase } from './manifest/kind-case.ts'
import { lastAppliedTooLong } from './manifest/last-applied-too-long.ts'
import { lowHeadroom } from './manifest/low-headroom.ts'
import { managedNamespaceMetadata } from './manifest/managed-namespace-metadata.ts'
import { migrationDisabled } from './manifest/migration-disabled.ts'
import { namespaceMismatch } from './manifest/namespace-mismatch.ts'
import { removedApi } from './manifest/removed-api.ts'
import { serverOwnedMetadata } from './manifest/server-owned-metadata.ts'
import type { ManifestRule } from './manifest/support/rule.ts'
import { unknownSyncOption } from './manifest/unknown-sync-option.ts'
import { abandonsClaim } from './relations/abandons-claim.ts'
import { blocksEviction } from './relations/blocks-eviction.ts'
import { databaseVersionChange } from './relations/database-version-change.ts'
import { losesCloudIdentity } from './relations/loses-cloud-identity.ts'
import { losesRoute } from './relations/loses-route.ts'
import { networkPolicyClosesPort } from './relations/network-policy-closes-port.ts'
import { selectorLosesMatch } from './relations/selector-loses-match.ts'
import { serviceLosesPods } from './relations/service-loses-pods.ts'
import { serviceLosesPort } from './relations/service-loses-port.ts'
import type { ChangeRule, RuleContext } from './rule.ts'

export const APPLICATION_RULES: ManifestRule[] = [
  unknownSyncOption,
  appWideReplace,
  migrationDisabled,
  argoCdTypo,
  managedNamespaceMetadata,
]

export const MANIFEST_RULES: ManifestRule[] = [
  lastAppliedTooLong,
  lowHeadroom,
  annotationsTooLong,
  dataTooLarge,
  duplicateListKey,
  serverOwnedMetadata,
  namespaceMismatch,
  duplicateObject,
  kindCase,
  removedApi,
  ...APPLICATION_RULES,
]

/**
 * The rules that stop a run before its first step. They need no dry run, and hardly any step could clear what they
 * find.
 */
export const EARLY_RULES: ChangeRule[] = [stuckRelease, atomicAdoption, crdUpdate]

/** The rules that the gate applies again, to each of Helm's requests about such an object. */
export function gateRulesFor(id: ObjectId): ChangeRule[] {
  return [deletesData, isSecretOrConfigMap(id) ? revertsHandEdit : crdDropsData]
}

export const CHANGE_RULES: ChangeRule[] = [
  deletesData,
  crdDropsData,
  invalidObject,
  lastAppliedOfApplication,
  patchDropsEntry,
  applyConflict,
  revertsHandEdit,
  notAdoptable,
  sharedObject,
  hookExists,
  recordUnservedKind,
  recordTooLarge,
  ...EARLY_RULES,
  brokenReference,
  serviceLosesPods,
  losesAddress,
  abandonsClaim,
  invalidImage,
  podRefused,
  portTaken,
  webhookNotReady,
  serviceLosesPort,
  networkPolicyClosesPort,
  losesRoute,
  ingressWithoutClass,
  losesCloudIdentity,
  selectorLosesMatch,
  blocksEviction,
  databaseVersionChange,
  valueIgnored,
  dropsStoredValue,
  revertsRevision,
  chartDowngrade,
  releaseLeftBehind,
  replicasReset,
  configNotReloaded,
  rolloutMayHang,
  releaseReinstalled,
  crdInvalidatesObjects,
  noEffect,
  secretRegenerated,
  serverWarning,
  fieldsAtRisk,
  notPreviewed,
  notFollowed,
]

/**
 * The ids of rules about the project and the run. They have no ChangeRule, since the code that looks at those makes
 * their findings.
 */
const RUN_RULES = [
  'module-loads',
  'helmfile-renders',
  'helm-settings',
  'other-cluster',
  'other-environment',
  'newer-module',
  'missing-permission',
  'state-namespace',
  'plan-changed',
  'release-changed',
  'revision-missing',
  'no-undo',
  'unhealthy',
]

export const RULE_IDS = [...new Set([...MANIFEST_RULES, ...CHANGE_RULES].map(({ id }) => id)), ...RUN_RULES]

/** Applies the rules. Only an error says how to accept it, since a warning stops nothing. */
export function applyRules(rules: ChangeRule[], changeSet: ChangeSet, context: RuleContext): Finding[] {
  return findingsOf(rules, changeSet, context).map((finding) => {
    const { rule, object, severity, acceptIf } = finding
    if (!acceptIf) return finding
    const acceptable = { ...finding, isAcceptable: true }
    return severity === 'error' && changeSet.preview !== 'offline'
      ? withAdvice(acceptable, `If ${acceptIf}, pass ${acceptFlag(rule, object)}.`)
      : acceptable
  })
}

/** A finding that depends on somebody syncing or pruning an Application by hand is lowered to a warning. */
function findingsOf(rules: ChangeRule[], changeSet: ChangeSet, context: RuleContext): Finding[] {
  const findingsOn = (part: ChangeSet): Finding[] => {
    const final = { ...part, changes: withDeletions(part.changes) }
    return rules.flatMap(({ id, check }) =>
      check(final, context).map((verdict) => ({ rule: id, ...verdict })),
    )
  }
  const waiting = changeSet.changes.filter(({ onlyIf }) => onlyIf)
  if (waiting.length === 0) return findingsOn(changeSet)
  const certain = findingsOn({
    ...changeSet,
    units: changeSet.units.filter((unit) => !(isApplicationUnit(unit) && unit.onlyIf)),
    changes: changeSet.changes.filter(({ onlyIf }) => !onlyIf),
  })
  const subjectOf = ({ rule, object }: Finding): string => JSON.stringify([rule, object && keyOf(object)])
  const known = new Set(certain.map(subjectOf))
  const possible = findingsOn(changeSet)
    .filter((finding) => !known.has(subjectOf(finding)))
    .map((finding): Finding => {
      const own = waiting.find(({ id }) => finding.object && keyOf(id) === keyOf(finding.object))
      const onlyIf = own?.onlyIf ?? 'somebody has Argo CD do what it does not do by itself'
      return {
        ...finding,
        severity: 'warning',
        message: `${finding.message}. That happens only if ${onlyIf}`,
      }
    })
  return [...certain, ...possible]
}

export function requireKnownRules(ids: string[], flag = '--skip'): void {
  const unknown = ids.filter((id) => !RULE_IDS.includes(id))
  if (unknown[0] === undefined) return
  throw new ShipstepError(
    `${flag} names no rule: ${unknown.join(', ')}.${didYouMean(unknown[0], RULE_IDS)}`,
    `The rules are ${RULE_IDS.join(', ')}.`,
  )
}
