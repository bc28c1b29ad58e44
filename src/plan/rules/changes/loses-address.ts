import { isService } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { listAt, textAt } from '../../../objects/value-at.ts'
import { listOf } from '../../../util/text.ts'
import { isDeleted } from '../../diff/change.ts'
import { isFollowed, isUninstallAskedFor } from '../../sources/argocd/unit.ts'
import { type ChangeRule, eachChange } from '../rule.ts'
import { acceptFlag } from '../wording.ts'
import { keepingOf } from './keeping.ts'

const ID = 'loses-address'

export const losesAddress: ChangeRule = {
  id: ID,
  check: eachChange((change, { isOffline }, context) => {
    const { id, before, after, drop, refusal } = change
    if (!isService(id) || !isLoadBalancer(before)) return undefined
    const addresses = listAt(before, ['status', 'loadBalancer', 'ingress']).flatMap(
      (it) => textAt(it, ['ip']) ?? textAt(it, ['hostname']) ?? [],
    )
    if (addresses.length === 0 && !isOffline) return undefined
    const loss = `and with it the address${addresses.length > 0 ? ` ${listOf(addresses, 3)}` : ''}, which it may not get again`
    const accept = `If no client or DNS record needs that address, pass ${acceptFlag(ID, id)}.`
    if (!drop || !isDeleted(change))
      return isLoadBalancer(after) || refusal
        ? undefined
        : {
            severity: 'error',
            message: `Its type becomes ${textAt(after, ['spec', 'type']) ?? 'ClusterIP'}, so the load balancer goes, ${loss}`,
            fix: `Keep the type LoadBalancer: the chart may now take it from another value. ${accept}`,
            isAcceptable: true,
          }
    const isAskedFor = drop.cause === 'uninstalled' && isUninstallAskedFor(drop.unit)
    const { means, command, hasRemedy } = keepingOf(change, context)
    const caution = isAskedFor
      ? 'The helmfile asks for this uninstall.'
      : 'A Service that is kept keeps its old selector.'
    return {
      severity: isAskedFor ? 'warning' : 'error',
      message: `${isFollowed(drop.unit) ? 'Argo CD' : 'The sync'} deletes this load balancer, ${loss}`,
      fix: `Keep its name in the chart${means && `, or keep it until its clients have moved, with ${means}`}.${isAskedFor ? '' : ` ${accept}`}${command}`,
      offers: hasRemedy ? [{ do: 'keep', why: 'Its address would be lost.', caution }] : undefined,
      isAcceptable: true,
    }
  }),
}

function isLoadBalancer(service: Manifest | undefined): boolean {
  return textAt(service, ['spec', 'type']) === 'LoadBalancer'
}
