import { CLAIMS, isKind } from '../../../objects/kinds.ts'
import type { Manifest } from '../../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { needsSurgePod, podTemplateOf } from '../../../objects/workload.ts'
import { restartsPods } from '../../diff/rollout.ts'
import { type FutureState, futureStateOf } from '../future-state/future-state.ts'
import { referencesOf, refersTo } from '../future-state/references.ts'
import { type ChangeRule, eachChange } from '../rule.ts'

const HOSTNAME = 'kubernetes.io/hostname'

export const rolloutMayHang: ChangeRule = {
  id: 'rollout-may-hang',
  check: eachChange((change, changeSet) => {
    const { before, after, removal } = change
    if (!after || removal || !restartsPods(change) || !needsSurgePod(after)) return undefined
    const future = futureStateOf(changeSet)
    for (const { target, part } of referencesOf(after)) {
      const claim =
        isKind(target, CLAIMS) && !part && refersTo(before, target) ? future.find(target)?.last : undefined
      const modes = listAt(claim, ['spec', 'accessModes'])
      const isOnePod = modes.includes('ReadWriteOncePod')
      const isOneNode = modes.length === 1 && modes.includes('ReadWriteOnce')
      if (!claim || !(isOnePod || (isOneNode && !staysOnItsNode(after, claim, future)))) continue
      return {
        severity: 'warning',
        message: `Its rollout keeps the old Pod until a new one is ready, and both need the ${modes[0]} claim ${target.name}. So it hangs${isOnePod ? '' : ' if the new Pod lands on another node'}`,
        fix: 'Let the old Pod go first: set its strategy to maxSurge: 0 and maxUnavailable: 1.',
      }
    }
    return undefined
  }),
}

function staysOnItsNode(workload: Manifest, claim: Manifest, future: FutureState): boolean {
  const spec = podTemplateOf(workload)?.spec
  const together = listAt(spec, ['affinity', 'podAffinity', 'requiredDuringSchedulingIgnoredDuringExecution'])
  if (textAt(spec, ['nodeName']) || textAt(spec, ['nodeSelector', HOSTNAME])) return true
  if (together.some((term) => textAt(term, ['topologyKey']) === HOSTNAME)) return true
  const name = textAt(claim, ['spec', 'volumeName'])
  const volume = name
    ? future.find({ group: '', kind: 'PersistentVolume', namespace: '', name })?.now
    : undefined
  return JSON.stringify(valueAt(volume, ['spec', 'nodeAffinity']) ?? '').includes(HOSTNAME)
}
