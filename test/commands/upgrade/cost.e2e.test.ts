import { expect, test } from 'vitest'
import { serveChart } from '../../support/chart-server.ts'
import { startFaultProxy } from '../../support/fault-proxy.ts'
import { configMap, deployment, secret, widgetCrd } from '../../support/objects.ts'
import { notingHelm, showing } from '../../support/renders.ts'
import { useCluster } from '../../support/scene.ts'

// A cluster of its own, since any new kind voids every proof. For that reason its tests take turns, too.
const newScene = useCluster()
const many = (prefix, count, data = { v: '1' }) =>
  Array.from({ length: count }, (_, index) => configMap(`${prefix}-${index}`, data))

/** Runs a command, and gives its report with the requests that reached the API server. */
async function requestsOf(scene, args, choose = undefined) {
  const proxy = await startFaultProxy(scene, choose)
  const report = await scene.json(`${args} ${proxy.flag}`).finally(proxy.stop)
  const ofShipstep = proxy.seen.filter(({ headers }) => headers['user-agent'] === 'shipstep')
  const lines = (seen) => seen.map(({ method, url }) => `${method} ${url}`)
  return { report, all: lines(proxy.seen), own: lines(ofShipstep) }
}

async function withIdleRelease(objects, crds = []) {
  const scene = await newScene()
  scene.chart('idle', objects, crds)
  scene.chart('busy', [deployment('busy')])
  scene.helmfile([{ name: 'idle' }, { name: 'busy' }])
  await scene.run('apply')
  await scene.run('apply')
  return scene
}

test('apply reads no object of a release that it skips, and a plan reads them in lists', async () => {
  const scene = await withIdleRelease([...many('idle', 30), deployment('idle-web')])
  const idle = await requestsOf(scene, 'apply --verify')
  expect(idle.report).toMatchObject({ outcome: 'succeeded', changes: [], unchanged: 32 })
  expect(idle.report.steps.at(-1)).toMatchObject({ key: 'verify', status: 'skipped' })
  expect(idle.all.filter((it) => it.includes(`/${scene.namespace}/`) && !it.includes('/secrets'))).toEqual([])

  await scene.kubectl('delete configmap idle-7')
  await scene.patch('cm/idle-9', { data: { v: 'edited' } })
  scene.chart('busy', [deployment('busy', { replicas: 2 })])
  const plan = await requestsOf(scene, 'plan')
  expect(plan.report.drift).toMatchObject([
    { name: 'idle-7', state: 'absent' },
    { name: 'idle-9', state: 'altered' },
  ])
  expect(
    plan.all.filter((it) => it.startsWith('GET') && it.includes(`/${scene.namespace}/configmaps`)),
  ).toHaveLength(1)

  // A user who may not list gets the same plan.
  const refusingLists = ({ url }) => (/configmaps\?/.test(url) ? '403' : undefined)
  expect((await requestsOf(scene, 'plan', refusingLists)).report.drift).toEqual(plan.report.drift)

  const apply = await requestsOf(scene, 'apply')
  expect(apply.report.changes).toMatchObject([{ name: 'busy', action: 'update' }])
  expect(apply.all.filter((it) => /idle-|\/openapi\//.test(it))).toEqual([])
})

test('apply masks the live value of a Secret in a release that it skips', async () => {
  const scene = await withIdleRelease([secret('db', { user: 'somebody' })])
  await scene.patch('secret/db', { stringData: { password: 'rotated-by-hand' } })
  scene.chart('busy', [deployment('busy'), configMap('url', { url: 'db?p=rotated-by-hand' })])
  await scene.run('apply')
  scene.chart('busy', [deployment('busy'), configMap('url', { url: 'db2?p=rotated-by-hand' })])
  const { stdout, stderr } = await scene.run('apply --diff')
  expect(stdout).toContain('db2?p=(masked)')
  expect(stdout + stderr).not.toContain('rotated-by-hand')
})

test('a cached release may have a byte order mark in its crds/', async () => {
  const crd = `\uFEFF${JSON.stringify(widgetCrd('marked.cost.example.com'))}`
  const scene = await withIdleRelease([configMap('idle')], [crd])
  await scene.run('apply')
  expect(await scene.json('plan')).toMatchObject({ changes: [], drift: [] })
})

test('a render reads the file that `set` names before the next helmfile rewrites it', async () => {
  const scene = await newScene()
  const tenants = ['one', 'two', 'three']
  for (const name of tenants) scene.chart(name, [showing(name, '.Values.v | trim')])
  scene.write(
    'tenant.yaml.gotmpl',
    `# {{ exec "sh" (list "-c" (printf "echo %s > own.txt" .Values.name)) }}
releases:
  - {name: {{ .Values.name }}, namespace: ${scene.namespace}, chart: ./{{ .Values.name }}, set: [{name: v, file: own.txt}]}`,
  )
  scene.write('helmfile.yaml', {
    helmfiles: tenants.map((name) => ({ path: 'tenant.yaml.gotmpl', values: [{ name }] })),
  })
  await scene.plainSync()
  expect(await scene.json('plan')).toMatchObject({ changes: [], unchanged: 3 })
})

test('an object that the first page of a crowded namespace lacks is read by itself', async () => {
  const scene = await withIdleRelease(many('zz', 4))
  await scene.apply(many('aa', 130))
  await scene.kubectl('delete configmap zz-2')
  expect((await scene.json('plan')).drift).toMatchObject([{ name: 'zz-2', state: 'absent' }])
})

test("an unchanged release's CRDs are compared again only once somebody has written to them", async () => {
  const [template, copy] = ['template', 'copy'].map((it) => widgetCrd(`${it}.cost.example.com`))
  const scene = await withIdleRelease([template], [copy])
  const crdsReadBy = ({ all }) => all.filter((it) => /^GET .*customresourcedefinitions\//.test(it))
  await scene.run('apply')
  expect(crdsReadBy(await requestsOf(scene, 'plan'))).toEqual([])

  const name = `crd/${template.metadata.name}`
  const edit = [{ op: 'replace', path: '/spec/versions/0/schema/openAPIV3Schema', value: { type: 'object' } }]
  await scene.kubectl(['patch', name, '--type=json', '-p', JSON.stringify(edit)])
  await scene.run('apply')
  expect((await scene.json('plan')).drift).toMatchObject([{ name: template.metadata.name, state: 'altered' }])

  await scene.kubectl(`delete crd/${copy.metadata.name}`)
  await scene.run('apply --force-conflicts')
  expect(await scene.get(`crd/${copy.metadata.name}`)).toBeDefined()
})

test('a chart that mentions the time is cached only while it does not use it', async () => {
  const scene = await newScene()
  const stamp = `{{ if .Values.stamps }}${showing('stamp', 'now | date "2006"')}{{ end }}`
  scene.chart('app', [configMap('app'), stamp])
  const rendersOfPlan = async (stamps) => {
    scene.helmfile([{ name: 'app', values: [{ stamps }] }])
    for (let count = 0; count < 2; count++) await scene.run('apply')
    scene.write('notes', '')
    await scene.run(`plan ${notingHelm(scene)}`)
    return scene.notes()
  }
  expect(await rendersOfPlan(false)).toEqual([])
  expect(await rendersOfPlan(true)).toEqual(['app'])
})

test.for(['helm', 'helm3'])('a render by %s asks the server for its lookups alone', async (helm) => {
  const scene = await newScene()
  await scene.apply(configMap('source', { v: 'found' }))
  const found = '(lookup "v1" "ConfigMap" .Release.Namespace "source").data.v'
  scene.chart('app', [...many('new', 20), showing('first', found), showing('second', found)])
  scene.helmfile([{ name: 'app' }])
  const { report, all, own } = await requestsOf(scene, `plan --diff --helm-binary ${helm}`)
  expect(JSON.stringify(report.changes.filter(({ name }) => name === 'second'))).toContain('found')
  expect(all.filter((it) => /^GET .*\/configmaps\/(new|source)/.test(it))).toHaveLength(1)
  expect(own.filter((it) => /^GET \/(apis|version)(\?|$)/.test(it))).toHaveLength(2)
})

test('a chart in a repository is fetched once for a plan', async ({ onTestFinished }) => {
  const scene = await newScene()
  scene.chart('app', [configMap('app')], [widgetCrd('remote.cost.example.com')])
  const { host, stop, requests } = await serveChart(scene, 'app')
  onTestFinished(stop)
  scene.helmfile([{ name: 'app', chart: 'far/app', version: '1.0.0' }], {
    repositories: [{ name: 'far', url: `http://${host}` }],
  })
  expect((await scene.json('plan')).changes).toHaveLength(2)
  expect(requests.filter((it) => it.endsWith('.tgz'))).toHaveLength(1)
})

test.for(['helm', 'helm3'])('the gate adds no request to the updates of %s', async (helm) => {
  const scene = await newScene()
  scene.env.HELMFILE_HELM_BINARY = helm
  scene.chart('app', many('settings', 10))
  scene.helmfile([{ name: 'app' }])
  await scene.plainSync()
  scene.chart('app', many('settings', 10, { v: '2' }))
  const { own } = await requestsOf(scene, 'apply')
  expect((await scene.get('cm/settings-9')).data).toEqual({ v: '2' })
  expect(own.filter((it) => /^GET .*\/settings-/.test(it))).toEqual([])
  expect(own.filter((it) => it.includes('/openapi/'))).toHaveLength(helm === 'helm3' ? 1 : 0)
})

test.for([
  ['helm', 'edited'],
  ['helm3', 'edited'],
  ['helm', 'deleted'],
])(
  'the gate judges the write of %s anew if its object is %s after Helm has read it',
  async ([helm, fate]) => {
    const scene = await newScene()
    scene.env.HELMFILE_HELM_BINARY = helm
    const withKey = (key) => [{ ...secret('app'), data: { key: btoa(key) } }]
    scene.chart('app', withKey('first-value'))
    scene.helmfile([{ name: 'app' }])
    await scene.plainSync()
    scene.chart('app', withKey('second-value'))
    let hasInterfered = false
    const proxy = await startFaultProxy(scene, async ({ method, url }) => {
      if (hasInterfered || method !== 'PATCH' || !url.includes('/secrets/app') || url.includes('dryRun'))
        return
      hasInterfered = true
      if (fate === 'deleted') await scene.kubectl('delete secret app')
      else
        await scene.patch(
          'secret/app',
          { stringData: { key: 'typed-value' } },
          '--field-manager=kubectl-edit',
        )
    })
    await scene.run(`apply ${proxy.flag}`, fate === 'edited' ? 1 : 0).finally(proxy.stop)
    expect(atob((await scene.get('secret/app')).data.key)).toBe(
      fate === 'edited' ? 'typed-value' : 'second-value',
    )
  },
)
