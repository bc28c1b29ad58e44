import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, test } from 'vitest'
import { listAll } from '../../../src/clients/kube/pages.ts'
import { startDaemon } from '../../../src/commands/sandbox/daemon.ts'
import { findTools } from '../../../src/commands/sandbox/tools.ts'
import { configMap, deployment, widgetCrd } from '../../support/objects.ts'
import { ROOT, useCluster } from '../../support/scene.ts'

const newScene = useCluster()
const example = (version) => `run ${version} --no-sync --upgrades ${ROOT}/docs/examples`
const controllerManager = join(await findTools(), 'kube-controller-manager')

/** A STAND-IN for a kubelet or an operator: it gives each object of a kind the status that `statusOf` asks for. */
async function standInFor(scene, kind, statusOf) {
  const kube = await scene.client()
  const resource = (await kube.discover()).named(kind)
  let isRunning = true
  const loop = (async () => {
    for (; isRunning; await sleep(150)) {
      for (const object of await listAll(kube, resource, { namespace: scene.namespace })) {
        const status = statusOf(object)
        if (status)
          await scene
            .patch(`${kind}/${object.metadata.name}`, { status }, '--subresource=status')
            .catch(() => {})
      }
    }
  })()
  return () => {
    isRunning = false
    return loop
  }
}

describe.concurrent('the toolkit', () => {
  test.skipIf(!existsSync(controllerManager))(
    'scales, moves a Secret and restarts, with the real workload controllers',
    async ({ onTestFinished }) => {
      const scene = await newScene('git')
      const flags = `--kubeconfig=${scene.cluster.kubeconfig} --secure-port=0 --leader-elect=false --controllers=deployment,replicaset`
      onTestFinished(startDaemon(controllerManager, flags.split(' ')).stop)
      const ready = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] }
      const isNew = ({ spec, status }) => status.phase !== 'Running' && spec.containers[0].image !== 'broken'
      onTestFinished(await standInFor(scene, 'pod', (pod) => isNew(pod) && ready))
      await scene.apply([deployment('operator'), deployment('server', { replicas: 2 })])
      await scene.kubectl('rollout status deploy/server')
      await scene.kubectl('rollout status deploy/operator')
      await scene.kubectl('create secret generic credentials --from-literal=token=hunter2')
      const pods = async () => (await scene.get('pods')).items.map(({ metadata }) => metadata.name)
      const before = await pods()

      const { all } = await scene.run(example('6.4.0'))
      const after = await pods()
      expect(after).toHaveLength(3)
      expect(after.filter((name) => before.includes(name))).toEqual([])
      expect((await scene.get('secrets')).items).toMatchObject([
        { metadata: { name: 'git-credentials' }, data: { token: btoa('hunter2') } },
      ])
      expect(all).not.toMatch(/hunter2|aHVudGVyMg/)

      await scene.apply(deployment('stuck', {}, [{ name: 'app', image: 'broken' }]))
      scene.module(
        '1.0.0',
        "pre: [{ id: 'a', run: ({ kube }) => kube.restart({ kind: 'deploy', namespace, name: 'stuck' }, { timeout: '2s' }) }]",
      )
      expect((await scene.run('run 1.0.0 --no-sync', 1)).stderr).toContain(
        'Deployment git/stuck did not roll out in 2s',
      )
    },
  )

  test('syncs one release, and steps a custom resource through versions', async ({ onTestFinished }) => {
    const scene = await newScene('db')
    const crd = widgetCrd('db.example.com')
    crd.metadata.name = 'databases.db.example.com'
    crd.spec.names = { kind: 'Database', plural: 'databases' }
    crd.spec.versions[0].subresources = { status: {} }
    await scene.apply(crd)
    await scene.established('crd/databases.db.example.com')
    await scene.apply({
      apiVersion: 'db.example.com/v1',
      kind: 'Database',
      metadata: { name: 'main' },
      spec: { version: 14 },
    })
    for (const name of ['db-operator', 'other']) scene.chart(name, [configMap(name)])
    scene.helmfile([{ name: 'db-operator' }, { name: 'other' }])
    const seen = new Set()
    onTestFinished(
      await standInFor(
        scene,
        'database',
        ({ spec, status }) => seen.add(spec.version) && status?.version !== spec.version && spec,
      ),
    )

    await scene.run(example('6.5.0'))
    expect([...seen]).toEqual([14, 15, 16, 17])
    expect((await scene.get('configmaps')).items.map(({ metadata }) => metadata.name)).toEqual([
      'db-operator',
    ])
  })

  test('takes absence for no error, but a misspelt kind for one; `exec` has no shell and one cluster', async () => {
    const scene = await newScene()
    await scene.seed(120)
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', async run({ kube, exec }) {
      const absent = { kind: 'cm', namespace, name: 'absent' }
      note(JSON.stringify([await kube.get(absent), await kube.patch(absent, {}), await kube.delete(absent)]))
      note(await kube.delete({ apiVersion: 'uninstalled.example.com/v1', kind: 'Thing', name: 'a' }))
      const kinds = []
      for await (const { kind } of kube.list({ kind: 'configmaps', namespace })) kinds.push(kind)
      note(kinds.length + kinds[0])
      note(await exec('echo', ['$HOME; *']))
      note(await exec('kubectl', ['config', 'get-contexts', '-o', 'name']))
      await kube.delete({ kind: 'confgmap', namespace, name: 'c0' })
    } }]`,
    )
    const other = scene.write('other', { contexts: [{ name: 'other', context: { cluster: 'throwaway' } }] })
    const { stderr } = await scene.run('run 1.0.0 --no-sync', 1, {
      env: { KUBECONFIG: `${scene.cluster.kubeconfig}:${other}` },
    })
    expect(scene.notes()).toEqual(['[null,null,false]', 'false', '120ConfigMap', '$HOME; *', 'throwaway'])
    expect(stderr).toContain('The cluster has no kind "confgmap"')
  })
})
