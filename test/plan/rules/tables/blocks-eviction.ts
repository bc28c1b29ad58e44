import { autoscaler, budget, deployment, selecting } from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const web = (replicas) => deployment('web', { replicas })
const adding = (limit, replicas = 2, more = {}) =>
  upgrade([web(replicas)], [web(replicas), budget('guard', limit)], more)
const [atLeastOne, oneAtATime] = [budget('guard', { minAvailable: 1 }), budget('own', { maxUnavailable: 1 })]
const agent = { ...web(1), kind: 'DaemonSet' }

export default [
  [
    'a new budget wants every Pod',
    adding({ minAvailable: 2 }),
    warning('guard', 'let no Pod of Deployment n/web be evicted'),
  ],
  ['or spares one', adding({ minAvailable: 1 })],
  ['a share is rounded up', adding({ minAvailable: '60%' }), warning('guard')],
  ['that of unavailable Pods too', adding({ maxUnavailable: '10%' })],
  ['none may be unavailable', adding({ maxUnavailable: 0 }), warning('guard')],
  ['it has no limit at all', adding({}), warning('guard')],
  [
    'an autoscaler keeps enough replicas',
    adding({ minAvailable: 1 }, 1, { live: [autoscaler('web', web(1), 2)] }),
  ],
  [
    'another workload counts towards it',
    adding({ minAvailable: 1 }, 1, { live: [deployment('twin', selecting({ app: 'web' }))] }),
  ],
  [
    'the Pods have a budget already',
    adding({ maxUnavailable: 1 }, 2, { live: [oneAtATime] }),
    warning('guard', 'overlap'),
  ],
  ['which it replaces', upgrade([web(2), oneAtATime], [web(2), atLeastOne])],
  [
    'the replicas fall',
    upgrade([web(2)], [web(1)], { live: [atLeastOne] }),
    warning('web', 'PodDisruptionBudget n/guard'),
  ],
  ['to none', upgrade([web(2)], [web(0)], { live: [atLeastOne] })],
  [
    'no Pod could be evicted before',
    upgrade([web(1), atLeastOne], [web(1), budget('guard', { maxUnavailable: 0 })]),
  ],
  ['the workload is new', upgrade([], [web(1), atLeastOne])],
  ['it is a DaemonSet', upgrade([agent], [agent, atLeastOne])],
]
