import { mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { relative } from 'node:path'
import { expect, test } from 'vitest'
import { parse } from 'yaml'
import { CLI } from '../../src/commands/sandbox/cluster.ts'
import { application, installCrd } from '../support/argocd/setup.ts'
import { layOutImage } from '../support/image.ts'
import { ACTIONLINT } from '../support/install-tools.ts'
import { configMap, LARGE } from '../support/objects.ts'
import { eventually, lastApplied, ROOT, useCluster, useSharedCluster } from '../support/scene.ts'

const newScene = useCluster()
const inOtherCluster = useSharedCluster('fleet')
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

test("the docs' ApplicationSet gives values that the chart takes, and without `sync` its Job says that it has deployed nothing", async () => {
  const scene = await newScene()
  const set = parse(readFileSync(`${ROOT}/docs/examples/application-set.yaml`, 'utf8'))
  scene.write('values.yaml', set.spec.template.spec.source.helm.valuesObject)
  expect((await scene.helm('helm', `template ${CHART} -f values.yaml`)).stdout).toContain('--verify')
  // As under --reuse-values, from a chart that had none of these.
  const absent = ['sync', 'clusterRole', 'defaultNamespace', 'env', 'envFrom'].map((key) => `${key}=null`)
  await scene.helm('helm', `install shipstep ${CHART} -f values.yaml --set=${absent}`)
  const [job] = (await scene.get('jobs')).items
  expect((await runJob(scene, job)).stdout).toContain('recorded 6.2.0. This run deployed nothing')
  expect((await scene.run(`status --state-namespace ${scene.namespace}`)).stdout).toContain(
    '6.2.0, recorded with no sync',
  )
})

test('with `sync`, the Job runs the whole upgrade from what its image holds, under the role that the user names', async () => {
  const scene = await newScene()
  const { root, env, entrypoint } = await layOutImage(scene, 'sync')
  const platform = relative(scene.folder, `${root}/platform`)
  scene.chart(`${platform}/library`, [configMap('of-library')])
  scene.chart(`${platform}/app`, [configMap('c', { colour: '{{ .Values.colour }}' })])
  const dependencies = [{ name: 'library', version: '1.0.0', repository: 'file://../library' }]
  for (const name of ['library', 'app'])
    scene.write(`${platform}/${name}/Chart.yaml`, {
      apiVersion: 'v2',
      name,
      version: '1.0.0',
      ...(name === 'app' && { dependencies }),
    })
  const values = [{ colour: '{{ requiredEnv `COLOUR` }}' }]
  scene.write(`${platform}/helmfile.yaml.gotmpl`, {
    releases: [{ name: 'app', chart: './app', values }],
  })
  scene.write(`${platform}/upgrades/v7_0_0.ts`, ownModules(scene)['v7_0_0.ts'])
  const files = async () => (await scene.program('find', [root, '-printf', '%p %T@\n'])).stdout
  const before = await files()

  /** A path in the Pod leads to its volume's folder, or else into the image. */
  const runPod = async (settings) => {
    scene.write('values.yaml', {
      image: 'platform:7',
      sync: true,
      from: '6.2.0',
      defaultNamespace: scene.namespace,
      env: [{ name: 'COLOUR', value: 'red' }],
      ...settings,
    })
    await scene.helm('helm', `upgrade --install shipstep ${CHART} -f values.yaml`)
    const { spec } = (await scene.get('jobs')).items.find((it) => !it.metadata.deletionTimestamp).spec
      .template
    await scene.apply({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' }, spec }, '--dry-run=server')
    const volumes = mkdtempSync(scene.path('volumes-'))
    for (const { name } of spec.volumes) mkdirSync(`${volumes}/${name}`)
    const KUBECONFIG = scene.kubeconfig('job', {
      user: { token: await scene.kubectl(`create token ${spec.serviceAccountName}`) },
    })
    let result
    for (const {
      command = entrypoint.slice(2),
      args = [],
      workingDir = '/',
      volumeMounts,
      env: own = [],
    } of [...spec.initContainers, ...spec.containers]) {
      const inside = (word) => {
        const mount = volumeMounts.find(({ mountPath }) => word === mountPath)
        return mount ? `${volumes}/${mount.name}` : word.replace(/^\//, `${root}/`)
      }
      const variables = [
        ...Object.entries({ ...env, TMPDIR: '/tmp', PATH: '/usr/local/bin' }),
        ...own.map(({ name, value }) => [name, value]),
      ]
      const [program, ...words] = [...command, ...args].map(inside)
      result = await scene.program(program, words, {
        cwd: inside(workingDir),
        env: { ...Object.fromEntries(variables.map(([name, value]) => [name, inside(value)])), KUBECONFIG },
        reject: false,
        all: true,
      })
    }
    return result
  }
  await scene.kubectl(`label namespace ${scene.namespace} pod-security.kubernetes.io/enforce=restricted`)
  expect(await runPod({})).toMatchObject({ exitCode: 1, all: expect.stringContaining('missing-permission') })
  expect(await runPod({ clusterRole: 'cluster-admin' })).toMatchObject({
    exitCode: 0,
    stdout: expect.stringMatching(/verify .*succeeded.*Upgraded from 6.2.0 to 7.0.0/s),
  })
  expect((await scene.get('cm/c')).data).toEqual({ colour: 'red' })
  expect(await scene.alive('cm')).toEqual(['c', 'of-library', 'shipstep-ledger'])
  const again = await runPod({ clusterRole: 'cluster-admin', env: [{ name: 'COLOUR', value: 'blue' }] })
  expect(again.exitCode).toBe(0)
  expect((await scene.get('cm/c')).data).toEqual({ colour: 'blue' })
  expect(await files()).toBe(before)
  await expect(scene.helm('helm', `template ${CHART} -f values.yaml --set=mode=helm-hooks`)).rejects.toThrow(
    'sync needs the mode job',
  )
})

test("the docs' workflow plans each cluster with an account that only reads, and deploys in stages that stop at a failure", async () => {
  const file = `${ROOT}/docs/examples/fleet.yml`
  const [staging, production] = [await newScene('fleet'), await inOtherCluster('fleet')]
  await staging.program(ACTIONLINT, [file])
  staging.chart('app', [configMap('c', { cluster: '{{ .Values.cluster }}' })])
  const releases = [
    {
      name: 'app',
      namespace: 'fleet',
      chart: './app',
      skipDeps: true,
      values: [{ cluster: '{{ .Environment.Name }}' }],
    },
  ]
  staging.write(
    'helmfile.yaml.gotmpl',
    `environments: {staging: {}, production-eu: {}}\n---\n${JSON.stringify({ releases })}`,
  )
  staging.module('1.1.0', `pre: [{ id: 'a', run() { if (existsSync('broken')) throw new Error('broken') } }]`)
  staging.write('node_modules/.bin/shipstep', `#!/bin/sh\nexec node ${CLI} "$@"`)
  const secrets = {}
  for (const [name, scene] of Object.entries({ staging, 'production-eu': production })) {
    const everywhere = [{ apiGroups: [''], resources: ['configmaps', 'secrets'], verbs: ['get', 'list'] }]
    const user = { token: await scene.userWith('reader', { everywhere }) }
    secrets[name] = readFileSync(scene.cluster.kubeconfig, 'utf8')
    secrets[`${name}-read-only`] = readFileSync(scene.kubeconfig('reader', { user }), 'utf8')
  }

  const stepsPass = async (job, cluster) => {
    const filled = (text) =>
      text.replace(/\$\{\{ (\w+)\.\w+ }}/, (_, context) =>
        context === 'matrix' ? cluster : secrets[filled(job.environment)],
      )
    for (const step of job.steps.filter(({ run }) => run && run !== 'npm ci')) {
      const own = Object.entries({ ...job.env, ...step.env }).map(([key, value]) => [key, filled(value)])
      const env = {
        ...staging.env,
        ...Object.fromEntries(own),
        KUBECONFIG: staging.path('runner'),
        GITHUB_STEP_SUMMARY: 'summary',
        SHIPSTEP_SETTLE: '0',
      }
      if ((await staging.program('bash', ['-eo', 'pipefail', '-c', step.run], { env, reject: false })).failed)
        return false
    }
    return true
  }
  const jobPasses = async (job) => {
    for (const cluster of job.strategy.matrix.cluster.filter((it) => it in secrets))
      if (!(await stepsPass(job, cluster))) return false
    return true
  }
  /** A STAND-IN for GitHub's runner, with two of the clusters. Returns the jobs that have passed. */
  const runWorkflow = async (event) => {
    const passed = []
    for (const [name, job] of Object.entries(parse(readFileSync(file, 'utf8')).jobs)) {
      const isDue = job.needs ? passed.includes(job.needs) : job.if.includes(`'${event}'`)
      if (isDue && (await jobPasses(job))) passed.push(name)
    }
    return passed
  }
  const deployed = () =>
    Promise.all([staging, production].map(async (it) => (await it.get('cm/c'))?.data.cluster))

  expect(await runWorkflow('pull_request')).toEqual(['plan'])
  expect(staging.read('summary').match(/has 1 change and no blocker/g)).toHaveLength(2)
  staging.write('broken', '')
  expect(await runWorkflow('push')).toEqual([])
  expect(await deployed()).toEqual([undefined, undefined])
  rmSync(staging.path('broken'))
  expect(await runWorkflow('push')).toEqual(['staging', 'production'])
  expect(await deployed()).toEqual(['staging', 'production-eu'])
  expect((await production.json('status')).rollback).toMatchObject({
    from: '1.0.0',
    to: '1.1.0',
  })
})
