import { cpSync } from 'node:fs'
import { expect, test } from 'vitest'
import {
  annotated,
  budget,
  claim,
  configMap,
  coreObject,
  cronJob,
  database,
  deployment,
  failingHook,
  ingress,
  job,
  labelled,
  listening,
  networkPolicy,
  onClaim,
  resource,
  service,
  serviceTo,
  widgetCrd,
  withImage,
  withPod,
} from '../../../support/objects.ts'
import { useSharedCluster } from '../../../support/scene.ts'
import { findingsOf } from '../../../support/states.ts'

const newScene = useSharedCluster('relations')

const account = (name) =>
  annotated(coreObject('ServiceAccount', name), { 'eks.amazonaws.com/role-arn': 'reader' })
const web = listening(deployment('web', { replicas: 2 }), { http: 8080 })
const [api, files] = [listening(deployment('api'), { http: 8080 }), deployment('files')]

test.concurrent('the plan and `check --against` name each lost relation, and the advice clears them', async () => {
  const scene = await newScene()
  const group = `${scene.namespace}.example.com`
  const [monitor, names] = [
    resource(`${group}/v1`, 'ServiceMonitor', 'watch', { selector: { matchLabels: { team: 'a' } } }),
    { kind: 'ServiceMonitor', plural: 'servicemonitors' },
  ]
  const crd = widgetCrd(group)
  await scene.apply({ ...crd, metadata: { name: `${names.plural}.${group}` }, spec: { ...crd.spec, names } })
  await scene.established(`crd/${names.plural}.${group}`)
  const old = [
    account('old'),
    withPod(web, { serviceAccountName: 'old' }),
    labelled(serviceTo('web', 'http'), { team: 'a' }),
    ingress('door', { 'shop.example.com/': 'web' }),
    api,
    serviceTo('api', 'http'),
    onClaim(files, 'files'),
    claim('files'),
    withImage(database('db'), 'postgres:15'),
    cronJob('nightly'),
  ]
  const onlyWeb = { podSelector: { matchLabels: { app: 'web' } } }
  scene.project(old)
  await scene.run('apply')
  await scene.apply(monitor)
  scene.helmfile([{ name: 'app', chart: './app', skipDeps: true }])
  for (const name of ['app', 'helmfile.yaml'])
    cpSync(scene.path(name), scene.path(`old/${name}`), { recursive: true })

  scene.chart('app', [
    account('new'),
    withPod(web, { serviceAccountName: 'new' }),
    serviceTo('web', 'http'),
    listening(api, { main: 8080 }),
    serviceTo('api', 'http'),
    files,
    claim('files'),
    withImage(database('db'), 'postgres:16'),
    cronJob('nightly', job('nightly', 'app:')),
    networkPolicy('rules', [{ ports: [{ port: 80 }] }], onlyWeb),
    budget('guard', { minAvailable: 2 }),
  ])
  const inBoth = [
    'abandons-claim files',
    'blocks-eviction guard',
    'database-version-change db',
    'invalid-image nightly',
    'loses-cloud-identity web',
    'loses-route door',
    'network-policy-closes-port rules',
    'service-loses-port api',
  ]
  const before = await scene.snapshot()
  const [blocked, offline] = await Promise.all([scene.json('apply', 1), scene.json('check --against old')])
  expect(findingsOf(blocked)).toEqual(
    [...inBoth, 'selector-loses-match web']
      .map((it) => `${/^(abandons|invalid)/.test(it) ? 'error' : 'warning'} ${it}`)
      .sort(),
  )
  expect(findingsOf(offline)).toEqual(inBoth.map((it) => `warning ${it}`))
  expect(
    blocked.findings.filter(({ fix }) => fix.includes('--accept')).map(({ severity }) => severity),
  ).toEqual(['error', 'error'])
  expect(await scene.snapshot()).toEqual(before)

  scene.chart('app', [
    ...old,
    networkPolicy('rules', [{ ports: [{ port: 'http' }] }], onlyWeb),
    budget('guard', { maxUnavailable: 1 }),
  ])
  expect((await scene.json('apply --fail-on warning')).findings).toEqual([])
  expect(await scene.alive('networkpolicies,poddisruptionbudgets')).toEqual(['guard', 'rules'])
})

test.concurrent('the API server evicts no Pod that has two budgets, as the plan has warned', async () => {
  const scene = await newScene()
  const [first, second] = ['first', 'second'].map((name) => budget(name, { maxUnavailable: 1 }))
  scene.project([web, first])
  await scene.plainSync()
  scene.chart('app', [web, first, second])
  expect(findingsOf(await scene.json('apply'))).toEqual(['warning blocks-eviction second'])

  await scene.apply(labelled(coreObject('Pod', 'web-1', web.spec.template.spec), { app: 'web' }))
  await scene.patch('pod/web-1', { status: { phase: 'Running' } }, '--subresource=status')
  const eviction = JSON.stringify(resource('policy/v1', 'Eviction', 'web-1'))
  await expect(
    scene.kubectl(`create --raw /api/v1/namespaces/${scene.namespace}/pods/web-1/eviction -f -`, eviction),
  ).rejects.toThrow('more than one PodDisruptionBudget')
})

test.concurrent('--fail-on warning stops a deploy until the warning is accepted, and never its automatic rollback', async () => {
  const scene = await newScene()
  const door = ingress('door', { 'shop.example.com/': 'web' })
  scene.project([service('web'), files, claim('files'), door])
  await scene.plainSync()
  scene.chart('app', [service('web'), files, claim('files')])
  const [plan, lenient] = await Promise.all([scene.json('plan --fail-on warning', 2), scene.json('plan')])
  expect(plan).toMatchObject({ findings: [{ severity: 'warning' }], blockers: [{ rule: 'loses-route' }] })
  expect(lenient.blockers).toEqual([])
  const { all } = await scene.run('apply --fail-on warning', 1)
  expect(all).toMatch(/Blocker.*loses-route/)
  expect(await scene.alive('ingresses')).toEqual(['door'])

  await scene.run(`apply --fail-on warning ${/--accept \S+(?=\.)/.exec(all)[0]}`)
  expect(await scene.alive('ingresses')).toEqual([])

  // The way back drops the Ingress again, which is a warning, and leaves the claim unmounted as it was.
  scene.chart('app', [
    service('web'),
    onClaim(files, 'files'),
    claim('files'),
    door,
    configMap('c'),
    failingHook(),
  ])
  const failed = await scene.json('apply --fail-on warning --rollback-on-failure --settle 0s', 1)
  expect(findingsOf(failed.rollback)).toEqual(['error abandons-claim files', 'warning loses-route door'])
  expect(await scene.alive('ingresses,configmaps')).toEqual([])
})
