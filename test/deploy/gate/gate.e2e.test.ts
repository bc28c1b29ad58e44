import { describe, expect, test } from 'vitest'
import { signalChild } from '../../../src/util/signal-process.ts'
import {
  claim,
  configMap,
  failingHook,
  hook,
  kept,
  namespace,
  ownedBy,
  secret,
  shrinkingSet,
  statefulSet,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { eventually, paste, useSharedCluster } from '../../support/scene.ts'
import { findingsOf } from '../../support/states.ts'

// In each test the chart changes after the plan, so that no prediction can help.

const newScene = useSharedCluster('gate')
const HELMS = ['helm', 'helm3']
const names = (objects) => objects.map(({ name }) => name).sort()
const statuses = async (scene) =>
  ((await scene.get('secrets -l owner=helm'))?.items ?? []).map(({ metadata }) => metadata.labels.status)

/** As a hook, it has Helm wait until `endPause`. */
const PAUSE = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'pause' },
  spec: { restartPolicy: 'Never', containers: [{ name: 'c', image: 'c' }] },
}
const endPause = (scene) =>
  scene.patch('pod/pause', { status: { phase: 'Succeeded' } }, '--subresource=status')

async function installed(helm, templates) {
  const scene = await newScene()
  scene.env.HELMFILE_HELM_BINARY = helm
  scene.chart('app', templates)
  await scene.helm(helm, 'install app ./app')
  return scene
}

function syncChangingTo(scene, templates, settings = {}, flags = '') {
  scene.helmfile([{ name: 'app', hooks: scene.chartAfterPlan('app', templates), ...settings }])
  return scene.json(`sync ${flags}`.trim(), 1)
}

describe.concurrent.each(HELMS)('under %s, the gate alone saves the data', (helm) => {
  test('that a chart drops, and later runs are blocked until each object is settled', async () => {
    const group = `dropped.${helm}.example.com`
    const [crd, own] = [widgetCrd(group), namespace(`dropped-${helm}`)]
    const claims = ['again', 'kept', 'accepted', 'gone'].map((name) => claim(name))
    const others = [configMap('owner'), configMap('harmless'), secret('edited', { key: 'chart' })]
    const scene = await installed(helm, [configMap('stays'), ...claims, ...others, crd, own])
    await scene.established(`crd/${crd.metadata.name}`)
    await scene.apply([widget(`${group}/v1`, 'w'), ownedBy(claim('owned'), await scene.get('cm/owner'))])
    await scene.patch('secret/edited', { stringData: { added: 'typed by hand' } })
    scene.chart('later', [configMap('later')])
    scene.helmfile([
      { name: 'app', hooks: scene.chartAfterPlan('app', [configMap('stays'), configMap('surprise')]) },
      { name: 'later' },
    ])

    const report = await scene.json('sync', 1)
    const spared = [
      'accepted',
      'again',
      own.metadata.name,
      'edited',
      'gone',
      'kept',
      'owner',
      crd.metadata.name,
    ]
    const release = `${scene.namespace}/app`
    expect(report).toMatchObject({ outcome: 'failed', spared: spared.map(() => ({ release })) })
    expect(names(report.spared)).toEqual(spared)
    expect(findingsOf(report)).toEqual(spared.map((name) => `error deletes-data ${name}`))
    expect(report.changes.map((it) => [it.action, it.name, it.release]).sort()).toEqual([
      ['create', 'surprise', release],
      ['delete', 'harmless', release],
    ])
    expect(JSON.stringify([report, await scene.ledger()])).not.toMatch(/typed by hand|dHlwZWQ/)
    expect(await scene.alive(`pvc,cm,secrets,widgets.${group}`)).toEqual(
      'accepted again edited gone kept owned owner stays surprise w'.split(' '),
    )
    expect((await scene.get(`ns/${own.metadata.name}`)).status.phase).toBe('Active')
    expect(await statuses(scene)).toEqual(['superseded', 'deployed'])

    scene.chart('app', [configMap('stays'), claim('again'), crd, own, ...others.toSpliced(1, 2)])
    scene.helmfile([{ name: 'app' }])
    await scene.kubectl('delete pvc/gone secret/edited --wait=false')
    const plan = await scene.json('plan', 2)
    expect(findingsOf(plan)).toEqual(['error deletes-data accepted', 'error deletes-data kept'])
    await paste(
      scene,
      plan.findings.find(({ name }) => name === 'kept'),
    )
    const [flag] = /--accept \S+accepted/.exec(JSON.stringify(plan.findings))
    const { changes } = await scene.json(`sync ${flag}`)
    expect(changes).toContainEqual(expect.objectContaining({ action: 'delete', name: 'accepted', release }))
    expect(await scene.alive('pvc')).toEqual(['again', 'kept', 'owned'])
    expect((await scene.ledger()).spared).toEqual([])
  })

  test('that a hook replaces, whatever its keep policy', async () => {
    const scene = await installed(helm, [configMap('c', { v: '1' }), kept(claim('data'))])
    const { uid } = (await scene.get('pvc/data')).metadata
    const report = await syncChangingTo(scene, [configMap('c', { v: '2' }), hook(kept(claim('data')))])
    expect(names(report.spared)).toEqual(['data'])
    expect(report.changes).toEqual([])
    expect((await scene.get('pvc/data')).metadata).toMatchObject({ uid })
    expect(await scene.alive('pvc')).toEqual(['data'])
    expect(await statuses(scene)).toEqual(['deployed', 'failed'])
  })

  test('that an atomic rollback drops, but not a new claim that was never bound', async () => {
    const scene = await installed(helm, [configMap('c')])
    await scene.apply([claim('adopted'), configMap('foreign')])
    scene.chart('app', [configMap('c'), configMap('foreign')])
    // With no controllers, Helm waits in vain for the claims.
    const late = [configMap('c'), configMap('foreign'), claim('adopted'), claim('empty')]
    const report = await syncChangingTo(scene, late, { atomic: true, takeOwnership: true, timeout: 3 })
    expect(names(report.spared)).toEqual(['adopted'])
    expect(await scene.alive('pvc,cm')).toEqual(['adopted', 'c', 'foreign'])
    expect((await statuses(scene)).at(-1)).toBe('deployed')
  })

  test('that an uninstall deletes, which does not wait for it', async () => {
    const scene = await installed(helm, [statefulSet('s'), claim('data')])
    const late = [statefulSet('s', { serviceName: 'other' }), claim('data')]
    const settings = { updateStrategy: 'reinstallIfForbidden', deleteWait: true, deleteTimeout: 3600 }
    expect(names((await syncChangingTo(scene, late, settings)).spared)).toEqual(['data'])
    expect(await scene.alive('pvc,sts')).toEqual(['data', 's'])
    expect(await statuses(scene)).toEqual(['deployed'])
  })

  test('that a scale-down deletes', async () => {
    const scene = await installed(helm, [shrinkingSet('q', 2)])
    await scene.apply([claim('data-q-0'), claim('data-q-1')])
    const { blockers } = await syncChangingTo(scene, [shrinkingSet('q', 1)])
    expect(blockers).toMatchObject([
      { rule: 'deletes-data', message: expect.stringContaining('/data-q-1 (1Gi)') },
    ])
    expect((await scene.get('sts/q')).spec.replicas).toBe(2)
  })

  test('that a new StatefulSet sheds, over the Pods of an old one', async () => {
    const scene = await installed(helm, [configMap('c')])
    await scene.apply([claim('data-q-1'), { ...PAUSE, metadata: { name: 'q-1' } }])
    const { blockers } = await syncChangingTo(scene, [shrinkingSet('q', 1)])
    expect(blockers).toMatchObject([{ message: expect.stringContaining('/data-q-1 (1Gi)') }])
    expect(await scene.alive('sts')).toEqual([])
  })
})

describe.concurrent('the gate', () => {
  test('spares what a failed atomic install has bound, and the next run takes it up', async () => {
    const scene = await newScene()
    scene.project([claim('data'), configMap('c'), failingHook()], { atomic: true, timeout: 3600 })
    const running = scene.json('sync', 1)
    await eventually(() => scene.get('pvc/data')).toBeDefined()
    await scene.patch('pvc/data', { status: { phase: 'Bound' } }, '--subresource=status')
    expect(names((await running).spared)).toEqual(['data'])
    expect(await scene.alive('pvc,cm')).toEqual(['data'])

    scene.chart('app', [claim('data'), configMap('c')])
    await scene.run('sync')
    expect(await statuses(scene)).toEqual(['deployed'])
  })

  test('holds a run to the deletions of its reviewed plan, and a rollback brings the record back', async () => {
    const scene = await installed('helm', [configMap('a'), configMap('b'), configMap('c')])
    scene.chart('app', [configMap('a'), configMap('b')])
    scene.helmfile([{ name: 'app', hooks: scene.chartAfterPlan('app', [configMap('a')]) }])
    scene.write('plan.json', (await scene.run('plan -o json')).stdout)
    const report = await scene.json('sync --plan plan.json', 1)
    expect(findingsOf(report)).toEqual(['error plan-changed b'])
    expect(names(report.spared)).toEqual(['b'])
    expect(await scene.alive('cm')).toEqual(['a', 'b'])

    await scene.run('rollback')
    expect(await scene.alive('cm')).toEqual(['a', 'b', 'c'])
    expect((await scene.ledger()).spared).toEqual([])
  })

  test('holds an accepted scale-down to the claims of the reviewed plan', async () => {
    const scene = await installed('helm', [shrinkingSet('q', 2)])
    await scene.apply([claim('data-q-0'), claim('data-q-1')])
    scene.chart('app', [shrinkingSet('q', 1)])
    scene.helmfile([{ name: 'app', hooks: scene.chartAfterPlan('app', [shrinkingSet('q', 0)]) }])
    scene.write('plan.json', (await scene.run('plan --accept deletes-data=q -o json')).stdout)
    const { blockers } = await scene.json('sync --accept deletes-data=q --plan plan.json', 1)
    expect(blockers).toMatchObject([{ rule: 'plan-changed', message: expect.stringContaining('/data-q-0,') }])
    expect((await scene.get('sts/q')).spec.replicas).toBe(2)
  })

  test('judges a spared object again before it goes, and remembers it beside a namesake', async () => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const far = claim('data', '1Gi', { namespace: 'default' })
    scene.chart('app', [claim('data'), far, widgetCrd(group)])
    await scene.helm('helm', 'install app ./app')
    scene.helmfile([{ name: 'app', hooks: scene.chartAfterPlan('app', [claim('data')]) }])
    scene.write('plan.json', (await scene.run('plan -o json')).stdout)
    await scene.run('sync --plan plan.json', 1)
    expect((await scene.json('plan', 2)).blockers).toMatchObject([{ object: { namespace: 'default' } }])

    await scene.kubectl('delete pvc/data -n default --wait=false')
    expect(names((await scene.json('status')).spared)).toEqual([`widgets.${group}`])
    scene.chart('user', [widget(`${group}/v1`, 'w')])
    scene.helmfile([{ name: 'user' }])
    expect(names((await scene.json('sync', 1)).spared)).toEqual([`widgets.${group}`])
    expect(await scene.alive(`widgets.${group}`)).toEqual(['w'])
  })

  test('spares a new Namespace in which somebody has made a Secret', async () => {
    const scene = await newScene()
    const own = `${scene.namespace}-own`
    scene.project([namespace(own), hook(PAUSE, 'post-install')], { atomic: true })
    const running = scene.json('sync', 1)
    await eventually(() => scene.get('pod/pause')).toBeDefined()
    await scene.kubectl(`create secret generic licence -n ${own} --from-literal=key=value`)
    await scene.patch('pod/pause', { status: { phase: 'Failed' } }, '--subresource=status')
    expect(names((await running).spared)).toEqual([own])
    expect((await scene.get(`ns/${own}`)).status.phase).toBe('Active')
  })

  test('passes a hand edit that the new chart has, as the plan did, and reports all that a hook took', async () => {
    const scene = await installed('helm', [statefulSet('s'), configMap('c', { v: '1' }), configMap('owner')])
    await scene.patch('cm/c', { data: { v: '2' } })
    await scene.apply(ownedBy(claim('owned'), await scene.get('cm/owner')))
    const passing = hook(configMap('owner'), 'pre-upgrade', 'before-hook-creation,hook-succeeded')
    scene.chart('app', [statefulSet('s', { serviceName: 'other' }), configMap('c', { v: '2' }), passing])
    scene.helmfile([{ name: 'app', updateStrategy: 'reinstallIfForbidden' }])
    const { changes } = await scene.json('sync --accept deletes-data=owner')
    expect(changes).toContainEqual(expect.objectContaining({ name: 'owned', action: 'delete' }))
    expect(await scene.alive('sts')).toEqual(['s'])
    expect((await scene.get('cm/c')).data).toEqual({ v: '2' })
  })

  test.each(HELMS)('lets neither %s nor a hook of helmfile write once the lock is taken', async (helm) => {
    const undo = hook(configMap('of-helm'), 'pre-rollback', 'hook-failed')
    const scene = await installed(helm, [configMap('c', { v: '1' }), undo])
    scene.chart('app', [configMap('c', { v: '2' }), undo, hook(PAUSE, 'post-upgrade')])
    const args = ['-n', scene.namespace, 'create', 'cm', 'of-helmfile']
    scene.helmfile([
      { name: 'app', atomic: true, hooks: [{ events: ['postsync'], command: 'kubectl', args }] },
    ])
    const running = scene.run('sync', 1)
    await eventually(() => scene.get('pod/pause')).toBeDefined()
    await scene.patch('lease/shipstep', { spec: { holderIdentity: 'other' } }, '-n', scene.state)
    expect((await running).stderr).toContain('lost its lock')
    expect(await scene.alive('cm')).toEqual(['c'])
    expect((await scene.get('cm/c')).data).toEqual({ v: '2' })
    expect(await statuses(scene)).toEqual(['deployed', 'failed'])
  })

  test('stands before a Helm with a bug, also in a rollback, and answers nobody else', async () => {
    const scene = await installed('helm', [configMap('c')])
    await scene.apply(claim('data'))
    // A STAND-IN for a Helm that deletes at random.
    const buggy = scene.write(
      'buggy-helm',
      `#!/bin/sh
      if [ "$1" = rollback ]; then
        kubectl -n ${scene.namespace} delete pvc data --wait=false
        kubectl delete --raw /api/v1/namespaces/${scene.namespace}/persistentvolumeclaims
        cp "$KUBECONFIG" ${scene.path('gate')}
        kubectl --kubeconfig /dev/null -s "$(kubectl config view -o 'jsonpath={..server}')" get --raw /api >${scene.path('stranger')} 2>&1
      fi
      exec helm "$@"`,
    )
    scene.helmfile([{ name: 'app' }])
    scene.chart('app', [configMap('c', { v: '2' })])
    await scene.run('sync')
    const { stdout, all } = await scene.run(`rollback --helm-binary ${buggy} -o json`, 1)
    expect(names(JSON.parse(stdout).spared)).toEqual(['data'])
    expect(await scene.alive('pvc')).toEqual(['data'])
    expect(scene.read('stranger')).toContain('one run of shipstep')
    const { clusters, users } = JSON.parse(scene.read('gate'))
    expect(users[0].user).toEqual({})
    expect(all).not.toContain(new URL(clusters[0].cluster['proxy-url']).password)
  })

  test.each(HELMS)('lets %s record its failure and delete nothing, once shipstep is killed', async (helm) => {
    const scene = await installed(helm, [configMap('c'), claim('data'), configMap('harmless')])
    scene.helmfile([{ name: 'app', hooks: scene.chartAfterPlan('app', [configMap('c'), hook(PAUSE)]) }])
    const running = scene.cli('sync', { env: { TMPDIR: scene.folder } })
    await eventually(() => scene.get('pod/pause')).toBeDefined()
    signalChild(running, 'SIGKILL')
    await endPause(scene)
    await eventually(() => statuses(scene)).toEqual(['deployed', 'failed'])
    expect(await scene.alive('pvc,cm')).toEqual(['c', 'data', 'harmless'])
  })

  test("takes Helm's waits through, and gets a new credential when the server rejects the last", async () => {
    const scene = await newScene()
    const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }]
    const [first, second] = [
      await scene.userWith('first', { everywhere: rules }),
      await scene.userWith('second', { everywhere: rules }),
    ]
    const apiVersion = 'client.authentication.k8s.io/v1'
    const useToken = (token) =>
      scene.write('credential', JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token } }))
    const exec = { apiVersion, command: 'cat', args: [useToken(first)], interactiveMode: 'Never' }
    scene.env.KUBECONFIG = scene.kubeconfig('plugin', { user: { exec } })
    scene.project([hook(PAUSE), configMap('after')])
    const running = scene.run('sync')
    await eventually(() => scene.get('pod/pause')).toBeDefined()
    useToken(second)
    await scene.kubectl('delete serviceaccount first')
    const whoAmI = ['--kubeconfig', scene.kubeconfig('first', { user: { token: first } }), 'auth', 'whoami']
    await eventually(async () => (await scene.program('kubectl', whoAmI, { reject: false })).failed).toBe(
      true,
    )
    await endPause(scene)
    expect((await running).all).not.toContain(second)
    expect(await scene.alive('cm')).toEqual(['after'])
  })

  test('warns once and passes where it may not see what an object owns, but spares a claim that it cannot read', async () => {
    const scene = await installed('helm', [configMap('a'), configMap('b'), statefulSet('s'), claim('data')])
    await scene.kubectl(`create namespace ${scene.state}`)
    const token = await scene.userWith('deployer', {
      everywhere: [
        {
          apiGroups: ['', 'apps', 'coordination.k8s.io'],
          resources: ['configmaps', 'secrets', 'statefulsets', 'leases'],
          verbs: ['*'],
        },
        { apiGroups: [''], resources: ['persistentvolumeclaims'], verbs: ['get', 'patch', 'delete'] },
      ],
    })
    scene.env.KUBECONFIG = scene.kubeconfig('deployer', { user: { token } })
    scene.chart('app', [statefulSet('s'), claim('data')])
    scene.helmfile([{ name: 'app' }])
    expect(findingsOf(await scene.json('sync'))).toEqual(['warning deletes-data null'])
    expect(await scene.alive('cm')).toEqual([])

    const withdraw = [
      'patch',
      `clusterrole/${scene.namespace}-deployer`,
      `--kubeconfig=${scene.cluster.kubeconfig}`,
    ]
    const patch = ['--type=json', '-p=[{"op":"replace","path":"/rules/1/verbs","value":["delete"]}]']
    const hooks = [
      ...scene.chartAfterPlan('app', [statefulSet('s'), hook(claim('data'))]),
      { events: ['presync'], command: 'kubectl', args: [...withdraw, ...patch] },
    ]
    scene.helmfile([{ name: 'app', hooks }])
    const { blockers } = await scene.json('sync', 1)
    expect(blockers).toMatchObject([{ message: expect.stringContaining('cannot see what it holds') }])
    expect(await scene.alive('pvc')).toEqual(['data'])
  })
})
