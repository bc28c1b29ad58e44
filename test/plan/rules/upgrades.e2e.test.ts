import { randomBytes } from 'node:crypto'
import { describe, expect, test } from 'vitest'
import { killBefore } from '../../support/kill.ts'
import {
  claim,
  configMap,
  deployment,
  job,
  namespace,
  selecting,
  service,
  statefulSet,
  webhookConfiguration,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { eventually, paste, useCluster } from '../../support/scene.ts'
import { findingsOf, stateOf } from '../../support/states.ts'

const newScene = useCluster([], { controllers: true })
const LONG = { timeout: 400_000 }
const login = (type) =>
  `{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}\n# The password stays.\n{apiVersion: v1, kind: Secret, metadata: {name: login}, type: ${type}, data: {password: '{{ if $old }}{{ $old.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}'}}`
const withClaims = (labels) =>
  statefulSet('db', { volumeClaimTemplates: [{ metadata: { name: 'data', labels }, spec: claim('').spec }] })
const uids = async (scene, ...what) =>
  (await Promise.all(what.map((it) => scene.get(it))))
    .flatMap((it) => it.items ?? it)
    .map(({ metadata }) => metadata.uid)
    .sort()

describe.concurrent('`new --from-plan` and `up` get past', () => {
  test(
    'immutable fields, with Pods, claims, data and hand edits intact; and so does the way back',
    LONG,
    async () => {
      const scene = await newScene()
      const frozen = (a) => ({ ...configMap('frozen', { a }), immutable: true })
      scene.chart('app', [
        deployment('web'),
        withClaims({ v: '1' }),
        job('once'),
        service('headless'),
        service('addressed', { clusterIP: 'None' }),
        login('Opaque'),
        frozen('1'),
      ])
      await scene.helm('helm3', 'install app ./app --wait')
      await scene.kubectl('scale deploy/web --replicas=3')
      await scene.kubectl('rollout status deploy/web')
      scene.chart('app', [
        deployment('web', selecting({ app: 'other' })),
        withClaims({ v: '2' }),
        job('once', 'app:2'),
        service('headless', { clusterIP: 'None' }),
        service('addressed'),
        login('example.com/login'),
        frozen('2'),
      ])
      scene.helmfile([{ name: 'app' }])
      const kinds = 'deployments,statefulsets,secrets,configmaps'
      const [before, data] = [await stateOf(scene, kinds), await uids(scene, 'pod/db-0', 'pvc/data-db-0')]

      const plan = await scene.json('plan', 2)
      expect(findingsOf(plan)).toEqual([
        ...['db', 'frozen', 'headless', 'login', 'once', 'web'].map((name) => `error invalid-object ${name}`),
        'warning no-effect addressed',
      ])
      const said = (name) => plan.findings.find((finding) => finding.name === name).message
      expect(said('db')).toContain('.spec.volumeClaimTemplates[0].metadata.labels.v (from "1" to "2")')
      expect(said('login')).toMatch(/\.type \(from "Opaque".*field is immutable/)
      expect(findingsOf(await scene.json('check --live', 2))).toEqual(findingsOf(plan))

      await scene.run('new 1.0.0 --from-plan')
      const podCounts = []
      const watching = setInterval(
        async () =>
          podCounts.push(
            (await scene.get('pods')).items.filter(({ metadata }) => metadata.name.startsWith('web')).length,
          ),
        1000,
      )
      await scene.run('up --from 0.1.0').finally(() => clearInterval(watching))
      expect(Math.min(...podCounts)).toBeGreaterThanOrEqual(3)
      const images = async () =>
        (await scene.get('pods')).items
          .filter(({ metadata }) => metadata.name.startsWith('web'))
          .map(({ spec }) => spec.containers[0].image)
      await eventually(images).toEqual(['app:2', 'app:2', 'app:2'])
      expect(await uids(scene, 'pod/db-0', 'pvc/data-db-0')).toEqual(data)
      expect(await scene.get('secret/login')).toMatchObject({
        type: 'example.com/login',
        data: before['Secret/login'].data,
      })
      expect((await scene.get('services')).items.map(({ spec }) => spec.clusterIP === 'None')).toEqual([
        false,
        true,
      ])
      expect(await scene.get('cm/frozen')).toMatchObject({ immutable: true, data: { a: '2' } })

      await scene.run('rollback')
      expect(await stateOf(scene, kinds)).toEqual(before)
    },
  )

  test('deletions, moves, stored versions and unserved kinds, with the data intact', LONG, async () => {
    const scene = await newScene()
    const group = (name) => `${name}.${scene.namespace}.example.com`
    const crd = (name, versions = ['v1']) => widgetCrd(group(name), { versions })
    const unserving = crd('record', ['v1', 'v1beta1'])
    unserving.spec.versions[1].served = false
    const hook = { annotations: { 'helm.sh/hook': 'pre-install' } }
    const kept = claim('kept', '1Gi', { annotations: { 'helm.sh/resource-policy': 'keep' } })
    scene.chart(
      'app',
      [
        crd('folder'),
        crd('moved'),
        crd('empty'),
        crd('stored', ['v1alpha1']),
        claim('dropped'),
        kept,
        configMap('was-hook', {}, hook),
        widget(`${group('record')}/v1beta1`, 'w'),
      ],
      [crd('record', ['v1', 'v1beta1'])],
    )
    await scene.helm('helm3', 'install app ./app')
    const withData = ['folder', 'moved', 'stored']
    for (const name of withData) await scene.established(`crd/widgets.${group(name)}`)
    await scene.apply(
      withData.map((name) =>
        widget(`${group(name)}/${name === 'stored' ? 'v1alpha1' : 'v1'}`, 'w', { a: '1' }),
      ),
    )
    const survivors = () =>
      uids(scene, ['pvc', ...[...withData, 'record'].map((name) => `widgets.${group(name)}`)].join())
    const before = await survivors()
    scene.chart('definitions', [crd('moved')])
    scene.chart(
      'app',
      [crd('stored'), configMap('was-hook'), widget(`${group('record')}/v1`, 'w')],
      [crd('folder'), unserving],
    )
    scene.helmfile([{ name: 'definitions' }, { name: 'app' }])

    const plan = await scene.json('plan', 2)
    expect(findingsOf(plan)).toEqual([
      `error crd-update widgets.${group('stored')}`,
      'error deletes-data dropped',
      `error deletes-data widgets.${group('folder')}`,
      `error deletes-data widgets.${group('moved')}`,
      'error not-adoptable was-hook',
      `error not-adoptable widgets.${group('moved')}`,
      'error record-unserved-kind app',
    ])
    expect(plan.findings[0].message).toContain(`1 Widget (${scene.namespace}/w)`)
    await paste(
      scene,
      plan.findings.find(({ name }) => name === 'dropped'),
    )
    await scene.run('new 1.0.0 --from-plan')
    await killBefore(scene, 'up --from 0.1.0', ({ url }) => url.includes('/status'))
    await scene.run('up')
    await scene.kubectl(`api-resources --api-group=${group('stored')}`)
    expect(await survivors()).toEqual(before)
    expect((await scene.get(`crd/widgets.${group('stored')}`)).status.storedVersions).toEqual(['v1'])
    expect(await scene.get('secret/shipstep-copy-sh.helm.release.v1.app.v1')).toBeDefined()
    expect(findingsOf(await scene.json('plan'))).toEqual([])
  })
})

test.concurrent('a Secret keeps its data wherever its recreation is killed', LONG, async () => {
  const scene = await newScene()
  scene.project([login('Opaque')])
  await scene.helm('helm', 'install app ./app')
  await scene.patch('secret/login', { data: { own: 'MQ==' } })
  const { data } = await scene.get('secret/login')
  scene.chart('app', [login('example.com/login')])
  scene.module('1.0.0', "remedies: [{ do: 'recreate', kind: 'secret', namespace, name: 'login' }]")
  const killPoints = [
    ['DELETE', /secrets\/login/],
    ['POST', /secrets$/, '"name":"login"'],
    ['PATCH', /secrets\/login$/],
    ['DELETE', /shipstep-copy/],
  ]
  for (const [verb, path, content = ''] of killPoints)
    await killBefore(
      scene,
      'up --from 0.1.0',
      ({ method, url, body }) => method === verb && path.test(url) && body.includes(content),
    )
  await scene.run('up')
  expect(await scene.get('secret/login')).toMatchObject({ type: 'example.com/login', data })
  expect((await scene.get('secrets')).items.filter(({ type }) => type === 'shipstep/copy')).toEqual([])
})

describe.concurrent('what needs a decision still blocks', () => {
  test(
    'a schema that prunes, a shrinking claim, a hand edit, a large record and a dead webhook',
    LONG,
    async () => {
      const scene = await newScene()
      const { namespace: here } = scene
      const group = `${here}.example.com`
      const strict = widgetCrd(group, { fields: ['new', 'used'] })
      strict.spec.versions[0].schema.openAPIV3Schema.properties.spec.required = ['new']
      const nowhere = { service: { namespace: here, name: 'nowhere' } }
      const hooked = (name) => configMap(name, {}, { labels: { hooked: name } })
      scene.chart(
        'app',
        [claim('data', '5Gi'), configMap('edited', { a: '1' }), namespace(`${here}-own`), deployment('d')],
        [widgetCrd(group, { fields: ['old', 'unused', 'used'] })],
      )
      await scene.helm('helm', 'install app ./app --wait')
      await scene.patch('cm/edited', { data: { a: 'drift' } })
      await scene.apply([
        widget(`${group}/v1`, 'w', { old: '90', used: '1' }),
        webhookConfiguration(`${here}-dead`, nowhere),
      ])
      scene.chart(
        'app',
        [
          claim('data', '1Gi'),
          configMap('edited', { a: '2' }),
          service('nowhere', { ports: [{ port: 443 }] }),
          webhookConfiguration(`${here}-new`, nowhere),
          deployment('d', { strategy: { type: 'Recreate' } }),
        ],
        [strict],
      )
      scene.chart('large', [hooked(`${here}-dead`), hooked(`${here}-new`)])
      scene.write('large/junk.bin', randomBytes(900_000).toString('base64'))
      scene.helmfile([{ name: 'app' }, { name: 'large' }])

      await scene.run('new 1.0.0 --from-plan')
      expect(scene.read('upgrades/v1_0_0.ts')).toMatch(/TODO \[crd-drops-data\].*\/\/ \{ do: 'overwrite'/s)
      const untouched = await scene.snapshot()
      const refused = await scene.json('up --from 0.1.0', 1)
      expect(await scene.snapshot()).toEqual(untouched)
      expect(findingsOf(refused)).toEqual(
        [
          'error apply-conflict edited',
          `error crd-drops-data widgets.${group}`,
          'error invalid-object d',
          'error invalid-object data',
          'error record-too-large large',
          `warning crd-invalidates-objects widgets.${group}`,
          `warning webhook-not-ready ${here}-dead`,
          `warning webhook-not-ready ${here}-new`,
          `error deletes-data ${here}-own`,
        ].sort(),
      )
      const finding = (rule, name) => refused.findings.find((it) => it.rule === rule && it.name === name)
      expect(finding('crd-drops-data', `widgets.${group}`).message).toContain('drops .spec.old, which')
      expect(finding('invalid-object', 'data').fix).toContain('Give the chart the live value')
      expect(finding('record-too-large', 'large').message).toContain('junk.bin')

      await paste(scene, finding('invalid-object', 'd'))
      scene.chart(
        'app',
        [
          claim('data', '5Gi'),
          configMap('edited', { a: '2' }),
          deployment('d', { strategy: { type: 'Recreate' } }),
        ],
        [strict],
      )
      scene.write('shipstep.yaml', `remedies:\n${finding('apply-conflict', 'edited').fix.split('\n').at(-1)}`)
      scene.module('1.0.0', `remedies: [{ do: 'keep', kind: 'ns', name: '${here}-own' }]`, 'ts')
      scene.helmfile([{ name: 'app' }])
      await scene.run(`up --from 0.1.0 --accept crd-drops-data=widgets.${group}`)
      expect((await scene.get('cm/edited')).data.a).toBe('2')
      expect((await scene.get(`ns/${here}-own`)).status.phase).toBe('Active')
      expect((await scene.ledger()).runs[0]).toMatchObject({
        operator: expect.any(String),
        accepted: [{ rule: 'crd-drops-data', by: '--accept' }],
      })
    },
  )
})

test.concurrent('the toolkit orphans, patches, runs Jobs, and waits for the Pods that it has scaled away', async () => {
  const scene = await newScene()
  const held = deployment('held')
  held.spec.template.metadata.finalizers = ['example.com/hold']
  await scene.apply([held, deployment('orphaned'), configMap('c', { a: '1' })])
  await eventually(
    async () => (await scene.get('pods'))?.items.filter(({ status }) => status.phase === 'Running').length,
  ).toBe(2)
  const impossible = job('impossible', 'app:1', { namespace: scene.namespace })
  Object.assign(impossible.spec, { activeDeadlineSeconds: 1, parallelism: 0 })
  scene.module(
    '1.0.0',
    `pre: [{ id: 'a', async run({ kube }) {
      const [c, orphaned] = [{ kind: 'cm', namespace, name: 'c' }, { kind: 'deploy', namespace, name: 'orphaned' }]
      await kube.patch(c, [{ op: 'move', from: '/data/a', path: '/data/b' }], { type: 'json' })
      note(await kube.patch(c, [{ op: 'test', path: '/data/b', value: '2' }], { type: 'json' }).catch((error) => error instanceof ApiError && error.status))
      note((await kube.patch(orphaned, { spec: { template: { spec: { containers: [{ name: 'side', image: 'x' }] } }, paused: true } }, { type: 'strategic' })).spec.template.spec.containers.length)
      note((await kube.get(orphaned, { subresource: 'scale' })).kind)
      await kube.delete(orphaned, { orphan: true, wait: true })
      await kube.runJob(${JSON.stringify(job('once', 'app:1', { namespace: scene.namespace }))})
      await kube.runJob(${JSON.stringify(impossible)}).catch((error) => note(error.message.split(':')[0]))
      await kube.scale({ kind: 'deploy', namespace, name: 'held' }, 0, { timeout: '8s' })
    } }]`,
  )
  expect((await scene.run('run 1.0.0 --no-sync', 1)).stderr).toContain('its other Pods did not end')
  expect(scene.notes()).toEqual(['422', '2', 'Scale', `Job ${scene.namespace}/impossible failed`])
  expect((await scene.get('cm/c')).data).toEqual({ b: '1' })
  expect((await scene.get('job/once')).status.succeeded).toBe(1)
  expect(
    (await scene.get('pods')).items.filter(({ metadata }) => metadata.name.startsWith('orphaned')),
  ).toHaveLength(1)
})

test.concurrent(
  'objects can still be applied after their CRD drops a version that was never stored',
  LONG,
  async () => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const applyOwn = (version, spec) =>
      scene.kubectl('apply --server-side -f -', JSON.stringify(widget(`${group}/${version}`, 'own', spec)))
    const chartWith = (versions, ...templates) =>
      scene.chart('app', templates, [widgetCrd(group, { versions })])
    chartWith(['v1', 'v1beta1'], configMap('c'))
    scene.helmfile([{ name: 'app' }])
    await scene.helm('helm', 'install app ./app')
    await applyOwn('v1beta1', { kept: '1', pruned: '1' })
    chartWith(['v1'], configMap('c'))
    expect(findingsOf(await scene.json('plan'))).toEqual([`warning crd-update widgets.${group}`])

    chartWith(['v1', 'v1beta1'], widget(`${group}/v1beta1`, 'charted', { a: '1' }))
    await scene.helm('helm', 'upgrade app ./app')
    chartWith(['v1'], widget(`${group}/v1`, 'charted', { a: '2' }))
    expect(findingsOf(await scene.json('plan', 2))).toContain(`error crd-update widgets.${group}`)
    await scene.run('new 1.0.0 --from-plan')
    await scene.run('up --from 0.1.0')
    await applyOwn('v1', { kept: '2' })
    const specs = async () => (await scene.get(`widgets.v1.${group}`)).items.map(({ spec }) => spec)
    expect(await specs()).toEqual([{ a: '2' }, { kept: '2' }])
  },
)
