import { isService } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { listAt, textAt } from '../../../objects/value-at.ts'
import { listOf } from '../../../util/text.ts'
import { type Change, isDeleted, type Removal } from '../../model/change.ts'
import { isApplicationUnit, isUninstallAskedFor } from '../../sources/argocd/unit.ts'
import { type ChangeRule, eachChange, type RuleContext, type RuleVerdict } from '../rule.ts'
import { keepAdvice } from './support/offers.ts'

const ACCEPT_IF = 'no client or DNS record needs that address'

export const losesAddress: ChangeRule = {
  id: 'loses-address',
  check: eachChange((change, { preview }, context) => {
    const { id, before, after, removal, refusal } = change
    if (!isService(id) || !isLoadBalancer(before)) return undefined
    const addresses = listAt(before, ['status', 'loadBalancer', 'ingress']).flatMap(
      (it) => textAt(it, ['ip']) ?? textAt(it, ['hostname']) ?? [],
    )
    if (addresses.length === 0 && preview !== 'offline') return undefined

    const loss = `and with it the address${addresses.length > 0 ? ` ${listOf(addresses, 3)}` : ''}, which it may not get again`
    if (removal && isDeleted(change)) return deletionVerdict(change, removal, loss, context)
    if (isLoadBalancer(after) || refusal) return undefined
    return {
      severity: 'error',
      message: `Its type becomes ${textAt(after, ['spec', 'type']) ?? 'ClusterIP'}, so the load balancer goes, ${loss}`,
      fix: 'Keep the type LoadBalancer: the chart may now take it from another value.',
      acceptIf: ACCEPT_IF,
    }
  }),
}

function deletionVerdict(change: Change, removal: Removal, loss: string, context: RuleContext): RuleVerdict {
  const isAskedFor = removal.cause === 'uninstalled' && isUninstallAskedFor(removal.unit)
  const { means, command, hasRemedy } = keepAdvice(change, context)
  const caution = isAskedFor
    ? 'The helmfile asks for this uninstall.'
    : 'A Service that is kept keeps its old selector.'
  return {
    severity: isAskedFor ? 'warning' : 'error',
    message: `${isApplicationUnit(removal.unit) ? 'Argo CD' : 'The sync'} deletes this load balancer, ${loss}`,
    fix: `Keep its name in the chart${means && `, or keep it until its clients have moved, with ${means}`}.${command}`,
    offers: hasRemedy ? [{ do: 'keep', why: 'Its address would be lost.', caution }] : undefined,
    acceptIf: ACCEPT_IF,
  }
}

function isLoadBalancer(service: Manifest | undefined): boolean {
  return textAt(service, ['spec', 'type']) === 'LoadBalancer'
}
