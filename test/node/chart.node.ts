import { mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { stringify } from 'yaml'
import { configMap, LARGE } from '../support/objects.ts'
import { lastApplied, ROOT } from '../support/scene.ts'
import { buildImage, IMAGE } from './image.ts'
import { useRealNode } from './machine.ts'
import { PROBED, SERVE, web } from './workloads.ts'

const PLATFORM = {
  'helmfile.yaml': { releases: [{ name: 'app', namespace: 'platform', chart: './app' }] },
  'app/Chart.yaml': { apiVersion: 'v2', name: 'app', version: '1.0.0' },
  'app/templates/web.yaml': web(SERVE, PROBED),
}
const MODULE = `import { defineUpgrade } from 'shipstep'
export default defineUpgrade({ version: '7.0.0', description: 'test', pre: [{ id: 'a', run() {} }], post: [{ id: 'b', run() {} }] })`

const newScene = useRealNode(async (folder, tools) => {
  for (const [name, content] of Object.entries(PLATFORM)) {
    const file = join(folder, 'platform', name)
    mkdirSync(dirname(file), { recursive: true })
    writeFileSync(file, stringify(content))
  }
  return [await buildImage(folder, tools, join(folder, 'platform'))]
})

/** Installs the chart under the Pod Security standard `restricted`, and returns the ledger once its Jobs are complete. */
async function ledgerAfterInstall(scene, values) {
  await scene.kubectl(`label namespace ${scene.namespace} pod-security.kubernetes.io/enforce=restricted`)
  scene.write('values.yaml', { image: IMAGE, backoffLimit: 0, ...values })
  const install = `install shipstep ${ROOT}/charts/shipstep --values=values.yaml --wait=legacy --wait-for-jobs --timeout=20m`
  await scene.helm('helm', install).catch(async (error) => {
    throw new Error(await scene.kubectl('logs --selector=job-name --tail=50'), { cause: error })
  })
  return JSON.parse((await scene.get('configmap/shipstep-ledger')).data['ledger.json'])
}

test('as a plain Job, it repairs an object that is too large', async () => {
  const scene = await newScene()
  await scene.apply(configMap('large', { a: LARGE }))
  expect((await ledgerAfterInstall(scene, { from: '6.1.0' })).version).toBe('6.2.0')
  expect(lastApplied(await scene.get('configmap/large'))).toBeUndefined()
})

test("as Helm hooks, it runs a user's module in two phases", async () => {
  const values = { mode: 'helm-hooks', from: '6.2.0', modules: { 'v7_0_0.ts': MODULE } }
  const { version, runs } = await ledgerAfterInstall(await newScene(), values)
  expect([version, runs.map(({ status }) => status)]).toEqual(['7.0.0', ['succeeded', 'succeeded']])
})

test('with `sync`, it deploys the helmfile of its image, and verifies the Pods', async () => {
  const scene = await newScene()
  const { runs } = await ledgerAfterInstall(scene, { sync: true, clusterRole: 'cluster-admin' })
  expect(runs).toMatchObject([{ status: 'succeeded', health: { wasVerified: true, counts: { healthy: 1 } } }])
  expect((await scene.get('deployment/web', 'platform')).status.availableReplicas).toBe(1)
})
