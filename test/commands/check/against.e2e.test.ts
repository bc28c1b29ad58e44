import { expect, test } from 'vitest'
import { formatPath } from '../../../src/objects/fields/field-path.ts'
import { idOf, kindKeyOf } from '../../../src/objects/object.ts'
import { IMMUTABLE_FIELDS, immutableChanges } from '../../../src/plan/diff/immutable.ts'
import {
  claim,
  configMap,
  deployment,
  job,
  secret,
  selecting,
  service,
  statefulSet,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'
import { findingsOf } from '../../support/states.ts'

const newScene = useSharedCluster('against')
const object = (apiVersion, kind, body) => ({ apiVersion, kind, metadata: {}, ...body })
const RBAC = 'rbac.authorization.k8s.io'
const binding = (kind) =>
  object(`${RBAC}/v1`, kind, { roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'view' } })
const storageClass = object('storage.k8s.io/v1', 'StorageClass', { provisioner: 'example.com/a' })
const withSpec = (base, spec) => ({ ...base, spec: { ...base.spec, ...spec } })
const { spec: claimSpec } = claim('')

/** An object, and what an update sets in it. */
const REFUSED = [
  ...['Deployment', 'DaemonSet', 'ReplicaSet', 'StatefulSet'].map((kind) => [
    { ...deployment('a'), kind },
    { spec: selecting({ app: 'b' }) },
  ]),
  [statefulSet('a'), { spec: { serviceName: 'b' } }],
  [statefulSet('a'), { spec: { podManagementPolicy: 'Parallel' } }],
  [statefulSet('a'), { spec: { volumeClaimTemplates: [{ metadata: { name: 'd' }, spec: claimSpec }] } }],
  [job('a'), { spec: job('a', 'app:2').spec }],
  [withSpec(job('a'), { completions: 1 }), { spec: { completionMode: 'Indexed' } }],
  [service('a'), { spec: { clusterIP: 'None' } }],
  [secret('a', { k: 'v' }), { type: 'example.com/other' }],
  [{ ...secret('a', { k: 'v' }), immutable: true }, { stringData: { k: 'w' } }],
  [{ ...configMap('a', { k: 'v' }), immutable: true }, { data: { k: 'w' } }],
  [claim('a'), { spec: { accessModes: ['ReadWriteMany'] } }],
  [withSpec(claim('a'), { storageClassName: 'a' }), { spec: { storageClassName: 'b' } }],
  [claim('a'), { spec: { volumeMode: 'Block' } }],
  [claim('a'), { spec: claim('a', '900Mi').spec }],
  [binding('RoleBinding'), { roleRef: { kind: 'Role' } }],
  [binding('RoleBinding'), { roleRef: { name: 'edit' } }],
  [binding('ClusterRoleBinding'), { roleRef: { name: 'edit' } }],
  [storageClass, { provisioner: 'example.com/b' }],
  [storageClass, { parameters: { a: 'b' } }],
  [storageClass, { reclaimPolicy: 'Retain' }],
  [storageClass, { volumeBindingMode: 'WaitForFirstConsumer' }],
  [object('scheduling.k8s.io/v1', 'PriorityClass', { value: 1 }), { value: 2 }],
  [
    object('networking.k8s.io/v1', 'IngressClass', { spec: { controller: 'a.io/a' } }),
    { spec: { controller: 'a.io/b' } },
  ],
  [widgetCrd('scope.example.com'), { spec: { scope: 'Cluster' } }],
]
const ALLOWED = [
  [statefulSet('a'), { spec: { podManagementPolicy: 'OrderedReady', replicas: 2 } }],
  [secret('a', { k: 'v' }), { type: 'Opaque', stringData: { k: 'w' } }],
  [claim('a'), { spec: { volumeMode: 'Filesystem', ...claim('a', '1024Mi').spec } }],
  [job('a'), { spec: { template: { spec: { ...job('a').spec.template.spec, dnsPolicy: 'ClusterFirst' } } } }],
]

test.concurrent('the real server refuses just what the table of immutable fields says', async () => {
  const scene = await newScene()
  const kube = await scene.client()
  const discovery = await kube.discover()
  const proven = []
  for (const [index, row] of [...REFUSED, ...ALLOWED].entries()) {
    const [base, update] = row
    const resource = discovery.find(base)
    const name = base.kind.startsWith('Custom') ? base.metadata.name : `n${index}`
    const old = { ...base, metadata: { name, namespace: resource.namespaced ? scene.namespace : undefined } }
    const merged = Object.entries(update).map(([key, value]) => [
      key,
      typeof value === 'object' ? { ...old[key], ...value } : value,
    ])
    const next = { ...old, ...Object.fromEntries(merged) }
    await kube.apply(resource, old, { manager: 'test' })
    if (base.kind.startsWith('Custom')) await scene.established(`crd/${name}`)
    const status = await kube.apply(resource, next, { manager: 'test', force: true, dryRun: true }).then(
      () => 200,
      (error) => error.status,
    )
    const { fields, isCertain } = immutableChanges(old, next)
    const isRefused = REFUSED.includes(row)
    expect({ status, isCertain }, JSON.stringify(row)).toEqual({
      status: isRefused ? 422 : 200,
      isCertain: isRefused,
    })
    proven.push(...fields.map(({ path }) => `${kindKeyOf(idOf(old))}${formatPath(path)}`))
  }
  const claimed = Object.entries(IMMUTABLE_FIELDS).flatMap(([kind, fields]) =>
    fields.map(({ path }) => `${kind}.${path}`),
  )
  expect(claimed.filter((path) => !proven.some((it) => it.startsWith(path)))).toEqual([])
})

test.concurrent('--against compares two helmfiles by the rules of the plan', async () => {
  const scene = await newScene()
  const crd = (name, options) => widgetCrd(`${name}.example.com`, options)
  scene.chart('a', [
    deployment('web'),
    claim('data'),
    crd('moved'),
    crd('field', { fields: ['x', 'y'] }),
    crd('version'),
    job('run-{{ .Release.Revision }}'),
  ])
  scene.chart('b', [configMap('b')])
  scene.helmfile([
    { name: 'a', chart: './a' },
    { name: 'b', chart: './b' },
  ])
  await scene.program('sh', ['-c', 'mkdir old && cp -r a b helmfile.yaml old'])
  scene.chart('a', [
    deployment('web', selecting({ app: 'new' })),
    crd('field', { fields: ['x'] }),
    crd('version', { versions: ['v2'] }),
    job('run-{{ .Release.Revision }}', 'app:2'),
  ])
  scene.chart('b', [configMap('b'), crd('moved')])
  const report = await scene.json('check --against old', 2)
  expect(report.findings.find(({ name }) => name === 'web').message).toContain('--skip invalid-object')
  expect(findingsOf(report)).toEqual([
    'error crd-update widgets.version.example.com',
    'error invalid-object web',
    'warning crd-drops-data widgets.field.example.com',
    'warning deletes-data data',
    'warning deletes-data widgets.moved.example.com',
    'warning invalid-object run-1',
  ])
})

test.concurrent('--kustomize checks what the outermost kustomization builds, and --live asks the cluster about it', async () => {
  const scene = await newScene()
  const group = `${scene.namespace}.example.com`
  await scene.apply(widgetCrd(group, { fields: ['x', 'y'] }))
  await scene.established(`crd/widgets.${group}`)
  await scene.apply(widget(`${group}/v1`, 'w', { y: 'set' }))
  await scene.apply(deployment('prod-web'))
  scene.write('k8s/base/web.yaml', deployment('web'))
  scene.write('k8s/base/kustomization.yaml', { resources: ['web.yaml'] })
  scene.write('k8s/prod/kustomization.yaml', {
    resources: ['../base'],
    namePrefix: 'prod-',
    namespace: scene.namespace,
  })
  scene.write('k8s/crd.yaml', widgetCrd(group, { fields: ['x'] }))
  const untouched = await scene.snapshot()
  const report = await scene.json('check k8s --kustomize --live', 2)
  expect(report.objects.map(({ file }) => file)).toEqual(['k8s/crd.yaml', 'k8s/prod/kustomization.yaml'])
  expect(findingsOf(report)).toEqual([
    `error crd-drops-data widgets.${group}`,
    'error invalid-object prod-web',
  ])
  expect(await scene.snapshot()).toEqual(untouched)
})

test('--live names what the user may not try, and still judges the rest', async () => {
  const scene = await newScene()
  const here = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['get', 'create', 'patch'] }]
  const kubeconfig = scene.kubeconfig('limited', {
    user: { token: await scene.userWith('limited', { here }) },
  })
  const { namespace } = scene
  scene.write('m/c.yaml', configMap('c', { 'not a key': '' }, { namespace }))
  scene.write('m/s.yaml', { ...secret('s', {}), metadata: { name: 's', namespace } })
  const { findings } = await scene.json(`check m --live --kubeconfig ${kubeconfig}`, 2)
  expect(findings.map(({ rule, file }) => `${rule} ${file}`).sort()).toEqual([
    'invalid-object m/c.yaml',
    'missing-permission m/s.yaml',
  ])
})
