import { once } from 'node:events'
import { createServer } from 'node:https'
import { json } from 'node:stream/consumers'
import { describe, expect, test } from 'vitest'
import { configMap, ownedBy, secret, statefulSet, widget, widgetCrd } from '../support/objects.ts'
import { eventually } from '../support/scene.ts'
import {
  available,
  BRIEFLY,
  GROUP,
  installed,
  messageOf,
  PATIENTLY,
  running,
  setStatus,
  statusesOf,
  useClusterWithPods,
  web,
} from './support.ts'

const newScene = useClusterWithPods()

/** The test plays the operator of the release, which ships the kind Widget in a group of the scene's own. */
async function sceneWithOperator() {
  const scene = await newScene()
  const group = `${scene.namespace}.example.com`
  const crd = widgetCrd(group)
  crd.spec.versions[0].subresources = { status: {} }
  await installed(scene, [crd, configMap('operator', { v: '1' })])
  await scene.established(`crd/widgets.${group}`)
  const setReady = (name, status) =>
    setStatus(scene, `widgets.${group}/${name}`, { conditions: [{ type: 'Ready', status }] })
  const create = async (name, status) => {
    await scene.apply(widget(`${group}/v1`, name))
    await setReady(name, status)
    return scene.get(`widgets.${group}/${name}`)
  }
  /** Upgrades the operator, and does its work once Helm is done. */
  const upgrade = async (flags, work) => {
    scene.chart('app', [crd, configMap('operator', { v: '2' })])
    const wait = ['sh', '-c', 'touch synced; until [ -e operated ]; do sleep 0.2; done']
    scene.helmfile([
      { name: 'app', hooks: [{ events: ['postsync'], command: wait[0], args: wait.slice(1) }] },
    ])
    const run = scene.cli(`apply ${flags} -o json`)
    await eventually(async () => (await scene.get('configmap/operator')).data.v).toBe('2')
    await work()
    scene.write('operated', '')
    return JSON.parse((await run).stdout)
  }
  return { scene, group, create, setReady, upgrade }
}

describe.concurrent('custom resources', () => {
  test("a new operator that breaks somebody else's object fails the deploy, and whatever follows while that is broken", async () => {
    const { scene, group, create, upgrade } = await sceneWithOperator()
    const [main, db] = [await create('main', 'True'), (tag) => running(statefulSet('db'), tag)]
    await scene.apply(ownedBy(db('1'), main))
    await available(scene, 'statefulset/db')
    const report = await upgrade(BRIEFLY, async () => {
      const asOperator = (patch, ...flags) =>
        scene.patch(`widgets.${group}/main`, patch, '--field-manager=operator', ...flags)
      await asOperator({ status: { version: 2 } }, '--subresource=status')
      await asOperator({ spec: { newDefault: true } })
      await scene.apply(ownedBy(db('crash'), main))
    })
    const expected = { 'Widget/main': expect.stringMatching(/healthy|unknown/), 'StatefulSet/db': 'failed' }
    expect([report.outcome, statusesOf(report)]).toEqual(['unhealthy', expected])
    for (const [command, exitCode] of [
      ['apply --verify', 1],
      ['verify', 2],
      ['rollback --verify', 1],
    ])
      expect(statusesOf(await scene.json(`${command} --verify-timeout 1s`, exitCode))).toEqual(expected)
  })

  test('what was broken before, or is made or edited by others meanwhile, fails nothing', async () => {
    const { scene, group, create, setReady, upgrade } = await sceneWithOperator()
    const [broken] = [await create('broken', 'False'), await create('edited', 'True')]
    const report = await upgrade(PATIENTLY, async () => {
      await scene.apply(ownedBy(web('crash'), broken))
      await create('new', 'False')
      await scene.patch(`widgets.${group}/edited`, { spec: { size: 2 } })
      await setReady('edited', 'False')
    })
    expect(report.outcome).toBe('succeeded')
    expect(report.health).toMatchObject([
      { name: 'broken', isOldDamage: true },
      { name: 'edited', status: 'unknown' },
      { name: 'web', isOldDamage: true },
    ])
  })

  test('it says so if there are more objects than it watches', async () => {
    const { scene, group, upgrade } = await sceneWithOperator()
    const kube = await scene.admin()
    const path = `/apis/${group}/v1/namespaces/${scene.namespace}/widgets`
    for (let index = 0; index < 201; index++)
      await kube.request({ method: 'POST', path, body: widget(`${group}/v1`, `w${index}`) })
    const { outcome, health, healthGaps } = await upgrade(PATIENTLY, () => {})
    expect([outcome, health, healthGaps]).toEqual([
      'succeeded',
      [],
      [expect.stringContaining('limit of 200')],
    ])
  })

  test("it follows owners to a Rollout's ReplicaSets and to an operator's own Pods", async () => {
    const scene = await newScene()
    await installed(scene, [widget(`${GROUP}/v1`, 'top')])
    const top = await scene.get(`widgets.${GROUP}/top`)
    await scene.apply(ownedBy(widget(`${GROUP}/v1`, 'set'), top))
    const set = await scene.get(`widgets.${GROUP}/set`)
    const replicaSet = (name, replicas) =>
      ownedBy({ ...web('crash', { replicas }, name), kind: 'ReplicaSet' }, top)
    const pod = (name, restartPolicy) => {
      const spec = { ...web('crash').spec.template.spec, restartPolicy }
      return ownedBy({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec }, set)
    }
    await scene.apply([
      replicaSet('canary', 1),
      replicaSet('old', 0),
      pod('member', 'Always'),
      pod('backup', 'Never'),
    ])
    expect(statusesOf(await scene.json('verify --verify-timeout 8s', 2))).toEqual({
      'Widget/top': 'unknown',
      'ReplicaSet/canary': 'failed',
      'Pod/member': 'failed',
    })
  })

  test('a new object that no controller has seen gets a warning, once another of its kind has a status', async () => {
    const { scene, group, create } = await sceneWithOperator()
    const deploy = async (name) => {
      scene.chart(name, [widget(`${group}/v1`, name)])
      scene.helmfile([{ name }])
      return (await scene.run(`apply ${PATIENTLY}`)).stdout
    }
    expect(await deploy('first')).not.toContain('no controller')
    await create('seen', 'True')
    expect(await deploy('second')).toMatch(
      /Warning: no controller seems to have seen these:\n {2}Widget \S+second/,
    )
  })
})

/** A real webhook server on loopback, which the chart's configurations name. It answers on the path /up alone. */
async function sceneWithWebhook(onTestFinished) {
  const scene = await newScene()
  const tls = scene.loopbackTls()
  const requests = []
  const server = createServer(tls, async (incoming, outgoing) => {
    const { apiVersion, kind, request } = await json(incoming)
    requests.push(request)
    outgoing.statusCode = incoming.url.startsWith('/up') ? 200 : 404
    const response = { uid: request.uid, allowed: request.kind.kind !== 'Secret' }
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ apiVersion, kind, response }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const stop = () => server.close().closeAllConnections()
  onTestFinished(stop)
  const webhook = ({ resource = 'pods', group = '', operation = 'CREATE', path = 'up', ...fields }) => ({
    name: `${resource}.example.com`,
    clientConfig: {
      url: `https://127.0.0.1:${server.address().port}/${path}`,
      caBundle: tls.cert.toString('base64'),
    },
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': scene.namespace } },
    objectSelector: { matchExpressions: [{ key: 'hooked', operator: 'Exists' }] },
    rules: [{ apiGroups: [group], apiVersions: ['v1'], operations: [operation], resources: [resource] }],
    sideEffects: 'None',
    admissionReviewVersions: ['v1'],
    ...fields,
  })
  const configuration = (type, ...webhooks) => ({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${type}WebhookConfiguration`,
    metadata: { name: scene.namespace },
    webhooks: webhooks.map(webhook),
  })
  return { scene, configuration, requests, stop }
}

const QUICKLY = 'apply --verify --settle 2s --verify-timeout 4s'

test.concurrent('a Pod that crashes while a check runs fails the verification', async () => {
  const scene = await newScene()
  await installed(scene, [web('during-check')])
  scene.write('shipstep.yaml', {
    checks: [
      { name: 'slow', run: ['sh', '-c', 'echo began >> notes; until [ -e over ]; do sleep 0.2; done'] },
    ],
  })
  await available(scene, 'deployment/web')
  const run = scene.cli('verify --settle 0 --verify-timeout 10s -o json')
  await eventually(() => scene.notes()).toEqual(['began'])
  await scene.cluster.failPods('app:during-check')
  await eventually(async () => (await scene.get('deployment/web')).status.unavailableReplicas).toBe(1)
  scene.write('over', '')
  expect(statusesOf(JSON.parse((await run).stdout))).toMatchObject({ 'Deployment/web': 'failed' })
})

describe.concurrent('webhooks', () => {
  test('a dry run reaches each sort of webhook, and stores nothing', async ({ onTestFinished }) => {
    const { scene, configuration, requests } = await sceneWithWebhook(onTestFinished)
    await installed(scene, [configMap('note')])
    await scene.apply({ ...widget(`${GROUP}/v1`, 'w'), metadata: { name: 'w', labels: { hooked: 'yes' } } })
    const builtIn = [
      'pods',
      'secrets',
      'services',
      'persistentvolumeclaims',
      'deployments',
      'jobs',
      'ingresses',
    ]
    const groups = { deployments: 'apps', jobs: 'batch', ingresses: 'networking.k8s.io' }
    const ofWidgets = { resource: 'widgets', group: GROUP }
    scene.chart('app', [
      configuration(
        'Validating',
        ...builtIn.map((resource) => ({ resource, group: groups[resource] })),
        ofWidgets,
      ),
      configuration('Mutating', { ...ofWidgets, operation: 'UPDATE' }),
    ])
    const report = await scene.json(`apply ${PATIENTLY} --settle 3s`)
    expect(report.health.map(({ status }) => status)).toEqual(['healthy', 'healthy'])
    expect(new Set(requests.map(({ resource }) => resource.resource))).toEqual(
      new Set([...builtIn, 'widgets']),
    )
    expect(requests.filter(({ dryRun }) => !dryRun)).toEqual([])
    expect(await scene.alive('pods,secrets,services,deployments')).toEqual([])
  })

  test('one that now fails closed fails the deploy, and is rolled back', async ({ onTestFinished }) => {
    const { scene, configuration } = await sceneWithWebhook(onTestFinished)
    await installed(scene, [configuration('Mutating', {})])
    const untrusted = configuration('Mutating', {})
    untrusted.webhooks[0].clientConfig.caBundle = undefined
    scene.chart('app', [untrusted])
    const report = await scene.json(`${QUICKLY} --rollback-on-failure`, 1)
    expect(messageOf(report, scene.namespace)).toMatch(/cannot call its webhook pods.example.com.*\n.*x509/)
    expect(report.outcome).toBe('rolled-back')
    await scene.kubectl('run try --image=app:1 --labels=hooked=yes --dry-run=server')
  })

  test("a deploy of its certificate answers for another release's webhook", async ({ onTestFinished }) => {
    const { scene, configuration, stop } = await sceneWithWebhook(onTestFinished)
    await installed(scene, [configuration('Validating', {})])
    scene.chart('certificate', [secret('tls', { key: 'new' })])
    scene.helmfile([{ name: 'app' }, { name: 'certificate' }])
    const run = scene.cli(`${QUICKLY} --settle 1m -o json`)
    await eventually(() => scene.get('secret/tls')).toBeDefined()
    stop()
    expect(JSON.parse((await run).stdout)).toMatchObject({
      outcome: 'unhealthy',
      health: [{ kind: 'ValidatingWebhookConfiguration', status: 'failed', before: 'healthy' }],
    })
    // With no baseline, a neighbour's webhook is not held against the release.
    expect(
      (await scene.json('verify --settle 0 --release-selector name=certificate --state-namespace none'))
        .health,
    ).toEqual([])
  })

  test('a rule for all cluster-scoped kinds is tried with one, and a user who may not list is told', async ({
    onTestFinished,
  }) => {
    const { scene, configuration } = await sceneWithWebhook(onTestFinished)
    const rules = [
      { apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE'], resources: ['*'], scope: 'Cluster' },
    ]
    const objectSelector = { matchLabels: { hooked: scene.namespace } }
    const wide = { name: 'wide.example.com', path: 'down', rules, objectSelector, namespaceSelector: {} }
    await installed(scene, [configuration('Validating', wide)])
    await eventually(async () => (await scene.cli('verify --settle 0 --verify-timeout 1s')).exitCode).toBe(2)
    const here = [{ apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] }]
    const kubeconfig = scene.kubeconfig('blind', { user: { token: await scene.userWith('blind', { here }) } })
    expect((await scene.json(`verify --settle 0 --kubeconfig ${kubeconfig}`, 1)).outcome).toBe('incomplete')
  })

  test('one that was down before warns, and one that fails open is not judged', async ({
    onTestFinished,
  }) => {
    const { scene, configuration } = await sceneWithWebhook(onTestFinished)
    const twin = { path: 'down', name: 'twin.example.com' }
    await installed(scene, [configuration('Validating', { path: 'down' }, twin)])
    scene.chart('app', [
      configuration('Validating', { path: 'down', timeoutSeconds: 20 }, twin),
      configuration('Mutating', { path: 'down', failurePolicy: 'Ignore' }),
    ])
    expect((await scene.json(QUICKLY)).health).toMatchObject([{ status: 'failed', isOldDamage: true }])
  })
})
