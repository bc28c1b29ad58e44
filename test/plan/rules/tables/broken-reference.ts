import {
  annotated,
  autoscaler,
  claim,
  configMap,
  convertingCrd,
  coreObject,
  database,
  deployment,
  gateway,
  hook,
  httpRoute,
  ingress,
  ingressClass,
  job,
  kept,
  mounting,
  onClaim,
  ownedBy,
  reading,
  resource,
  secret,
  service,
  webhookConfiguration,
  widget,
  withPod,
} from '../../../support/objects.ts'
import { command, error, upgrade, warning } from '../../../support/plain.ts'

const web = deployment('web')
const [login, signed] = [secret('login', { token: 't' }), secret('login', { token: 't', signer: 's' })]
const signing = reading(web, 'secret', 'login', 'signer')
const [settings, configured] = [configMap('settings', { a: '1' }), reading(web, 'configMap', 'settings')]
const migration = hook(reading(job('migrate'), 'secret', 'login', 'token'))
const weighted = (object, weight) => annotated(hook(object), { 'helm.sh/hook-weight': weight })
const asAccount = withPod(web, { serviceAccountName: 'robot' })
const address = { namespace: 'n', name: 'api', port: 80 }
const webhook = webhookConfiguration('guard', { service: address })
const issuer = widget('example.com/v1', 'issuer', { secretName: 'login' })
const toPort = (port) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'Ingress',
  metadata: { name: 'door' },
  spec: { defaultBackend: { service: { name: 'api', port } } },
})
const waits = { waits: true }
const afterWeb = (more = {}) => ({
  releases: { app: { was: [web], is: [signing], ...more }, base: { is: [signed] } },
})

const [edge, front] = [gateway('edge'), service('web')]
const secured = gateway('edge', { tls: { certificateRefs: [{ name: 'login' }] } })
const route = (backend = {}, parent = {}) => httpRoute('shop', 'shop.example.com', backend, parent)
const role = (name) => resource('rbac.authorization.k8s.io/v1', 'Role', name)
const binding = { ...role('robot'), kind: 'RoleBinding', roleRef: { kind: 'Role', name: 'reader' } }
const clone = (spec = {}) => ({
  ...claim('copy'),
  spec: { dataSource: { kind: 'PersistentVolumeClaim', name: 'a' }, ...spec },
})
const onShare = mounting(web, { azureFile: { secretName: 'login' } })
const rollout = { ...signing, apiVersion: 'argoproj.io/v1alpha1', kind: 'Rollout' }
const nested = widget('example.com/v1', 'w', { pools: [{ podTemplate: signing.spec.template }] })

export default [
  [
    'a class goes that an annotation names',
    upgrade([ingressClass('edge')], [], {
      live: [annotated(ingress('door', {}), { 'kubernetes.io/ingress.class': 'edge' })],
    }),
    warning('edge', 'Ingress n/door', 'keep'),
  ],
  [
    'a key is missing',
    upgrade([web], [signing], { live: [login] }),
    error('web', 'key signer of Secret n/login'),
  ],
  ['it is there', upgrade([web], [signing], { live: [signed] })],
  [
    'it was missing before',
    upgrade([signing], [withPod(signing, {}, { image: 'app:2' })], { live: [login] }),
  ],
  ['it is optional', upgrade([web], [reading(web, 'secret', 'login', 'signer', { optional: true })])],
  ['the Secret may not be read', upgrade([web], [signing], { hidden: ['Secret'] })],
  ['the Secret is wholly absent', upgrade([web], [signing]), warning('web', 'neither exists nor comes')],
  [
    'the workload has no Pods',
    upgrade([web], [reading(deployment('web', { replicas: 0 }), 'secret', 'login', 'signer')], {
      live: [login],
    }),
    warning('web'),
  ],
  [
    'a volume that nothing mounts',
    upgrade([web], [withPod(web, { volumes: [{ name: 'v', secret: { secretName: 'login' } }] })]),
  ],
  [
    "a volume's item",
    upgrade(
      [web],
      [
        mounting(web, {
          projected: { sources: [{ secret: { name: 'login', items: [{ key: 'signer', path: 'p' }] } }] },
        }),
      ],
      { live: [login] },
    ),
    error('web', 'key signer'),
  ],
  ['a custom resource names it', upgrade([web], [signing, issuer])],
  [
    'one only shares its name and labels',
    upgrade([web], [signing, widget('example.com/v1', 'login', { selector: { app: 'login' } })], {
      live: [login],
    }),
    error('web'),
  ],
  ['a hook is the Secret', upgrade([web], [signing, hook(signed)])],
  [
    'a hook is told to make it',
    upgrade([web], [signing, hook(withPod(job('certs'), {}, { args: ['--secret-name=login'] }))]),
  ],
  [
    'the hook is deleted once it has run',
    upgrade([web], [signing, hook(signed, 'pre-upgrade', 'hook-succeeded')]),
    error('web', 'will have deleted'),
  ],
  ['a later release brings it', afterWeb()],
  ['but Helm waits', afterWeb({ settings: waits }), error('web', 'release n/base brings that only after')],
  ['beside that release', { ...afterWeb({ settings: waits }), set: { isConcurrent: true } }, warning('web')],
  [
    'a hook needs what its release brings',
    upgrade([], [migration, login]),
    error('migrate', 'only after Helm has waited'),
  ],
  ['what a lighter hook brings', upgrade([], [migration, weighted(login, '-1')])],
  ['what a heavier hook brings', upgrade([], [migration, weighted(login, '1')]), error('migrate')],
  ['a late hook needs it', upgrade([], [hook(migration, 'post-upgrade'), login])],
  [
    'the chart drops a key',
    upgrade([signing, signed], [signing, login], { facts: { login: { after: login } } }),
    error('login', 'takes key signer out of it, which Deployment n/web needs'),
  ],
  [
    'the chart drops the object',
    upgrade([configured, settings], [configured]),
    error('settings', 'Deployment n/web', 'keep'),
  ],
  [
    'the chart drops its last key',
    upgrade([signing, signed], [signing, secret('login', {})], {
      facts: { login: { after: secret('login', {}) } },
    }),
    error('login'),
  ],
  [
    'an operator makes it again',
    upgrade([signing, signed], [signing], { live: [ownedBy(signed, issuer)] }),
    warning('login', '', 'keep'),
  ],
  ['and its user too', upgrade([configured, settings], [])],
  [
    'a workload of no release needs it',
    upgrade([settings], [], { live: [configured] }),
    error('settings', 'Deployment n/web', 'keep'),
  ],
  [
    "an operator's does",
    upgrade([settings], [], { live: [ownedBy(configured, issuer)] }),
    warning('settings', '', 'keep'),
  ],
  [
    'it moves to a later release',
    { releases: { app: { was: [configured, settings], is: [configured] }, base: { is: [settings] } } },
  ],
  [
    'it becomes a hook',
    upgrade([configured, settings], [configured, hook(settings)]),
    error('settings', 'It is a hook'),
  ],
  ['a hook that is kept', upgrade([configured, settings], [configured, kept(hook(settings))])],
  [
    'it goes with its owner',
    upgrade([signing, issuer], [signing], {
      live: [ownedBy(signed, { ...issuer, metadata: { name: 'issuer', uid: 'issuer' } })],
    }),
    error('issuer', 'and with it Secret n/login', 'keep'),
  ],
  ['an account is missing', upgrade([web], [asAccount]), error('web', 'ServiceAccount n/robot')],
  ['it comes too', upgrade([web], [asAccount, coreObject('ServiceAccount', 'robot')])],
  [
    'a claim is missing',
    upgrade([web], [onClaim(web, 'data')]),
    error('web', 'PersistentVolumeClaim n/data'),
  ],
  [
    'a priority class',
    upgrade([web], [withPod(web, { priorityClassName: 'high' })]),
    error('web', 'PriorityClass high'),
  ],
  [
    'a storage class',
    upgrade([], [{ ...claim('data'), spec: { storageClassName: 'fast' } }]),
    warning('data', 'StorageClass fast'),
  ],
  [
    'a pull secret that never was',
    upgrade([web], [withPod(web, { imagePullSecrets: [{ name: 'registry' }] })]),
  ],
  [
    "a webhook's Service is dropped",
    upgrade([webhook, service('api')], [webhook]),
    error('api', 'ValidatingWebhookConfiguration', 'keep'),
  ],
  [
    'a conversion has no Service',
    upgrade([], [], { crds: [convertingCrd('example.com', address)] }),
    error('widgets.example.com', 'Service n/api'),
  ],
  [
    'it comes with the release',
    upgrade([], [service('api')], { crds: [convertingCrd('example.com', address)] }),
  ],
  ['there is nothing to convert', upgrade([], [], { crds: [convertingCrd('example.com', address, ['v1'])] })],
  [
    "an Ingress's port is renamed",
    upgrade([service('api')], [service('api', { ports: [{ name: 'web', port: 80 }] })], {
      live: [toPort({ name: 'http' })],
    }),
    error('api', 'takes port http out of it'),
  ],
  [
    'one that goes by its number',
    upgrade([service('api')], [service('api', { ports: [{ name: 'web', port: 80 }] })], {
      live: [toPort({ number: 80 })],
    }),
  ],
  [
    'a new Ingress names the targetPort, which some controllers take',
    upgrade([], [service('api', { ports: [{ port: 80, targetPort: 8080 }] }), toPort({ number: 8080 })]),
    warning(toPort({}).metadata.name, 'only as a targetPort'),
  ],
  [
    'or a port that the Service does not have at all',
    upgrade([], [service('api'), toPort({ number: 8080 })]),
    error(toPort({}).metadata.name, 'does not have that'),
  ],
  [
    'a hook only calls a namesake',
    upgrade([web], [signing, hook(withPod(job('smoke'), {}, { args: ['http://login:80'] }))], {
      live: [login],
    }),
    error('web'),
  ],
  [
    "helmfile's hook only talks",
    upgrade([web], [signing], { live: [login], settings: command('echo', 'secret', 'login') }),
    error('web'),
  ],
  [
    'it runs a script',
    upgrade([web], [signing], { live: [login], settings: command('./prepare.sh') }),
    warning('web'),
  ],
  [
    'it writes the Secret',
    upgrade([web], [signing], { live: [login], settings: command('kubectl', 'patch', 'secret', 'login') }),
  ],
  [
    'a custom resource has the name by chance',
    upgrade(
      [configured, settings],
      [configured, widget('example.com/v1', 'rules', { groups: [{ name: 'settings' }] })],
    ),
    error('settings', '', 'keep'),
  ],
  ['a StatefulSet makes the claim', upgrade([], [onClaim(web, 'data-db-0'), database('db')])],
  [
    'the older field for an account',
    upgrade([web], [withPod(web, { serviceAccount: 'robot' })]),
    error('web', 'ServiceAccount n/robot'),
  ],
  [
    "a route's Service is dropped",
    upgrade([front], [], { live: [edge, route()] }),
    error('web', 'HTTPRoute n/shop needs', 'keep'),
  ],
  [
    'a route names a port that it lacks',
    upgrade([front, edge], [front, edge, route({ port: 81 })]),
    error('shop', 'port 81'),
  ],
  ['with a weight of 0', upgrade([front, edge], [front, edge, route({ port: 81, weight: 0 })])],
  ['or a backend of another kind', upgrade([edge], [edge, route({ group: 'example.com', kind: 'Bucket' })])],
  [
    "a route's listener is renamed",
    upgrade([edge], [gateway('edge', { name: 'main' })], {
      live: [front, route({}, { sectionName: 'http' })],
    }),
    error('edge', 'listener http'),
  ],
  [
    "a Gateway's certificate is dropped",
    upgrade([secured, login], [secured]),
    error('login', 'Gateway n/edge needs', 'keep'),
  ],
  [
    'and cert-manager is to make it',
    upgrade([secured, login], [annotated(secured, { 'cert-manager.io/issuer': 'ca' })]),
  ],
  [
    "an autoscaler's target is renamed",
    upgrade([web], [deployment('shop')], { live: [autoscaler('own', web)] }),
    warning('web', 'HorizontalPodAutoscaler n/own needs', 'keep'),
  ],
  [
    'it names the wrong kind',
    upgrade([], [database('web'), autoscaler('web', web)]),
    warning('web', 'needs Deployment n/web'),
  ],
  ['or the right one', upgrade([], [web, autoscaler('web', web)])],
  [
    "a binding's role is renamed",
    upgrade([role('reader'), binding], [role('viewer'), binding]),
    warning('reader', 'RoleBinding n/robot needs', 'keep'),
  ],
  ["a claim's source is missing", upgrade([], [clone()]), error('copy', 'PersistentVolumeClaim n/a')],
  [
    'or is dropped once the claim is bound',
    upgrade([claim('a')], [], { live: [clone({ volumeName: 'v' })] }),
  ],
  [
    'a resource claim has no template',
    upgrade([web], [withPod(web, { resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: 'one' }] })]),
    error('web', 'ResourceClaimTemplate n/one'),
  ],
  ["an in-tree volume's Secret is dropped", upgrade([onShare, login], [onShare]), error('login', '', 'keep')],
  [
    'a Rollout of no release loses a key',
    upgrade([signed], [login], { live: [rollout], facts: { login: { after: login } } }),
    error('login', 'Rollout n/web needs'),
  ],
  [
    'so does a Pod template deep in a custom resource',
    upgrade([signed, nested], [login, nested], { facts: { login: { after: login } } }),
    warning('login', 'Widget n/w needs'),
  ],
  [
    'which is no sign that its operator makes the Secret',
    upgrade([], [nested]),
    warning('w', 'Secret n/login'),
  ],
]
