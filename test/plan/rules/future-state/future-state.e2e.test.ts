import { describe, expect, test } from 'vitest'
import {
  claim,
  configMap,
  convertingCrd,
  coreObject,
  database,
  deployment,
  hook,
  onClaim,
  onNodePort,
  reading,
  secret,
  service,
  statefulSet,
  widget,
  widgetCrd,
  withImage,
  withPod,
} from '../../../support/objects.ts'
import { eventually, paste, useSharedCluster } from '../../../support/scene.ts'
import { findingsOf } from '../../../support/states.ts'

const newScene = useSharedCluster('future')
const finding = ({ findings }, rule) => findings.find((it) => it.rule === rule)

async function upgrading(was, is, { helm = 'helm', crds = [] } = {}) {
  const scene = await newScene()
  scene.project(was)
  await scene.helm(helm, 'install app ./app')
  scene.chart('app', is, crds)
  return scene
}

describe.concurrent('the plan sees what breaks between objects', () => {
  test('references, in the release and outside it, and its advice clears them', async () => {
    const [web, settings] = [deployment('web'), configMap('settings', { a: '1' })]
    const worker = reading(deployment('worker'), 'configMap', 'early')
    const scene = await upgrading(
      [web, settings, worker, configMap('early')],
      [reading(web, 'secret', 'login', 'signer'), worker, hook(configMap('early'))],
    )
    await scene.apply([
      secret('login', { token: 'not-for-reports' }),
      reading(deployment('own'), 'configMap', 'settings'),
    ])
    const before = await scene.snapshot()
    const blocked = await scene.json('sync', 1)
    expect(findingsOf(blocked)).toEqual(
      ['early', 'settings', 'web'].map((it) => `error broken-reference ${it}`),
    )
    expect(await scene.snapshot()).toEqual(before)
    expect(JSON.stringify(blocked)).not.toContain('not-for-reports')

    await paste(
      scene,
      blocked.findings.find(({ name }) => name === 'settings'),
    )
    await scene.patch('secret/login', { stringData: { signer: 's' } })
    const kept = hook(configMap('early', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }))
    scene.chart('app', [reading(web, 'secret', 'login', 'signer'), worker, kept])
    expect(findingsOf(await scene.json('sync'))).toEqual([])
    expect(await scene.alive('cm')).toEqual(['early', 'settings'])
  })

  test('a conversion whose Service is missing, or is dropped', async () => {
    const scene = await upgrading([service('convert')], [configMap('c')])
    const { namespace } = scene
    const address = { namespace, name: 'convert', port: 80 }
    const [group, other] = [`${namespace}.example.com`, `other.${namespace}.example.com`]
    await scene.apply([widgetCrd(group), convertingCrd(other, address)])
    await scene.established(`crd/widgets.${group}`)
    await scene.apply(widget(`${group}/v1`, 'w'))
    scene.chart('app', [configMap('c')], [convertingCrd(group, { ...address, namespace: 'upstream' })])
    const blocked = await scene.json('sync', 1)
    await scene.kubectl(`delete crd widgets.${other} --wait=false`)
    expect(findingsOf(blocked)).toEqual([
      'error broken-reference convert',
      `error broken-reference widgets.${group}`,
    ])
    expect((await scene.get(`crd/widgets.${group}`)).spec.conversion.strategy).toBe('None')
  })

  test('a selector, an address, a claim, replicas, a rollout and data that is read once', async () => {
    const gate = service('gate', { type: 'LoadBalancer' })
    const files = onClaim(deployment('files'), 'files')
    const reader = reading(deployment('reader'), 'configMap', 'settings')
    const stay = [reader, claim('files')]
    const scene = await upgrading(
      [
        ...stay,
        deployment('web', { replicas: 6 }),
        service('web'),
        gate,
        database('db'),
        files,
        configMap('settings', { a: '1' }),
      ],
      [
        ...stay,
        deployment('web'),
        service('web', { selector: { app: 'web', tier: 'front' } }),
        service('door', gate.spec),
        database('store'),
        withImage(files, 'app:2'),
        configMap('settings', { a: '2' }),
      ],
    )
    await scene.apply(claim('data-db-0'))
    await scene.patch(
      'service/gate',
      { status: { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } } },
      '--subresource=status',
    )
    const plan = await scene.json('plan', 2)
    const warnings = [
      'warning config-not-reloaded settings',
      'warning replicas-reset web',
      'warning rollout-may-hang files',
    ]
    expect(findingsOf(plan)).toEqual([
      'error abandons-claim db',
      'error loses-address gate',
      'error service-loses-pods web',
      ...warnings,
    ])

    await paste(scene, finding(plan, 'replicas-reset'))
    await paste(scene, finding(plan, 'loses-address'))
    await scene.run('sync --accept abandons-claim --accept service-loses-pods')
    await paste(scene, finding(plan, 'config-not-reloaded'))
    expect((await scene.get('deployment/web')).spec.replicas).toBe(6)
    expect(await scene.alive('service')).toEqual(['door', 'gate', 'web'])
    expect(JSON.stringify((await scene.get('deployment/reader')).spec.template)).toContain('restartedAt')
  })

  test.for(['helm3', 'helm'])(
    'a node port that is held, and one that is given up in time, with %s',
    async (helm) => {
      // Below the band from which the server allocates.
      const port = helm === 'helm' ? 30010 : 30020
      const scene = await upgrading(
        [onNodePort('a', port), onNodePort('old', port + 1)],
        [onNodePort('a', port + 2), onNodePort('b', port), onNodePort('new', port + 1)],
        { helm },
      )
      const blocked = await scene.json(`sync --helm-binary ${helm} --accept port-taken`, 1)
      expect(findingsOf(blocked)).toEqual(['error port-taken new'])
      await paste(scene, finding(blocked, 'port-taken'))
      await scene.run(`sync --helm-binary ${helm}`)
      const ports = (await scene.get('service')).items.map(({ spec }) => spec.ports[0].nodePort)
      expect(ports).toEqual([port + 2, port, port + 1])
    },
  )
})

describe.concurrent('the plan asks the API server about the Pods', () => {
  test('Pod Security refuses one, and the server warns of it', async () => {
    const scene = await upgrading(
      [statefulSet('db')],
      [withPod(statefulSet('db'), { hostNetwork: true }), database('fresh')],
    )
    await scene.kubectl(`label namespace ${scene.namespace} pod-security.kubernetes.io/enforce=baseline`)
    const plan = await scene.json('plan', 2)
    expect(findingsOf(plan)).toEqual(['error pod-refused db', 'warning server-warning db'])
    expect(finding(plan, 'pod-refused').message).toContain('hostNetwork=true')
    expect(await scene.alive('pods')).toEqual([])
  })

  test("a quota's terms refuse one, unless the same sync brings the defaults and the class", async () => {
    const limited = withPod(deployment('web'), {}, { resources: { limits: { memory: '64Mi' } } })
    const next = withPod(limited, { initContainers: [{ name: 'prepare', image: 'tools:1' }] })
    const scene = await upgrading([limited], [next])
    const hard = { 'limits.memory': '1Gi' }
    await scene.apply(coreObject('ResourceQuota', 'budget', { hard }))
    // In the place of the quota controller.
    await scene.patch(
      'resourcequota/budget',
      { status: { hard, used: { 'limits.memory': '0' } } },
      '--subresource=status',
    )
    const refusal = async () => finding(JSON.parse((await scene.cli('plan -o json')).stdout), 'pod-refused')
    await eventually(refusal).toMatchObject({
      severity: 'error',
      message: expect.stringContaining('must specify limits.memory for: prepare'),
    })

    const defaults = coreObject('LimitRange', 'defaults', {
      limits: [{ type: 'Container', default: { memory: '64Mi' } }],
    })
    const priority = {
      apiVersion: 'scheduling.k8s.io/v1',
      kind: 'PriorityClass',
      metadata: { name: scene.namespace },
      value: 1,
    }
    scene.chart('app', [withPod(next, { priorityClassName: scene.namespace }), defaults, priority])
    expect((await scene.json('sync')).findings).toEqual([])
    const { spec } = (await scene.get('deployment/web')).spec.template
    await scene.apply({ ...coreObject('Pod', 'real'), spec })
    expect(await scene.alive('pods')).toEqual(['real'])
  })
})
