import { describeObject, keyOf, kindKeyOf, namespacedName, type ObjectId } from '../../../objects/object.ts'
import { isDataKind } from '../../../objects/storage.ts'
import { listOf } from '../../../util/text.ts'
import { type Change, type Drop, isDeleted } from '../../diff/change.ts'
import { holdsValues } from '../../diff/data-values.ts'
import { hooksToRun } from '../../diff/unit.ts'
import { isFollowed, isUninstallAskedFor } from '../../sources/argocd/unit.ts'
import { isRelease } from '../../sources/helm/release.ts'
import type { ChangeSet } from '../change-set.ts'
import type { Finding, Offer } from '../finding.ts'
import { type ChangeRule, eachChange, type RuleContext, type Verdict } from '../rule.ts'
import { acceptFlag, KEEPS_A_COPY, remedyFix, titleOf, writerOf } from '../wording.ts'
import { keepingOf } from './keeping.ts'
import { casualtyList, certainLoss, possibleLoss } from './loss.ts'

const ID = 'deletes-data'

/** The plan applies it to what it foresees, and the gate to what Helm really asks for. */
export const deletesData: ChangeRule = {
  id: ID,
  check: (changeSet, context) => [
    ...deletions(changeSet, context),
    ...scaleDowns(changeSet, context),
    ...passingClaims(changeSet),
    ...blindSpots(changeSet),
  ],
}

const deletions = eachChange((change, { isOffline, changes }, context) => {
  const { drop, desired } = change
  if (!drop || drop.isKept) return undefined
  const certain = certainLoss(change, isOffline)
  // A loss that is a consequence is reported on the Application that is deleted.
  if (
    isFollowed(drop.unit) &&
    drop.cause === 'uninstalled' &&
    (isDataKind(change.id) || change.casualties?.length)
  )
    return undefined
  if (!isRelease(drop.unit) && !isFollowed(drop.unit))
    return certain
      ? {
          severity: 'warning',
          message: `The manifests no longer have it, so a sync that prunes deletes ${certain}`,
          fix: 'If that is not meant, put it back, or first turn pruning off for it.',
        }
      : undefined
  // The release that wants it will have applied it, and then finds it gone.
  const isSnatched = desired !== undefined && !drop.comesFirst
  const loss = certain ?? possibleLoss(change) ?? (isSnatched ? 'it' : undefined)
  if (!loss) return undefined
  const kept = keptWithin(change, changes)
  const although = kept.length > 0 ? `, even what is to be kept: ${listOf(kept)}` : ''
  const isError = drop.cause === 'still-rendered' || certain !== undefined || kept.length > 0
  return {
    severity: isError ? 'error' : 'warning',
    message: `${causeOf(change, drop)} deletes ${loss}${although}`,
    ...waysOut(change, drop, loss, isError, context),
    isAcceptable: true,
  }
})

function keptWithin({ id }: Change, changes: Change[]): string[] {
  if (kindKeyOf(id) !== '/Namespace') return []
  return changes
    .filter((it) => it.action === 'keep' && it.id.namespace === id.name)
    .map((it) => describeObject(it.id))
}

function isAskedFor({ cause, unit }: Drop): boolean {
  return isUninstallAskedFor(unit) && (cause === 'uninstalled' || cause === 'hook')
}

/** The start of a sentence, up to who deletes. */
function causeOf({ desired, previous }: Change, { cause, unit }: Drop): string {
  if (cause === 'replaced') return `It has the sync option Force=true, so the sync of ${titleOf(unit)}`
  if (isFollowed(unit)) {
    const why =
      cause === 'hook' ? 'has a hook of this name' : cause === 'dropped' ? 'no longer has it' : 'is deleted'
    return `${titleOf(unit)} ${why}, so Argo CD`
  }
  const subject = `Release ${namespacedName(unit)}`
  const heir =
    desired?.origin === 'crds'
      ? 'crds/ ships it'
      : desired && `release ${namespacedName(desired.unit)} renders it`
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
  }[cause]
}

function waysOut(
  change: Change,
  drop: Drop,
  loss: string,
  isError: boolean,
  context: RuleContext,
): Pick<Verdict, 'fix' | 'offers'> {
  const { id, desired } = change
  // An uninstall takes the revisions with it, and a rollback needs those.
  const promise = drop.cause === 'uninstalled' ? 'shipstep keeps a copy of its values.' : KEEPS_A_COPY
  const copy = holdsValues(id) && isRelease(drop.unit) && loss !== 'it' ? promise : ''
  const accept = isError ? `If the deletion is meant, pass ${acceptFlag(ID, id)}.` : copy
  if (drop.cause === 'replaced')
    return { fix: `Take Force=true off its manifest and the live object. ${accept}` }
  if (drop.cause === 'hook')
    return {
      fix: `Make it an ordinary template, or give the hook another name or the delete policy hook-failed. ${accept}`,
    }
  const caution = isAskedFor(drop) && !desired ? 'The helmfile asks for this uninstall.' : undefined
  const keep: Offer = { do: 'keep', why: `${writerOf(drop.unit)} would delete ${loss}.`, caution }
  if (drop.cause === 'reinstalled')
    return {
      fix: `Recreate only the object that cannot be updated, with the remedy that release-reinstalled offers. ${accept}`,
    }
  if (
    desired?.origin === 'template' &&
    isRelease(drop.unit) &&
    namespacedName(desired.unit) !== namespacedName(drop.unit)
  ) {
    const why = `It moves to release ${namespacedName(desired.unit)}, and Helm would delete ${loss} on the way.`
    return {
      fix: remedyFix('Move it without deleting it.', 'adopt'),
      offers: [{ do: 'adopt', why }, keep],
    }
  }
  // Helm's uninstall ignores the live annotation. A rollback makes it heed that, and a sync does not.
  if (isAskedFor(drop) && isRelease(drop.unit))
    return { fix: `${accept} ${remedyFix('Otherwise, keep it.', 'keep')}`, offers: [keep] }
  const newerHelm =
    drop.cause === 'still-rendered'
      ? 'Helm 4.0.0 to 4.1.0 do that when an apiVersion changes, so use 4.1.1 or later. '
      : ''
  const { means, command, hasRemedy } = keepingOf(change, context)
  return {
    fix: `${newerHelm}To keep it, use ${means}. ${accept}${command}`,
    offers: hasRemedy ? [keep] : undefined,
  }
}

const scaleDowns = eachChange((change) => {
  const { id, casualties = [] } = change
  if (isDeleted(change) || casualties.length === 0) return undefined
  return {
    severity: 'error',
    message: `It is scaled down, and its retention policy (whenScaled: Delete) then deletes ${casualtyList(casualties)}`,
    fix: `Keep its replicas, or set whenScaled to Retain. If the deletion is meant, pass ${acceptFlag(ID, id)}.`,
    isAcceptable: true,
  }
})

/** The gate cannot tell a hook's scratch space from data, so it is better to ask before the sync than in its midst. */
function passingClaims(changeSet: ChangeSet): Verdict[] {
  const { changes, isOffline } = changeSet
  const known = new Set(changes.map(({ id }) => keyOf(id)))
  return hooksToRun(changeSet)
    .filter((hook) => !isOffline && kindKeyOf(hook.id) === '/PersistentVolumeClaim' && hook.isDeletedAfter)
    .filter(({ id, unit }) => isRelease(unit) && !known.has(keyOf(id)))
    .map(({ id, unit }) => ({
      severity: 'warning',
      object: id,
      message: `Release ${namespacedName(unit)} creates it as a hook, and deletes it afterwards. If it is bound by then, it is spared and the run fails`,
      fix: `If it is only scratch space, pass ${acceptFlag(ID, id)}.`,
    }))
}

function blindSpots({ changes }: ChangeSet): Verdict[] {
  const kinds = [...new Set(changes.flatMap(({ stakes }) => stakes?.unreadable ?? []))]
  return kinds.sort().map(unreadableFinding)
}

/** The same for every object, so that a run says it once. */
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
