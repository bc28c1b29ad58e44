import { deployment, ownedBy, selecting, service, widget, withImage } from '../../../support/objects.ts'
import { error, upgrade, warning } from '../../../support/plain.ts'

const [web, front] = [deployment('web'), service('web')]
const narrowed = service('web', { selector: { app: 'web', tier: 'front' } })
const relabelled = deployment('web', selecting({ app: 'shop' }))
const pod = (labels) => ownedBy({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'web-1', labels } }, web)
const leader = (role) => service('web', { selector: { app: 'web', role } })

export default [
  [
    'the selector gains a label',
    upgrade([web, front], [web, narrowed]),
    error('web', 'will lack tier=front'),
  ],
  [
    'the Pods gain it too',
    upgrade([web, front], [deployment('web', selecting(narrowed.spec.selector)), narrowed]),
  ],
  [
    'the Pods lose theirs',
    upgrade([web], [relabelled], { live: [service('own', { selector: { app: 'web' } })] }),
    error('web', 'Service n/own selects'),
  ],
  [
    'the workload is renamed',
    upgrade([web, front], [deployment('shop'), front]),
    error('web', 'will lack app=web'),
  ],
  [
    'it is dropped, and another program comes',
    upgrade([web, front], [withImage(deployment('shop'), 'other:1'), front]),
    warning('web', 'Service n/web stays and will select no Pods'),
  ],
  ['or an operator may bring the Pods', upgrade([web, front], [widget('example.com/v1', 'w'), front])],
  [
    'or a Rollout does',
    upgrade([web, front], [{ ...web, apiVersion: 'argoproj.io/v1alpha1', kind: 'Rollout' }, front]),
  ],
  ['a Service of no release is left', upgrade([web], [], { live: [front] })],
  ['it selected nothing before', upgrade([front], [narrowed])],
  [
    'the workload is scaled to nothing',
    upgrade([web, front], [deployment('web', { replicas: 0 }), narrowed]),
  ],
  [
    'it turns to a workload of no release',
    upgrade([web, front], [web, service('web', { selector: { app: 'own' } })], { live: [deployment('own')] }),
  ],
  [
    'which this user may not see',
    upgrade([web, front], [web, narrowed], { hidden: ['Deployment'] }),
    warning('web'),
  ],
  [
    'to a label that Pods get as they run',
    upgrade([web, front], [web, leader('first')], { live: [pod({ app: 'web', role: 'first' })] }),
  ],
  [
    'to another value of that label',
    upgrade([web, leader('first')], [web, leader('main')], { live: [pod({ app: 'web', role: 'first' })] }),
    warning('web'),
  ],
  [
    "the Pods are an operator's",
    upgrade([front], [narrowed], { live: [ownedBy(web, widget('example.com/v1', 'w'))] }),
    warning('web'),
  ],
  [
    'only a Job has the label',
    upgrade([web, front], [relabelled, front, { ...deployment('web'), apiVersion: 'batch/v1', kind: 'Job' }]),
    error('web'),
  ],
]
