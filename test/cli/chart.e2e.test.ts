import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { parseAllDocuments } from 'yaml'
import { application, installCrd } from '../argocd/support/setup.ts'
import { configMap, LARGE } from '../support/objects.ts'
import { eventually, lastApplied, ROOT, useCluster } from '../support/scene.ts'

const newScene = useCluster()
const CHART = `${ROOT}/charts/shipstep`

/** No Pod runs here, so this runs a Job's own arguments, with its ServiceAccount's token and its modules. */
async function runJob(scene, job) {
  const { serviceAccountName, containers, volumes } = job.spec.template.spec
  const token = await scene.kubectl(`create token ${serviceAccountName}`)
  const mounted = volumes.find(({ configMap }) => configMap)?.configMap.name
  const files = mounted ? (await scene.get(`cm/${mounted}`)).data : {}
  for (const [name, source] of Object.entries(files)) scene.write(`mounted/${name}`, source)
  const args = containers[0].args.map((arg) => arg.replace('=/upgrades', `=${scene.path('mounted')}`))
  return scene.run(args, 0, { env: { KUBECONFIG: scene.kubeconfig('job', { user: { token } }) } })
}

function ownModules(scene, stepOptions = '') {
  const step = (text) => `{ id: 'a', ${stepOptions} run: () => note('${text}') }`
  scene.module('7.0.0', `pre: [${step('pre')}], post: [${step('post')}]`, 'ts')
  return { 'v7_0_0.ts': scene.read('upgrades/v7_0_0.ts') }
}

const ledgerOf = async (scene) => JSON.parse((await scene.get('cm/shipstep-ledger')).data['ledger.json'])

test('as a plain Job, v6_2_0 runs with the least RBAC, in a Pod that the restricted standard admits', async () => {
  const scene = await newScene()
  await installCrd(scene, 'Application')
  await scene.kubectl(`label namespace ${scene.namespace} pod-security.kubernetes.io/enforce=restricted`)
  await scene.apply(configMap('large', { a: LARGE }), '-n=default')
  await scene.helm('helm', `install shipstep ${CHART} --set=image=shipstep:test,from=6.1.0`)
  const [job] = (await scene.get('jobs')).items
  await scene.apply(
    { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' }, spec: job.spec.template.spec },
    '--dry-run=server',
  )

  await runJob(scene, job)
  expect(lastApplied(await scene.get('cm/large', 'default'))).toBeUndefined()
  expect((await ledgerOf(scene)).version).toBe('6.2.0')
  for (const forbidden of [
    'list secrets -n default',
    'delete configmaps',
    'delete crd',
    'patch deployments',
  ]) {
    const question = `auth can-i ${forbidden} --as=system:serviceaccount:${scene.namespace}:shipstep`
    await expect(scene.kubectl(question)).rejects.toMatchObject({ stdout: 'no' })
  }
})

test("as Helm hooks, a user's module runs around the release, and its permissions go afterwards", async () => {
  const scene = await newScene()
  scene.write('values.yaml', {
    image: 'shipstep:test',
    mode: 'helm-hooks',
    from: '6.2.0',
    modules: ownModules(scene),
  })
  const installing = scene.helm('helm', `install shipstep ${CHART} -f values.yaml`)
  for (const [phase, version] of [
    ['pre', '6.2.0'],
    ['post', '7.0.0'],
  ]) {
    await eventually(() => scene.get(`job/shipstep-${phase}`)).toBeDefined()
    await runJob(scene, await scene.get(`job/shipstep-${phase}`))
    expect((await ledgerOf(scene)).version).toBe(version)
    const now = new Date().toISOString()
    const conditions = ['SuccessCriteriaMet', 'Complete'].map((type) => ({ type, status: 'True' }))
    await scene.patch(
      `job/shipstep-${phase}`,
      { status: { startTime: now, completionTime: now, succeeded: 1, conditions } },
      '--subresource=status',
    )
  }
  await installing
  expect(scene.notes()).toEqual(['pre', 'post'])
  expect(await scene.get(`clusterrolebinding/${scene.namespace}-shipstep`)).toBeUndefined()
})

test('as Argo CD hooks, it does not wait for its own Application, and a repeat writes nothing', async () => {
  const scene = await newScene()
  await installCrd(scene, 'Application')
  await scene.applyServerSide(application('platform'), 'test')
  const extraClusterRules = [
    { apiGroups: ['argoproj.io'], resources: ['applications'], verbs: ['get', 'patch'] },
  ]
  const modules = ownModules(scene, "application: 'platform',")
  scene.write('values.yaml', {
    image: 'shipstep:test',
    mode: 'argocd-hooks',
    from: '6.2.0',
    modules,
    extraClusterRules,
  })
  const install = `install shipstep ${CHART} -f values.yaml`
  await expect(scene.helm('helm3', install)).rejects.toThrow('Set ownApplication')
  await scene.helm('helm3', `${install} --set=ownApplication=platform`)

  const jobs = (await scene.get('jobs')).items.reverse()
  expect(jobs.map(({ metadata }) => metadata.annotations['argocd.argoproj.io/hook'])).toEqual([
    'PreSync',
    'PostSync',
  ])
  for (const job of jobs) await runJob(scene, job)
  const state = await scene.get('configmaps,leases')
  for (const job of jobs) expect((await runJob(scene, job)).stdout).toContain('Nothing to do')
  expect(await scene.get('configmaps,leases')).toEqual(state)
  expect(scene.notes()).toEqual(['pre', 'post'])
})

test("the docs' ApplicationSet gives values that the chart takes", async () => {
  const scene = await newScene()
  const [, text] = /```yaml\n(apiVersion: argoproj.*?)```/s.exec(
    readFileSync(`${ROOT}/docs/in-cluster.md`, 'utf8'),
  )
  scene.write('values.yaml', parseAllDocuments(text)[0].toJS().spec.template.spec.source.helm.valuesObject)
  await scene.helm('helm', `install shipstep ${CHART} -f values.yaml`)
  const [job] = (await scene.get('jobs')).items
  expect((await runJob(scene, job)).stdout).toContain('Upgraded from 6.1.0 to 6.2.0')
})
