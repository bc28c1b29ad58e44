import { CLAIMS, isKind, isSecretOrConfigMap, NAMESPACES } from '../../../objects/kinds.ts'
import { describeObject, keyOf, namespacedName, type ObjectId } from '../../../objects/object.ts'
import { isDataKind } from '../../../objects/storage.ts'
import { listOf } from '../../../util/text.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { type Change, isDeleted, type Removal } from '../../model/change.ts'
import { acceptFlag, type Finding, type RemedyOffer } from '../../model/finding.ts'
import { hooksToRun } from '../../model/unit.ts'
import { isApplicationUnit, isUninstallAskedFor } from '../../sources/argocd/unit.ts'
import { isRelease } from '../../sources/helm/release.ts'
import { type ChangeRule, eachChange, type RuleContext, type RuleVerdict } from '../rule.ts'
import { describeUnit, KEEPS_A_COPY, remedyFix, writerOf } from '../wording.ts'
import { certainLoss, describeCascade, possibleLoss } from './support/loss.ts'
import { keepAdvice } from './support/offers.ts'

const ID = 'deletes-data'

/** The plan applies this rule to what it predicts, and the gate to what Helm really asks for. */
export const deletesData: ChangeRule = {
  id: ID,
  check: (changeSet, context) => [
    ...deletions(changeSet, context),
    ...scaleDowns(changeSet, context),
    ...hookClaims(changeSet),
    ...unreadableKinds(changeSet),
  ],
}

const deletions = eachChange((change, { preview, changes }, context) => {
  const { removal } = change
  if (!removal || removal.isKept) return undefined
  const certain = certainLoss(change, preview === 'offline')
  if (removal.unit.kind === 'manifests') return certain ? pruningWarning(certain) : undefined
  // The data that a deleted Application takes along is reported once, on the Application.
  const isCascade = removal.unit.kind === 'application' && removal.cause === 'uninstalled'
  if (isCascade && (isDataKind(change.id) || change.cascade?.length)) return undefined
  return deletionVerdict(change, removal, certain, keptWithin(change, changes), context)
})

function pruningWarning(loss: string): RuleVerdict {
  return {
    severity: 'warning',
    message: `The manifests no longer have it, so a sync that prunes deletes ${loss}`,
    fix: 'If that is not meant, put it back, or first turn pruning off for it.',
  }
}

/** `certain` is the data that is certainly lost, and `kept` the objects in a deleted Namespace that were meant to stay. */
function deletionVerdict(
  change: Change,
  removal: Removal,
  certain: string | undefined,
  kept: string[],
  context: RuleContext,
): RuleVerdict | undefined {
  // If the deletion comes after the object's new release has applied it, that release loses it.
  const isLostByNewOwner = change.desired !== undefined && !removal.precedesReapply
  const lostData = certain ?? possibleLoss(change)
  if (!lostData && !isLostByNewOwner) return undefined
  const although = kept.length > 0 ? `, even what is to be kept: ${listOf(kept)}` : ''
  const isError = removal.cause === 'still-rendered' || certain !== undefined || kept.length > 0
  return {
    severity: isError ? 'error' : 'warning',
    message: `${describeCause(change, removal)} deletes ${lostData ?? 'it'}${although}`,
    ...deletionFix(change, removal, lostData, isError, context),
    acceptIf: 'the deletion is meant',
  }
}

function keptWithin({ id }: Change, changes: Change[]): string[] {
  if (!isKind(id, NAMESPACES)) return []
  return changes
    .filter((it) => it.action === 'keep' && it.id.namespace === id.name)
    .map((it) => describeObject(it.id))
}

function isAskedFor({ cause, unit }: Removal): boolean {
  return isUninstallAskedFor(unit) && (cause === 'uninstalled' || cause === 'hook')
}

/**
 * Says why the object is deleted and by whom, as in "Release a/b is uninstalled, so Helm". The caller appends "deletes
 * …".
 */
function describeCause({ desired, previous }: Change, { cause, unit }: Removal): string {
  if (cause === 'replaced') return `It has the sync option Force=true, so the sync of ${describeUnit(unit)}`
  if (isApplicationUnit(unit)) {
    const why =
      cause === 'hook' ? 'has a hook of this name' : cause === 'dropped' ? 'no longer has it' : 'is deleted'
    return `${describeUnit(unit)} ${why}, so Argo CD`
  }
  const subject = `Release ${namespacedName(unit)}`
  const heir =
    desired?.origin === 'crds'
      ? 'crds/ ships it'
      : desired && `release ${namespacedName(desired.unit)} renders it`
  // A rollback uninstalls a release that was replaced, and then installs the old one of that name.
  const isReplaced =
    cause === 'uninstalled' && desired && namespacedName(desired.unit) === namespacedName(unit)
  const although = heir ? `, although ${heir}` : ''
  const versions =
    previous && desired ? `, in ${desired.manifest.apiVersion} where it had ${previous.apiVersion}` : ''
  return {
    dropped: `${subject} no longer renders it${although}, so Helm`,
    uninstalled: `${subject} is uninstalled${although}, so Helm`,
    reinstalled: `${subject} is reinstalled, so Helm`,
    'rolled-back': `${subject} has failed and is taken back, so Helm`,
    hook: `${subject} has a hook of this name, against which the keep policy does not protect, so Helm`,
    'still-rendered': `${subject} still renders it${versions}, and yet this Helm`,
    spared: `An earlier run spared it when Helm went to delete it from release ${namespacedName(unit)}, and no release has it now, so this run`,
  }[isReplaced ? 'reinstalled' : cause]
}

function deletionFix(
  change: Change,
  removal: Removal,
  lostData: string | undefined,
  isError: boolean,
  context: RuleContext,
): Pick<RuleVerdict, 'fix' | 'offers'> {
  const { id, desired } = change
  const loss = lostData ?? 'it'
  const copy = lostData && !isError ? copyPromise(id, removal) : ''
  if (removal.cause === 'replaced')
    return { fix: `Take Force=true off its manifest and the live object.${copy}` }
  if (removal.cause === 'hook')
    return {
      fix: `Make it an ordinary template, or give the hook another name or the delete policy hook-failed.${copy}`,
    }
  const caution = isAskedFor(removal) && !desired ? 'The helmfile asks for this uninstall.' : undefined
  const keep: RemedyOffer = {
    do: 'keep',
    why: `${writerOf(removal.unit)} would delete ${loss}.`,
    caution,
  }
  if (removal.cause === 'reinstalled')
    return {
      fix: `Recreate only the object that cannot be updated, with the remedy that release-reinstalled offers.${copy}`,
    }
  if (
    desired?.origin === 'template' &&
    isRelease(removal.unit) &&
    namespacedName(desired.unit) !== namespacedName(removal.unit)
  ) {
    const why = `It moves to release ${namespacedName(desired.unit)}, and Helm would delete ${loss} on the way.`
    return {
      fix: remedyFix('Move it without deleting it.', 'adopt'),
      offers: [{ do: 'adopt', why }, keep],
    }
  }
  // No kubectl command is offered, since Helm's uninstall ignores the keep policy of the live object.
  if (isAskedFor(removal) && isRelease(removal.unit))
    return {
      fix: `${remedyFix('Keep it, unless it is to go with its release.', 'keep')}${copy}`,
      offers: [keep],
    }
  const newerHelm =
    removal.cause === 'still-rendered'
      ? 'Helm 4.0.0 to 4.1.0 do that when an apiVersion changes, so use 4.1.1 or later. '
      : ''
  const { means, command, hasRemedy } = keepAdvice(change, context)
  return {
    fix: `${newerHelm}To keep it, use ${means}.${copy}${command}`,
    offers: hasRemedy ? [keep] : undefined,
  }
}

/** Promises a copy of a Secret's or ConfigMap's values. Nothing brings back what a rollback's own uninstall deletes. */
function copyPromise(id: ObjectId, { unit, cause }: Removal): string {
  if (!isSecretOrConfigMap(id) || !isRelease(unit)) return ''
  return cause === 'uninstalled' && !isUninstallAskedFor(unit)
    ? ' shipstep keeps a copy of its values.'
    : ` ${KEEPS_A_COPY}`
}

const scaleDowns = eachChange((change) => {
  const { cascade = [] } = change
  if (isDeleted(change) || cascade.length === 0) return undefined
  return {
    severity: 'error',
    message: `It is scaled down, and its retention policy (whenScaled: Delete) then deletes ${describeCascade(cascade)}`,
    fix: 'Keep its replicas, or set whenScaled to Retain.',
    acceptIf: 'the deletion is meant',
  }
})

/**
 * Warns of claims that a hook creates and then deletes. The gate cannot tell scratch space from data, so it is better
 * to ask before the sync.
 */
function hookClaims(changeSet: ChangeSet): RuleVerdict[] {
  const { changes, preview } = changeSet
  const known = new Set(changes.map(({ id }) => keyOf(id)))
  return hooksToRun(changeSet)
    .filter((hook) => preview !== 'offline' && isKind(hook.id, CLAIMS) && hook.isDeletedAfter)
    .filter(({ id, unit }) => isRelease(unit) && !known.has(keyOf(id)))
    .map(({ id, unit }) => ({
      severity: 'warning',
      object: id,
      message: `Release ${namespacedName(unit)} creates it as a hook, and deletes it afterwards. If it is bound by then, it is spared and the run fails`,
      fix: `If it is only scratch space, pass ${acceptFlag(ID, id)}.`,
    }))
}

function unreadableKinds({ changes }: ChangeSet): RuleVerdict[] {
  const kinds = [...new Set(changes.flatMap(({ impact }) => impact?.unreadable ?? []))]
  return kinds.sort().map(unreadableFinding)
}

/** Returns the warning for an unreadable kind. It names no object, so that a run reports it once. */
export function unreadableFinding(kind: string): Finding {
  return {
    rule: ID,
    severity: 'warning',
    message: `This user may not read ${kind}, so shipstep cannot see all that goes with the objects that are deleted`,
    fix: 'Ask for permission to get and list them.',
  }
}

export function unjudgedDeletion(object: ObjectId, cause: string): Finding {
  return {
    rule: ID,
    severity: 'error',
    object,
    message: `Helm went to delete or change it, and shipstep cannot see what it holds: ${cause}`,
    fix: `Fix that, and run this again. If the deletion is meant, pass ${acceptFlag(ID, object)}.`,
    isAcceptable: true,
  }
}
