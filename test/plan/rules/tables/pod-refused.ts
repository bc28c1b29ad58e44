import {
  configMap,
  coreObject,
  deployment,
  hook,
  job,
  namespace,
  statefulSet,
  withImage,
  withPod,
} from '../../../support/objects.ts'
import { command, error, upgrade, warning } from '../../../support/plain.ts'

const [web, db] = [deployment('web'), statefulSet('db')]
const [web2, db2] = [withImage(web, 'app:2'), withImage(db, 'app:2')]
const refusing = (refusal, isRefused = ({ spec }) => spec.containers[0].image === 'app:2') => ({
  admit: (pod) => (isRefused(pod) ? { refusal } : {}),
})
const SECURITY = 'violates PodSecurity "baseline:latest": host namespaces'
const FULL =
  'exceeded quota: budget, requested: limits.memory=512Mi, used: limits.memory=1Gi, limited: limits.memory=1Gi'
const UNLIMITED = 'failed quota: budget: must specify limits.memory for: app'
const always = () => true
const quota = (amount) => coreObject('ResourceQuota', 'budget', { hard: { 'limits.memory': amount } })
const enforcing = (level) => namespace('n', { 'pod-security.kubernetes.io/enforce': level })
const range = (resource) =>
  coreObject('LimitRange', 'defaults', { limits: [{ type: 'Container', default: { [resource]: '1' } }] })
const withoutLimit = refusing(
  UNLIMITED,
  ({ spec }) => spec.containers[0].image === 'app:2' && !spec.containers[0].resources?.limits.memory,
)
const POLICY = "ValidatingAdmissionPolicy 'p' with binding 'b' denied request"
const live = [
  {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata: { name: 'b' },
    spec: { paramRef: { name: 'registries' } },
  },
]

export default [
  ['the old Pod passes', upgrade([web], [web2], refusing(SECURITY)), error('web', SECURITY)],
  ['both pass', upgrade([web], [web2])],
  ['neither does', upgrade([web], [web2], refusing(SECURITY, always))],
  ['the template stays', upgrade([web2], [web2], refusing(SECURITY))],
  ['the workload is new', upgrade([], [web2], refusing(SECURITY)), warning('web')],
  [
    "it is a hook's",
    upgrade([hook(job('migrate'))], [hook(job('migrate', 'app:2'))], refusing(SECURITY)),
    error('migrate'),
  ],
  [
    'the sync lifts the level',
    upgrade([enforcing('baseline'), web], [enforcing('privileged'), web2], refusing(SECURITY)),
  ],
  [
    'it changes the level',
    upgrade([enforcing('restricted'), web], [enforcing('baseline'), web2], refusing(SECURITY)),
    warning('web', 'may change that'),
  ],
  [
    'its account comes with it',
    upgrade(
      [web],
      [coreObject('ServiceAccount', 'robot'), withPod(web, { serviceAccountName: 'robot' })],
      refusing('no account', ({ spec }) => spec.serviceAccountName),
    ),
  ],
  ['a LimitRange comes with the default', upgrade([web], [web2, range('memory')], withoutLimit)],
  ['with another default', upgrade([web], [web2, range('cpu')], withoutLimit), warning('web')],
  [
    'a quota has no room for a spare Pod',
    upgrade([web], [web2], refusing(FULL, always)),
    warning('web', 'exceeded quota'),
  ],
  ['the old Pod makes room', upgrade([db], [db2], refusing(FULL, always))],
  ['the sync makes room', upgrade([web, quota('1Gi')], [web2, quota('1536Mi')], refusing(FULL, always))],
  [
    'but too little',
    upgrade([web, quota('1Gi')], [web2, quota('1200Mi')], refusing(FULL, always)),
    warning('web'),
  ],
  [
    "helmfile's hook runs first",
    upgrade([web], [web2], { ...refusing(SECURITY), settings: command('kubectl') }),
    warning('web'),
  ],
  [
    'a policy refuses it',
    upgrade([web], [web2, configMap('other')], { ...refusing(POLICY), live }),
    error('web'),
  ],
  [
    'whose parameters change',
    upgrade([web], [web2, configMap('registries')], { ...refusing(POLICY), live }),
    warning('web'),
  ],
]
