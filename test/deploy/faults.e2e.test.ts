import { describe, expect, test } from 'vitest'
import { signalChild } from '../../src/util/signal-process.ts'
import { FAULTS, seededRandom, startFaultProxy } from '../support/fault-proxy.ts'
import { killBefore } from '../support/kill.ts'
import { claim, configMap, deployment, secret, selecting, widget, widgetCrd } from '../support/objects.ts'
import { useSharedCluster } from '../support/scene.ts'
import { stateOf } from '../support/states.ts'

const newScene = useSharedCluster('faults')
const isHelms = ({ headers }) => headers['user-agent'].startsWith('Helm/')

/** Helm repeats a request only after a 429, so its own meet no other fault here. */
async function withAFifthFailing(scene, onTestFinished) {
  const random = seededRandom(Number(process.env.SEED ?? 620))
  const proxy = await startFaultProxy(scene, (request) => {
    if (random() >= 0.2) return undefined
    return isHelms(request) ? '429' : FAULTS[Math.floor(random() * FAULTS.length)]
  })
  onTestFinished(proxy.stop)
  return {
    flags: `--request-timeout 3s ${proxy.flag}`,
    faults: () => new Set(proxy.seen.map(({ fault }) => fault)),
  }
}

/** One release whose upgrade has a hand-over, a deletion and a new CRD. */
async function plainUpgrade(scene) {
  scene.project([configMap('changed', { v: '1' }), configMap('removed')])
  await scene.helm('helm3', 'install app ./app')
  await scene.apply(configMap('changed', { hotfix: '1' }))
  const group = `${scene.namespace}.example.com`
  scene.chart('app', [configMap('changed', { v: '2' }), configMap('added')], [widgetCrd(group)])
  return async () => {
    const state = await stateOf(scene, 'configmaps')
    expect(Object.keys(state)).toEqual(['ConfigMap/added', 'ConfigMap/changed'])
    expect(state['ConfigMap/changed'].data).toEqual({ v: '2', hotfix: '1' })
    expect(await scene.get(`crd/widgets.${group}`)).toBeDefined()
  }
}

describe.concurrent('with a fifth of the requests failing', () => {
  test('the plan, the remedies, the upgrade and the rollback end as they do without', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    const login = (type) => ({ ...secret('login', { password: 'correct-horse' }), type })
    const frozen = (a) => ({ ...configMap('frozen', { a }), immutable: true })
    scene.chart('app', [login('Opaque'), frozen('1'), configMap('moved'), configMap('gone'), claim('data')])
    await scene.helm('helm3', 'install app ./app')
    await scene.patch('secret/login', { data: { own: 'MQ==' } })
    scene.chart('app', [
      login('example.com/login'),
      frozen('2'),
      deployment('new', selecting({ app: 'new' })),
    ])
    scene.chart('other', [configMap('moved')])
    scene.helmfile([{ name: 'other' }, { name: 'app' }])
    scene.module(
      '1.0.0',
      `remedies: [
        { do: 'recreate', kind: 'secret', namespace, name: 'login' },
        { do: 'recreate', kind: 'cm', namespace, name: 'frozen' },
        { do: 'adopt', kind: 'cm', namespace, name: 'moved' },
        { do: 'keep', kind: 'pvc', namespace, name: 'data' },
      ]`,
    )
    const now = () => stateOf(scene, 'secrets,configmaps,deployments,pvc')
    const { flags, faults } = await withAFifthFailing(scene, onTestFinished)
    const before = await now()

    const planned = async (more = '') => {
      const { changes, findings, repairs, sync } = await scene.json(`plan --from 0.1.0 --diff ${more}`.trim())
      // A fix names the kubeconfig.
      return { changes, findings: findings.map(({ fix, ...rest }) => rest), repairs, remedies: sync.remedies }
    }
    const plan = await planned()
    expect(plan.remedies).toHaveLength(4)
    expect(await planned(flags)).toEqual(plan)

    await scene.run(`up --from 0.1.0 ${flags}`)
    const upgraded = await now()
    await scene.run(`rollback ${flags}`)
    const claimOf = { 'PersistentVolumeClaim/data': expect.anything() }
    expect(await now()).toEqual({ ...before, ...claimOf })
    expect(faults()).toEqual(new Set([...FAULTS, undefined]))

    await scene.run('up')
    expect(upgraded).toEqual(await now())
    expect(upgraded['Secret/login']).toMatchObject({ type: 'example.com/login', data: { own: 'MQ==' } })
  })

  test('the remedies for a stored version, a release record and a hand edit end as they do without', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const crd = (version) => widgetCrd(group, { versions: [version] })
    scene.chart('app', [crd('v1alpha1'), configMap('edited', { a: '1' })])
    await scene.helm('helm', 'install app ./app')
    await scene.established(`crd/widgets.${group}`)
    const names = [...'abcdefgh']
    const named = (version, name) => widget(`${group}/${version}`, name, { name })
    scene.chart('app', [crd('v1alpha1'), configMap('edited', { a: '1' }), named('v1alpha1', 'a')])
    await scene.helm('helm', 'upgrade app ./app')
    await scene.apply(names.slice(1).map((name) => named('v1alpha1', name)))
    await scene.patch('cm/edited', { data: { a: 'drift', own: '1' } })
    scene.project([configMap('edited', { a: '2' }), named('v1', 'a')], {}, [crd('v1')])
    scene.module(
      '1.0.0',
      `remedies: [
        { do: 'migrate-storage', kind: 'crd', name: 'widgets.${group}' },
        { do: 'keep', kind: 'crd', name: 'widgets.${group}' },
        { do: 'repair-record', kind: 'release', namespace, name: 'app' },
        { do: 'overwrite', kind: 'cm', namespace, name: 'edited' },
      ]`,
    )
    await scene.run(`up --from 0.1.0 ${(await withAFifthFailing(scene, onTestFinished)).flags}`)
    expect((await scene.get(`crd/widgets.${group}`)).status.storedVersions).toEqual(['v1'])
    expect((await scene.get(`widgets.v1.${group}`)).items.map(({ spec }) => spec.name)).toEqual(names)
    expect((await scene.get('cm/edited')).data).toEqual({ a: '2', own: '1' })
    expect(await scene.get('secret/shipstep-copy-sh.helm.release.v1.app.v2')).toBeDefined()
  })

  test('`sync` ends as it does without', async ({ onTestFinished }) => {
    const scene = await newScene()
    const expectUpgraded = await plainUpgrade(scene)
    await scene.run(`sync ${(await withAFifthFailing(scene, onTestFinished)).flags}`)
    await expectUpgraded()
  })
})

test.concurrent('`sync` reaches the same end after a kill at each stage, and after a fault that Helm does not retry', async ({
  onTestFinished,
}) => {
  const scene = await newScene()
  const expectUpgraded = await plainUpgrade(scene)
  const stages = [
    ({ url }) => url.endsWith('/configmaps/changed'),
    ({ url }) => url.includes('/customresourcedefinitions/'),
    (request) => isHelms(request),
  ]
  for (const isFatal of stages) await killBefore(scene, 'sync', isFatal)
  const proxy = await startFaultProxy(scene, (request) =>
    isHelms(request) && request.method === 'PATCH' && request.url.includes('/added') ? '500' : undefined,
  )
  onTestFinished(proxy.stop)
  expect((await scene.run(`sync ${proxy.flag}`, 1)).stderr).toContain('injected')
  await scene.run('sync')
  await expectUpgraded()
})

test.concurrent('a plan that is killed leaves nothing in the cluster, and the next is whole', async ({
  onTestFinished,
}) => {
  const scene = await newScene()
  await plainUpgrade(scene)
  const untouched = await scene.snapshot()
  const proxy = await startFaultProxy(scene, ({ url }) => {
    if (url.includes('/added?') && url.includes('dryRun')) signalChild(running, 'SIGKILL')
  })
  onTestFinished(proxy.stop)
  const running = scene.cli(`plan ${proxy.flag}`, { env: { TMPDIR: scene.folder } })
  expect((await running).signal).toBe('SIGKILL')
  expect(await scene.snapshot()).toEqual(untouched)
  const { changes } = await scene.json('plan')
  expect(changes.map(({ action }) => action).sort()).toEqual(['create', 'create', 'delete', 'update'])
})
