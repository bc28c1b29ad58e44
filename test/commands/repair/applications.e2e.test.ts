import { readFileSync } from 'node:fs'
import { beforeAll, describe, expect, test } from 'vitest'
import { signalChild } from '../../../src/util/signal-process.ts'
import { application, installCrd } from '../../support/argocd/setup.ts'
import { configMap, LARGE } from '../../support/objects.ts'
import { eventually, managers, useCluster } from '../../support/scene.ts'

// No controller runs here: each Application is given the status that one would write.
const newScene = useCluster()
const newSpoke = useCluster()
const UP = 'up --from 0.1.0 --no-sync'
const listing = (app, ...resources) => ({ ...app, status: { resources } })
const lists = (scene, name) => ({ kind: 'ConfigMap', namespace: scene.namespace, name })

beforeAll(async () => {
  const scene = await newScene('argocd')
  for (const kind of ['Application', 'ApplicationSet']) await installCrd(scene, kind)
})

describe.concurrent('who owns it', () => {
  test('only an Application that deploys to this cluster, in the mode that really applies', async () => {
    const scene = await newScene()
    const optOut = { annotations: { 'argocd.argoproj.io/sync-options': 'ServerSideApply=false' } }
    await scene.apply(
      [configMap('a', { a: '1' }), configMap('opted-out', { a: '1' }, optOut), configMap('z', { a: '1' })],
      '--field-manager=argocd-controller',
    )
    await scene.applyServerSide(
      [
        listing(
          application('here', { syncPolicy: { syncOptions: ['ServerSideApply=true'] } }),
          lists(scene, 'a'),
          lists(scene, 'opted-out'),
        ),
        listing(application('there', { destination: { name: 'staging' } }), lists(scene, 'z')),
      ],
      'test',
    )
    const { objects } = await scene.json(`scan -n ${scene.namespace} --threshold 0`, 2)
    expect(
      Object.fromEntries(
        objects.map(({ name, applications, target }) => [
          name,
          [target, ...applications.map(({ mode }) => mode)],
        ]),
      ),
    ).toEqual({
      a: ['argocd-controller', 'server-side'],
      'opted-out': ['argocd-controller', 'client-side'],
      z: [null],
    })
  })

  test('Argo CD may run in another cluster', async () => {
    const [hub, spoke] = [await newScene(), await newSpoke('spoke')]
    await spoke.apply(configMap('c', { a: LARGE }), '--field-manager=argocd-controller')
    await hub.applyServerSide(
      listing(application('app', { destination: { name: 'spoke' } }), lists(spoke, 'c')),
      'test',
    )
    const renamed = readFileSync(hub.cluster.kubeconfig, 'utf8')
      .replaceAll('"throwaway"', '"hub"')
      .replaceAll('"admin"', '"hub"')
    const env = { KUBECONFIG: `${spoke.cluster.kubeconfig}:${spoke.write('hub', renamed)}` }
    await spoke.run('fix --argocd-context hub --argocd-destination spoke --enable-server-side', 0, { env })
    expect(managers(await spoke.get('cm/c'))).toEqual(['argocd-controller/Apply'])
    expect((await hub.get('application/app')).spec.syncPolicy.syncOptions).toEqual(['ServerSideApply=true'])
    expect(await hub.get(`namespace/${spoke.state}`)).toBeUndefined()
  })

  test('a user who may not list Applications changes nothing, unless told the manager', async () => {
    const scene = await newScene()
    await scene.apply(configMap('c', { a: LARGE }))
    const token = await scene.userWith('u', {
      everywhere: [{ apiGroups: ['', 'coordination.k8s.io'], resources: ['*'], verbs: ['*'] }],
    })
    const fix = `fix -n ${scene.namespace} --kubeconfig ${scene.kubeconfig('u', { user: { token } })}`
    expect((await scene.run(fix, 1)).stdout).toContain("Cannot list Argo CD's Applications")
    expect(managers(await scene.get('cm/c'))).toEqual(['kubectl-client-side-apply/Update'])
    await scene.run(`${fix} --manager kubectl`)
  })
})

describe.concurrent('the toolkit', () => {
  test('reports the change to make in Git where a parent would revert it', async () => {
    const scene = await newScene()
    const ownerReferences = [
      { apiVersion: 'argoproj.io/v1alpha1', kind: 'ApplicationSet', name: 'fleet', uid: '1' },
    ]
    const child = { group: 'argoproj.io', kind: 'Application', namespace: scene.namespace, name: 'child' }
    await scene.applyServerSide(
      [
        application('generated', {}, { ownerReferences }),
        application('child'),
        listing(application('root'), child),
      ],
      'test',
    )
    const before = await scene.get('applications')
    scene.module(
      '1.0.0',
      "pre: [{ id: 'a', async run({ argocd }) { for (const name of ['generated', 'child']) note((await argocd.enableServerSideApply(name)).gitChange) } }]",
    )
    await scene.run(UP)
    expect(scene.notes()).toEqual([
      expect.stringContaining(
        `spec.template.spec.syncPolicy.syncOptions of ApplicationSet ${scene.namespace}/fleet`,
      ),
      expect.stringContaining(`in the source of Application ${scene.namespace}/root`),
    ])
    expect(await scene.get('applications')).toEqual(before)
  })

  test('the next run resumes the auto-sync that a killed run has paused', async () => {
    const scene = await newScene()
    const automated = { prune: true, selfHeal: true }
    await scene.applyServerSide(application('paused', { syncPolicy: { automated } }), 'test')
    scene.module(
      '1.0.0',
      "pre: [{ id: 'a', async run({ argocd }) { await argocd.pauseAutoSync('paused'); note('paused'); await forever() } }]",
    )
    const running = scene.cli(UP)
    await eventually(() => scene.notes()).toEqual(['paused'])
    signalChild(running, 'SIGKILL')
    await running
    const policy = async () => (await scene.get('application/paused')).spec.syncPolicy.automated
    expect(await policy()).toBeUndefined()

    await scene.kubectl(`delete lease/shipstep -n ${scene.state}`)
    await scene.run('up --to 0.1.0')
    expect(await policy()).toEqual(automated)
    expect((await scene.ledger()).paused).toEqual([])
  })

  test('a hook neither waits for its own Application nor syncs it', async () => {
    const scene = await newScene()
    await scene.applyServerSide(application('own'), 'test')
    const before = await scene.get('application/own')
    scene.module(
      '1.0.0',
      "pre: [{ id: 'a', application: 'own', run: ({ argocd }) => { note('ran'); return argocd.sync('own') } }]",
    )
    expect((await scene.run(`${UP} --own-application own`, 1)).stderr).toContain('runs this hook')
    expect(scene.notes()).toEqual(['ran'])
    expect(await scene.get('application/own')).toEqual(before)
  })
})
