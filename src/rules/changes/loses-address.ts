import { isDeleted } from '../../changes/change.ts'
import type { Manifest } from '../../objects/object.ts'
import { isService } from '../../objects/service.ts'
import { listAt, textAt } from '../../objects/value-at.ts'
import { settingsOf } from '../../releases/release.ts'
import type { ChangeRule } from '../rule.ts'
import { eachChange } from '../rule.ts'
import { acceptFlag, keepCommand, listOf } from '../wording.ts'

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
    const isAskedFor = drop.cause === 'uninstalled' && settingsOf(drop.unit).isUninstallAskedFor
    const byHand = drop.cause === 'dropped' ? `\n${keepCommand(context, id)}` : ''
    const caution = isAskedFor
      ? 'The helmfile asks for this uninstall.'
      : 'A Service that is kept keeps its old selector.'
    return {
      severity: isAskedFor ? 'warning' : 'error',
      message: `The sync deletes this load balancer, ${loss}`,
      fix: `Keep its name in the chart, or keep it until its clients have moved, with the remedy \`keep\`${byHand && ' or the command below'}. ${accept}${byHand}`,
      offers:
        drop.cause === 'hook' ? undefined : [{ do: 'keep', why: 'Its address would be lost.', caution }],
      isAcceptable: true,
    }
  }),
}

function isLoadBalancer(service: Manifest | undefined): boolean {
  return textAt(service, ['spec', 'type']) === 'LoadBalancer'
}
