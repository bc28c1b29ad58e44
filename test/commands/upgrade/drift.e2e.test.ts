import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { configMap, deployment, hook, job, secret, service, widgetCrd } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('drift')
const KINDS = 'deployments,configmaps,secrets,services,jobs'
const UNCHANGED = ['a', 'b']

const seed = (name) => ({ ...job(name), spec: { ...job(name).spec, ttlSecondsAfterFinished: 1 } })
const objectsOf = (name) => [
  deployment(name, { replicas: 2 }),
  configMap(name, { v: '1', w: '1' }),
  secret(name, { key: 'from-the-chart' }),
  service(name),
  seed(name),
  hook(configMap(`${name}-hook`), 'pre-upgrade'),
  `{apiVersion: v1, kind: Pod, metadata: {name: "test-{{ randAlphaNum 5 | lower }}", annotations: {helm.sh/hook: test}}}`,
]
const crdOf = (scene, name, fields) => widgetCrd(`${name}.${scene.namespace}.example.com`, { fields })
const patching =
  (kind, patch, ...flags) =>
  (scene, name) =>
    scene.patch(`${kind}/${name}`, patch, ...flags)
const deleting = (kind) => (scene, name) => scene.kubectl(`delete ${kind}/${name}`)
const scaling = (replicas, manager) =>
  patching('deploy', { spec: { replicas } }, '--subresource=scale', `--field-manager=${manager}`)

/** For each kind, the things that may happen to its object, with the drift that each is. */
const MISHAPS = {
  Deployment: {
    'is deleted': [deleting('deploy'), 'absent'],
    'is stopped': [scaling(0, 'kubectl'), 'altered'],
    'is scaled by hand': [scaling(5, 'kubectl'), 'altered'],
    'is scaled by an autoscaler': [scaling(8, 'kube-controller-manager')],
    'gets a hotfix': [(scene, name) => scene.kubectl(`set image deploy/${name} app=hotfix`), 'altered'],
  },
  ConfigMap: {
    'is deleted': [deleting('cm'), 'absent'],
    'loses a key': [patching('cm', { data: { v: null } }), 'altered'],
    'gains a key': [patching('cm', { data: { own: 'x' } })],
    'is applied client-side, so that a hand-over is due': [
      (scene, name) => scene.apply(configMap(name, { v: '1' })),
    ],
  },
  Secret: {
    'is rotated': [patching('secret', { stringData: { key: 'rotated-by-hand' } }), 'altered'],
    'is edited in a dashboard': [
      patching('secret', { stringData: { key: 'tenant' } }, '--field-manager=headlamp'),
      'altered',
    ],
  },
  Service: { 'selects other Pods': [patching('svc', { spec: { selector: { app: 'canary' } } }), 'altered'] },
  Job: { 'has deleted itself': [deleting('job')] },
  CustomResourceDefinition: {
    'is moved ahead': [
      (scene, name) =>
        scene.applyServerSide(crdOf(scene, name, ['size', 'newer']), 'kubectl', '--force-conflicts'),
      'altered',
    ],
  },
}
const mishapsOfRelease = fc.record(
  Object.fromEntries(
    Object.entries(MISHAPS).map(([kind, all]) => [
      kind,
      fc.option(fc.constantFrom(...Object.keys(all)), { freq: 4 }),
    ]),
  ),
)

/** Equal before and after only if nothing has written to these releases, or to their records. */
async function versionsOfUnchanged(scene) {
  const crds = UNCHANGED.map((name) => scene.get(`crd/${crdOf(scene, name).metadata.name}`))
  return [...(await scene.get(KINDS)).items, ...(await Promise.all(crds))]
    .filter(({ metadata }) => !/changed/.test(metadata.name))
    .map(({ kind, metadata }) => `${kind} ${metadata.name} ${metadata.resourceVersion}`)
}

const SEED = Number(process.env.SEED ?? 1)
const seeds = Array.from({ length: Number(process.env.SEEDS ?? 1) }, (_, index) => SEED + index)
const HELMS = [
  ['helm3', 'helm3'],
  ['helm', 'helm'],
  ['helm3', 'helm'],
]
const histories = seeds.flatMap((seed) =>
  HELMS.map(([installer, helm], index) => ({ installer, helm, seed: seed * 3 + index })),
)

describe.concurrent('after random drift in unchanged releases', () => {
  test.each(histories)(
    'apply deploys another, and leaves them as they are ($installer, then $helm, seed $seed)',
    async ({ installer, helm, seed }) => {
      const scene = await newScene()
      const hooks = [
        { events: ['presync'], command: 'sh', args: ['-c', 'echo {{ .Release.Name }} >> notes'] },
      ]
      // All get the same values, of which only one reads any.
      const declare = (v) =>
        scene.helmfile([...UNCHANGED, 'changed'].map((name) => ({ name, hooks, values: [{ v }] })))
      for (const name of UNCHANGED) scene.chart(name, objectsOf(name), [crdOf(scene, name, ['size'])])
      scene.chart('changed', [configMap('changed', { v: '{{ .Values.v }}' })])
      declare('old')
      await scene.plainSync('-b', installer)

      const drift = []
      for (const [index, mishaps] of fc
        .sample(mishapsOfRelease, { seed, numRuns: UNCHANGED.length })
        .entries())
        for (const [kind, mishap] of Object.entries(mishaps).filter(([, it]) => it)) {
          const [happen, state] = MISHAPS[kind][mishap]
          await happen(scene, UNCHANGED[index])
          if (state) drift.push(`${scene.namespace}/${UNCHANGED[index]} ${kind} ${state}`)
        }
      declare('new')
      scene.write('notes', '')
      const before = await versionsOfUnchanged(scene)

      await scene.run(`apply -b ${helm}`)
      // The run has noted which CRDs are free of drift, and the plan relies on that.
      const report = await scene.json(`plan -b ${helm}`)
      expect(await versionsOfUnchanged(scene)).toEqual(before)
      expect((await scene.get('cm/changed')).data.v).toBe('new')
      expect(scene.notes()).toEqual(['changed'])
      expect(report.drift.map(({ release, kind, state }) => `${release} ${kind} ${state}`).sort()).toEqual(
        drift.sort(),
      )
    },
  )
})

test.concurrent('a plan lists drift, and its file drives a sync only where there is none', async () => {
  const scene = await newScene()
  const hooks = [{ events: ['presync'], command: 'true' }]
  // Helm 3 passes over a field that the server does not know.
  const misplaced = { ...service('app'), spec: { ...service('app').spec, replicas: 1 } }
  scene.chart('app', [...objectsOf('app').filter(({ kind }) => kind !== 'Service'), misplaced])
  scene.helmfile([{ name: 'app', hooks }], {
    helmBinary: 'helm3',
    helmDefaults: { disableOpenAPIValidation: true },
  })
  await scene.plainSync()
  await scene.kubectl('delete job/app')
  scene.write('plan.json', (await scene.run('plan --detailed-exitcode -o json')).stdout)

  await scene.patch('cm/app', { data: { v: null } })
  const { drift, changes } = await scene.json('plan --detailed-exitcode --diff', 4)
  const object = {
    release: `${scene.namespace}/app`,
    kind: 'ConfigMap',
    namespace: scene.namespace,
    name: 'app',
  }
  expect(drift).toEqual([
    { ...object, state: 'altered', fields: [{ path: '.data.v', before: null, after: '1' }] },
  ])
  expect(changes).toEqual([])
  expect((await scene.json('sync --plan plan.json', 1)).blockers).toMatchObject([
    { rule: 'plan-changed', object: { name: 'app' } },
    { rule: 'plan-changed', object: { kind: 'Job' } },
  ])

  await scene.patch('cm/app', { data: { v: '1' } })
  await scene.run('sync --plan plan.json')
  expect(await scene.alive('jobs')).toEqual([])
})

test.concurrent('a `prepare` hook that asks for the command is told `apply`, and only under the lock', async () => {
  const scene = await newScene()
  const holder = `kubectl -n ${scene.state} get lease shipstep -o jsonpath={.spec.holderIdentity} | grep -q .`
  const script = `test {{ .HelmfileCommand }} != apply || { ${holder} && cp wanted.yaml app/values.yaml; }`
  scene.chart('app', [configMap('c', { v: '{{ .Values.v }}' })])
  scene.chart('gone', [configMap('gone')])
  scene.write('app/values.yaml', { v: 'old' })
  const app = { name: 'app', hooks: [{ events: ['prepare'], command: 'sh', args: ['-c', script] }] }
  scene.helmfile([app, { name: 'gone' }])
  await scene.plainSync()
  scene.helmfile([app, { name: 'gone', installed: false }])
  scene.write('wanted.yaml', { v: 'new' })

  expect((await scene.json('plan')).findings).toMatchObject([
    { rule: 'not-previewed', message: expect.stringContaining('was told `diff`') },
  ])
  expect((await scene.json('apply')).changes.map(({ action, name }) => `${action} ${name}`)).toEqual([
    'update c',
    'delete gone',
  ])
  expect((await scene.get('cm/c')).data.v).toBe('new')
})
