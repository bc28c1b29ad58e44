import type { Change, Drop } from '../../changes/change.ts'
import { labelOf } from '../../helmfile/state.ts'
import { definitionIn } from '../../objects/crd.ts'
import { RESOURCE_POLICY } from '../../objects/helm-marks.ts'
import { kindKeyOf } from '../../objects/object.ts'
import { listAt, textAt } from '../../objects/value-at.ts'
import type { Offer } from '../finding.ts'
import type { ChangeRule } from '../rule.ts'
import { eachChange } from '../rule.ts'
import { acceptFlag, kubectlOn, listOf, remedyFix, tallyOf } from '../wording.ts'

export const deletesData: ChangeRule = {
  id: 'deletes-data',
  check: eachChange((change, { offline }, context) => {
    const { id, drop, desired } = change
    if (!drop || drop.isKept) return undefined
    const loss = lossOf(change, offline !== undefined)
    if (offline === 'other')
      return loss
        ? {
            severity: 'warning',
            message: `The manifests no longer have it, so a sync that prunes deletes ${loss}`,
            fix: 'If that is not meant, put it back, or first turn pruning off for it.',
          }
        : undefined
    // The release that wants it will have adopted it, and then finds it gone.
    const isSnatched = desired !== undefined && !drop.comesFirst
    if (!loss && !isSnatched) return undefined

    const isAskedFor = drop.cause === 'uninstalled' && drop.release.settings.isUninstallAskedFor
    const severity = loss && !isAskedFor ? 'error' : 'warning'
    const message = `${causeOf(change, drop)}, so Helm deletes ${loss ?? 'it'}`
    const accept = `If the deletion is meant, pass ${acceptFlag('deletes-data', id)}${offline ? ' to `up` or `sync`' : ''}.`
    if (drop.cause === 'reinstalled') {
      const fix = `Recreate only the object that cannot be updated, with the remedy that release-reinstalled offers. ${accept}`
      return { severity, message, fix, isAcceptable: true }
    }
    const caution = isAskedFor && !desired ? 'The helmfile asks for this uninstall.' : undefined
    const keep: Offer = { do: 'keep', why: `Helm would delete ${loss ?? 'it'}.`, caution }
    if (desired?.origin === 'template') {
      const adopt: Offer = {
        do: 'adopt',
        why: `It moves to release ${labelOf(desired.release)}, and Helm would delete ${loss ?? 'it'} on the way.`,
      }
      return {
        severity,
        message,
        fix: remedyFix('Move it without deleting it.', 'adopt', id),
        offers: [adopt, keep],
        isAcceptable: true,
      }
    }
    // Helm's uninstall ignores the live annotation. A rollback makes it heed that, and a sync does not.
    const fix = isAskedFor
      ? `${accept} ${remedyFix('Otherwise, keep it.', 'keep', id)}`
      : `To keep it, use the remedy \`keep\` or the command below. ${accept}\n${kubectlOn(context, 'annotate', id, '--overwrite', `${RESOURCE_POLICY}=keep`)}`
    return { severity, message, fix, offers: [keep], isAcceptable: true }
  }),
}

function causeOf({ desired }: Change, { cause, release }: Drop): string {
  const event = {
    dropped: 'no longer renders it',
    uninstalled: 'is uninstalled',
    reinstalled: 'is reinstalled',
  }[cause]
  const heir =
    desired?.origin === 'crds'
      ? 'crds/ ships it'
      : desired && `release ${labelOf(desired.release)} renders it`
  return `Release ${labelOf(release)} ${event}${heir && cause !== 'reinstalled' ? `, although ${heir}` : ''}`
}

/** Undefined if no data goes with the object. */
function lossOf({ id, before, usage, drop }: Change, isOffline: boolean): string | undefined {
  const definition = definitionIn(before)
  if (definition) {
    if (!usage?.objects)
      return `it and every ${definition.kind}${isOffline ? '' : ', which this user may not list'}`
    if (usage.objects.count > 0) return `it and ${tallyOf(usage.objects, definition.kind)}`
    return drop?.cause === 'reinstalled' ? 'this CRD' : undefined
  }
  const size = (...path: string[]): string => {
    const storage = textAt(before, [...path, 'storage'])
    return storage ? ` (${storage})` : ''
  }
  switch (kindKeyOf(id)) {
    case '/PersistentVolumeClaim':
      return `this volume claim${size('spec', 'resources', 'requests')}, and with it the volume's data`
    case '/PersistentVolume':
      return `this volume${size('spec', 'capacity')}`
    case '/Namespace':
      return 'this namespace and all that is in it'
    case 'apps/StatefulSet': {
      const claims = listAt(before, ['spec', 'volumeClaimTemplates']).map(
        (it) => `${textAt(it, ['metadata', 'name'])}-${id.name}-*`,
      )
      const takesThem =
        textAt(before, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted']) === 'Delete'
      return takesThem && claims.length > 0
        ? `it and, by its retention policy, the volume claims ${listOf(claims)}`
        : undefined
    }
    default:
      return undefined
  }
}
