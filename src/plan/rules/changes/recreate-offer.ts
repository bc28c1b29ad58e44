import { isBuiltIn } from '../../../objects/kinds.ts'
import { claimPrefixesOf, isDataKind } from '../../../objects/storage.ts'
import { textAt } from '../../../objects/value-at.ts'
import { listOf } from '../../../util/text.ts'
import type { Change } from '../../diff/change.ts'
import { applicationOf } from '../../sources/argocd/unit.ts'
import type { Offer } from '../finding.ts'
import { certainLoss } from './loss.ts'

/** Undefined for the kinds whose data would go with them, and where it is Argo CD that would have to create the object. */
export function recreateOffer(change: Change, why: string): Offer | undefined {
  return isDataKind(change.id) || applicationOf(change)
    ? undefined
    : { do: 'recreate', why, caution: cautionFor(change) }
}

function cautionFor(change: Change): string | undefined {
  const { id, before, desired, bindsDeployer } = change
  if (bindsDeployer) return 'This user may have its own rights from it, and then could not create it again.'
  const loss = desired ? undefined : certainLoss(change, false)
  if (loss) return `That deletes ${loss}.`
  const left = claimPrefixesOf(before).filter((it) => !claimPrefixesOf(desired?.manifest).includes(it))
  if (left.length > 0)
    return `Its Pods will no longer mount the volume claims ${listOf(left.map((it) => `${it}*`))}, and so start without their data.`
  if (!isBuiltIn(id.group)) return 'Its operator may tear down what it stands for.'
  if (id.kind === 'Service' && textAt(before, ['spec', 'type']) === 'LoadBalancer')
    return 'The load balancer may get another address.'
  const finalizers = before?.metadata.finalizers ?? []
  return finalizers.length > 0 ? `Deleting it runs the finalizers ${listOf(finalizers)}.` : undefined
}
