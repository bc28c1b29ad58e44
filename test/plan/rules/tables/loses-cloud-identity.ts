import {
  annotated,
  coreObject,
  cronJob,
  deployment,
  job,
  selecting,
  withPod,
} from '../../../support/objects.ts'
import { upgrade, warning } from '../../../support/plain.ts'

const AWS = 'eks.amazonaws.com/role-arn'
const account = (name, annotations = { [AWS]: 'reader' }) =>
  annotated(coreObject('ServiceAccount', name), annotations)
const as = (serviceAccountName, workload = deployment('web')) => withPod(workload, { serviceAccountName })
const app = (name, annotations = undefined) => [account(name, annotations), as(name)]
const azure = account('old', { 'azure.workload.identity/client-id': 'id' })
const optedIn = as('old', deployment('web', selecting({ app: 'web', 'azure.workload.identity/use': 'true' })))

export default [
  [
    'the account is renamed',
    upgrade(app('old'), app('new')),
    warning('web', 'through ServiceAccount n/old, and will run as new'),
  ],
  ['with its workload', upgrade(app('old'), [account('new'), as('new', deployment('shop'))]), warning('web')],
  ['and gets another role', upgrade(app('old'), app('new', { [AWS]: 'other' }))],
  ['it had no identity', upgrade(app('old', {}), app('new', {}))],
  ['it gets another role', upgrade(app('old'), app('old', { [AWS]: 'other' }))],
  [
    'it loses its annotation',
    upgrade(app('old'), app('old', {})),
    warning('old', `loses the annotation ${AWS}`),
  ],
  [
    'and a CronJob of no release runs as it',
    upgrade([account('old')], [account('old', {})], {
      live: [cronJob('nightly', as('old', job('nightly')))],
    }),
    warning('old', 'CronJob n/nightly'),
  ],
  ['and nothing runs as it', upgrade([account('old')], [account('old', {})])],
  [
    'the workload falls back to the default account',
    upgrade([as('old')], [deployment('web')], { live: [account('old')] }),
    warning('web', 'run as default'),
  ],
  [
    'it turns to an account that the cloud has long known',
    upgrade(app('old'), [as('own')], { live: [account('own')] }),
  ],
  ['or to one that cannot be read', upgrade(app('old'), [as('own')], { hidden: ['ServiceAccount'] })],
  ['the whole app goes', upgrade(app('old'), [])],
  [
    "the Pods lose Azure's label",
    upgrade([azure, optedIn], [azure, as('old')]),
    warning('web', 'lack the label'),
  ],
]
