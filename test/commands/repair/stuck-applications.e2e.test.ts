import semver from 'semver'
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest'
import { parseManifests } from '../../../src/objects/manifests/parse.ts'
import { controllerName, startController, version } from '../../support/argocd/controller.ts'
import { application, commit, growingCrd, refresh } from '../../support/argocd/setup.ts'
import { configMap } from '../../support/objects.ts'
import { eventually, lastApplied, managers, useCluster } from '../../support/scene.ts'

const hasBrokenMigration = semver.satisfies(version ?? '3.3.0', '>=3.1.0 <=3.3.1')

const newScene = useCluster()
const UP = 'up --from 0.1.0 --no-sync'
const create = (scene, spec) =>
  scene.applyServerSide(
    application('app', { destination: { name: 'in-cluster', namespace: scene.namespace }, ...spec }),
    'test',
  )
const statusOf = async (scene) => (await scene.get('application/app')).status ?? {}
const until = (scene, phase) =>
  eventually(async () => (await statusOf(scene)).operationState?.phase).toBe(phase)

describe(controllerName, () => {
  let argocd
  let stop
  let older
  let newer
  let crd
  beforeAll(async () => {
    argocd = await newScene('argocd')
    ;[older, newer] = (await growingCrd(argocd)).map((text) => parseManifests(text, '').manifests[0].manifest)
    crd = `crd/${older.metadata.name}`
    stop = await startController(argocd)
  })
  // `fix` looks at the whole cluster, so nothing of one scenario may be left for the next.
  afterEach(async () => {
    await argocd.cluster.kubectl(['delete', 'applications', '--all', '--all-namespaces'])
    await argocd.kubectl(`delete ${crd} --ignore-not-found`)
  })
  afterAll(() => stop?.())

  const expectUpgraded = async (scene) => {
    expect(await statusOf(scene)).toMatchObject({
      sync: { status: 'Synced' },
      operationState: { phase: 'Succeeded' },
    })
    const live = await scene.get(crd)
    expect(live.spec.versions[0].schema).toEqual(newer.spec.versions[0].schema)
    expect(lastApplied(live)).toBeUndefined()
    expect(managers(live)[0]).toBe('argocd-controller/Apply')
    return live
  }

  test('a client-side Application that is stuck on Too long ends up Synced', async () => {
    const scene = await newScene()
    const source = await commit(scene, { 'crd.yaml': JSON.stringify(older) })
    await create(scene, { source, syncPolicy: { automated: { selfHeal: true }, retry: { limit: 0 } } })
    await until(scene, 'Succeeded')
    await commit(scene, { 'crd.yaml': JSON.stringify(newer) })
    await refresh(scene)
    await until(scene, 'Failed')
    const { operationState } = await statusOf(scene)
    expect(operationState.message).toContain('Too long')

    // Auto-sync has given up, and a change of options does not wake it.
    await scene.patch('application/app', { spec: { syncPolicy: { syncOptions: ['Validate=false'] } } })
    await refresh(scene)
    const idle = await refresh(scene)
    expect(idle.operation).toBeUndefined()
    expect(idle.status.operationState).toEqual(operationState)

    const { stdout } = await scene.run('scan', 2)
    expect(stdout).toMatch(
      new RegExp(
        `${older.metadata.name}.*Application ${scene.namespace}/app \\(client-side\\) +hand over to argocd-controller`,
      ),
    )
    expect(stdout).toContain('- ServerSideApply=true')

    const report = await scene.json('fix --enable-server-side --sync-applications')
    expect(report.applications).toMatchObject([{ application: `${scene.namespace}/app`, outcome: 'done' }])
    expect((await scene.get('application/app')).spec.syncPolicy.syncOptions).toEqual([
      'Validate=false',
      'ServerSideApply=true',
    ])
    expect(JSON.stringify(report.objects)).not.toContain('applies client-side')
    await expectUpgraded(scene)
  })

  test.for([
    ['was never created, and auto-sync has given up', false, { retry: { limit: 0 } }],
    ['is still small, and auto-sync is still retrying', true, {}],
  ])('an Application is found and freed whose object %s', async ([, exists, policy]) => {
    const scene = await newScene()
    const syncPolicy = { automated: {}, ...policy }
    const large = { 'a.yaml': configMap('grown', { v: 'x'.repeat(300_000) }) }
    await create(scene, {
      source: await commit(scene, exists ? { 'a.yaml': configMap('grown', { v: '1' }) } : large),
      syncPolicy,
    })
    if (exists) {
      await until(scene, 'Succeeded')
      await commit(scene, large)
      await scene.kubectl('annotate application/app argocd.argoproj.io/refresh=hard')
    }
    await eventually(async () => (await statusOf(scene)).operationState?.message).toContain('Too long')
    await until(scene, exists ? 'Running' : 'Failed')

    const objects = [{ group: '', kind: 'ConfigMap', namespace: scene.namespace, name: 'grown' }]
    expect((await scene.json('scan', 2)).stuckApplications).toEqual([
      { application: `${scene.namespace}/app`, objects },
    ])
    for (const narrower of ['--kind secret', '-n default', '-l no=such'])
      expect((await scene.json(`scan ${narrower}`)).stuckApplications).toEqual([])
    await scene.run('fix --enable-server-side --sync-applications --sync-timeout 90s')
    expect((await scene.get('cm/grown')).data.v).toHaveLength(300_000)
  })

  test('after a hot-fix by kubectl, a key that Git drops is pruned, and the hot-fix stays', async () => {
    const scene = await newScene()
    const source = await commit(scene, { 'a.yaml': configMap('c', { v: '1', dropped: '1' }) })
    await create(scene, { source })
    await scene.patch('application/app', { operation: { sync: {} } })
    await until(scene, 'Succeeded')
    await scene.apply(configMap('c', { v: '1', dropped: '1', hotfix: '1' }))
    await commit(scene, { 'a.yaml': configMap('c', { v: '2' }) })
    await refresh(scene)
    await scene.run(`fix --threshold 0 -n ${scene.namespace} --enable-server-side --sync-applications`)
    expect((await scene.get('cm/c')).data).toEqual({ v: '2', hotfix: '1' })
  })

  test('no sync is started while a sync window forbids it', async () => {
    const scene = await newScene()
    const syncWindows = [{ kind: 'deny', schedule: '* * * * *', duration: '1h', applications: ['a*'] }]
    await argocd.apply({
      apiVersion: 'argoproj.io/v1alpha1',
      kind: 'AppProject',
      metadata: { name: 'frozen' },
      spec: { syncWindows },
    })
    await create(scene, { project: 'frozen', source: await commit(scene, { 'a.yaml': configMap('c') }) })
    const { stdout } = await scene.run(
      `fix --sync-applications --argocd-application ${scene.namespace}/app`,
      1,
    )
    expect(stdout).toContain('sync windows of project frozen forbid')
    const { operation, status } = await scene.get('application/app')
    expect(operation).toBeUndefined()
    expect(status?.operationState).toBeUndefined()
  })

  test("an Application that is stuck although it applies server-side is freed, and somebody else's label stays", async () => {
    const scene = await newScene()
    await scene.apply({
      ...older,
      metadata: { ...older.metadata, labels: { ...older.metadata.labels, team: 'a' } },
    })
    const source = await commit(scene, { 'crd.yaml': JSON.stringify(newer) })
    const syncOptions = ['ServerSideApply=true']
    await create(scene, { source, syncPolicy: { syncOptions } })
    await refresh(scene)
    if (hasBrokenMigration) {
      await scene.patch('application/app', { operation: { sync: { syncOptions } } })
      await until(scene, 'Failed')
      expect((await statusOf(scene)).operationState.message).toContain('Too long')
    }
    const { objects } = await scene.json('fix --sync-applications')
    expect(objects).toContainEqual(
      expect.objectContaining({
        target: 'argocd-controller',
        atRisk: expect.arrayContaining(['.metadata.labels.team']),
      }),
    )
    expect((await expectUpgraded(scene)).metadata.labels.team).toBe('a')
  })

  test('turning on server-side apply costs no label of a small object either', async () => {
    const scene = await newScene()
    await scene.apply(configMap('small', { v: '1' }, { labels: { team: 'a' } }))
    await create(scene, { source: await commit(scene, { 'a.yaml': configMap('small', { v: '2' }) }) })
    await refresh(scene)
    await scene.run(
      `fix --enable-server-side --sync-applications --argocd-application ${scene.namespace}/app`,
    )
    expect(await scene.get('cm/small')).toMatchObject({
      data: { v: '2' },
      metadata: { labels: { team: 'a' } },
    })
  })

  test('the toolkit is not fooled by an old status, syncs several sources, and passes on why a sync failed', async () => {
    const scene = await newScene()
    const sources = [
      await commit(scene, { 'a.yaml': configMap('a', { v: '1' }) }, 'one'),
      await commit(scene, { 'b.yaml': configMap('b', { v: '1' }) }, 'two'),
    ]
    await create(scene, { sources, syncPolicy: { syncOptions: ['ServerSideApply=true'] } })
    const name = `${scene.namespace}/app`
    const withStep = (call) =>
      scene.module('1.0.0', `pre: [{ id: 'a', run: ({ argocd }) => argocd.${call} }]`)
    withStep(`sync('${name}')`)
    await scene.run('run 1.0.0 --no-sync')
    for (const object of (await scene.get('configmaps')).items)
      expect(managers(object)).toEqual(['argocd-controller/Apply'])

    // The status still says Synced and Healthy, of the commit before this one.
    await commit(scene, { 'b.yaml': configMap('b', { 'not a key': '1' }) }, 'two')
    expect(await statusOf(scene)).toMatchObject({ sync: { status: 'Synced' }, health: { status: 'Healthy' } })
    withStep(`wait('${name}', { timeout: '5s' })`)
    expect((await scene.run(UP, 1)).stderr).toMatch(/did not .* within 5s/)
    withStep(`sync('${name}')`)
    expect((await scene.run(UP, 1)).stderr).toMatch(/failed to sync.*OutOfSync.*last sync Failed.*not a key/s)
  })

  test('a step waits for its Application, pauses it, and is skipped without one', async () => {
    const scene = await newScene()
    const automated = { prune: true }
    await create(scene, {
      source: await commit(scene, { 'a.yaml': configMap('a', { v: '1' }) }),
      syncPolicy: { automated },
    })
    const look = `async ({ kube, argocd }) => {
      await argocd.pauseAutoSync('app')
      note((await kube.get({ kind: 'cm', namespace, name: 'a' })).data.v)
      note((await kube.get({ kind: 'applications', namespace, name: 'app' })).spec.syncPolicy.automated)
    }`
    scene.module(
      '1.0.0',
      `pre: [{ id: 'absent', application: 'ap', run: () => note('ran') }, { id: 'a', application: 'app', run: ${look} }]`,
    )
    const { steps } = await scene.json(`${UP} --argocd-namespace ${scene.namespace}`)
    expect(steps.map(({ status }) => status)).toEqual(['skipped', 'succeeded'])
    expect(scene.notes()).toEqual(['1', 'undefined'])
    expect((await scene.get('application/app')).spec.syncPolicy.automated).toEqual(automated)
  })
})
