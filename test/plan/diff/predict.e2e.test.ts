import { readFileSync, writeFileSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { afterAll, describe, expect, test } from 'vitest'
import { seededRandom, startFaultProxy } from '../../support/fault-proxy.ts'
import {
  configMap,
  deployment,
  hook,
  job,
  secret,
  selecting,
  service,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { useCluster } from '../../support/scene.ts'
import { canonical, findingsOf, stateOf, withFields } from '../../support/states.ts'

const audit = await mkdtemp(join(tmpdir(), 'shipstep-audit-'))
const rules = [{ level: 'Metadata', users: ['admin'], verbs: ['create', 'update', 'patch', 'delete'] }]
writeFileSync(join(audit, 'policy'), JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }))
afterAll(() => rm(audit, { recursive: true }))
const newScene = useCluster([`--audit-policy-file=${audit}/policy`, `--audit-log-path=${audit}/log`])

const writesTo = (scene) =>
  readFileSync(join(audit, 'log'), 'utf8')
    .split('\n')
    .filter((line) => line.includes(`/${scene.namespace}/`) || line.includes(scene.state))
    .map((line) => JSON.parse(line).requestURI)

const optional = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 })
const map = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('1', '2'), {
  noNullPrototype: true,
})
const named = (names, record) =>
  fc.uniqueArray(fc.record({ name: fc.constantFrom(...names), ...record }), { selector: ({ name }) => name })
const container = {
  image: fc.constantFrom('app:1', 'app:2'),
  args: optional(fc.subarray(['-a', '-b'], { minLength: 1 })),
  env: named(['A', 'B', 'C'], { value: fc.constantFrom('1', '2') }),
  imagePullPolicy: optional(fc.constant('Always')),
  livenessProbe: optional(
    fc.record({ tcpSocket: fc.constant({ port: 80 }), periodSeconds: optional(fc.constant(5)) }),
  ),
}
const deploymentSpec = fc.record({
  replicas: optional(fc.integer({ min: 1, max: 3 })),
  revisionHistoryLimit: optional(fc.constant(3)),
  strategy: optional(fc.constant({ type: 'RollingUpdate', rollingUpdate: { maxSurge: 2 } })),
})
const objectAt = (index, group) =>
  optional(
    [
      fc.tuple(map, map).map(([data, labels]) => configMap(`o${index}`, data, { labels })),
      fc
        .tuple(
          deploymentSpec,
          named(['app', 'side'], container).filter(({ length }) => length > 0),
          map,
        )
        .map(([spec, containers, annotations]) => deployment(`o${index}`, spec, containers, { annotations })),
      fc
        .subarray([80, 443, 8080], { minLength: 1 })
        .map((ports) => service(`o${index}`, { ports: ports.map((port) => ({ name: `p${port}`, port })) })),
      map.map((spec) => widget(`${group}/v1`, `o${index}`, spec)),
    ][index % 4],
  )

describe.concurrent('the plan equals what happens, for seeded random changes of a chart', () => {
  test.each([
    ['helm3', 'helm3'],
    ['helm3', 'helm'],
    ['helm', 'helm'],
  ])('from %s to %s', async (old, helm) => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const kinds = `configmaps,deployments,services,widgets.${group}`
    const [first, second] = fc
      .sample(fc.tuple(...Array.from({ length: 60 }, (_, index) => objectAt(index, group))), 2)
      .map((objects) => objects.filter(Boolean))
    const kept = configMap('kept', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } })
    scene.project([...first, kept, configMap('edited', { a: '1', dropped: '1' })], {}, [widgetCrd(group)])
    await scene.helm(old, 'install app ./app')
    await scene.patch('cm/edited', { data: { own: '1' } })
    await scene.apply(configMap('edited', { hotfix: '1' }))
    scene.chart('app', [...second, configMap('edited', { a: '2' })], [widgetCrd(group)])

    const before = await stateOf(scene, kinds)
    const earlierWrites = writesTo(scene).length
    const plan = await scene.json(`plan --diff --helm-binary ${helm}`)
    const writes = writesTo(scene).slice(earlierWrites)
    expect(writes.length).toBeGreaterThan(0)
    expect(writes.filter((uri) => !uri.includes('dryRun=All'))).toEqual([])
    const done = await scene.json(`sync --diff --helm-binary ${helm}`)
    const after = await stateOf(scene, kinds)

    const planned = Object.fromEntries(
      plan.changes.map((change) => [`${change.kind}/${change.name}`, change]),
    )
    for (const key of Object.keys({ ...before, ...after, ...planned })) {
      const { action = 'none', fields = [], certain = true } = planned[key] ?? {}
      expect({ isCertain: certain, existed: key in before, exists: key in after }, key).toEqual({
        isCertain: true,
        existed: action !== 'create',
        exists: action !== 'delete',
      })
      if (key in before && key in after)
        expect(canonical(withFields(before[key], fields)), key).toEqual(canonical(after[key]))
    }
    expect(planned['ConfigMap/kept'].action).toBe('keep')
    const byPath = ({ changes }) =>
      changes.map(({ name, action, fields }) => [name, action, fields.map(({ path }) => path).sort()])
    expect(byPath(done)).toEqual(byPath(plan))
  })
})

describe.concurrent("the render is the sync's own", () => {
  test("stored values, the revision, lookup, later charts' CRDs and the order of the sync's arguments", async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    const facts = {
      stored: '{{ .Values.stored }}',
      revision: '{{ .Release.Revision }}',
      seen: '{{ (lookup "v1" "ConfigMap" .Release.Namespace "facts").kind }}',
      has: '{{ .Capabilities.APIVersions.Has "later.example.com/v1" }}',
      scale: '{{ .Capabilities.APIVersions.Has "apps/v1/Scale" }}',
      order: '{{ .Values.order }}',
    }
    const hook = job('migrate', 'app:1', { annotations: { 'helm.sh/hook': 'pre-rollback,post-upgrade' } })
    scene.chart('app', [
      `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: facts}\ndata: {${Object.entries(facts).map(([key, value]) => `${key}: '${value}'`)}}`,
      hook,
    ])
    scene.chart('app/charts/off', [], [widgetCrd('off.example.com')])
    scene.write('app/charts/off/Chart.yaml', { apiVersion: 'v2', name: 'off', version: '1.0.0' })
    scene.write('app/Chart.yaml', {
      apiVersion: 'v2',
      name: 'app',
      version: '1.0.0',
      dependencies: [{ name: 'off', version: '1.0.0', condition: 'sub' }],
    })
    await scene.helm('helm3', 'install app ./app --set stored=yes,sub=false')
    scene.chart('later', [widget('later.example.com/v1', 'w')], [widgetCrd('later.example.com')])
    const hooks = [{ events: ['presync'], command: 'sh', args: ['-c', 'echo ran >> notes'] }]
    scene.helmfile(
      [{ name: 'app', reuseValues: true, values: [{ order: 'helmfile' }], hooks }, { name: 'later' }],
      { helmDefaults: { skipDeps: true } },
    )
    const flags = `--sync-arg=--values=${scene.write('extra.yaml', { order: 'argument' })}`

    const plan = await scene.json(`plan --diff ${flags}`)
    expect(scene.notes()).toEqual([])
    expect(plan.sync.crds).toEqual(['widgets.later.example.com'])
    expect(plan.sync.hooks).toMatchObject([
      { event: 'presync', name: 'sh' },
      { event: 'post-upgrade', name: 'migrate' },
    ])
    const random = seededRandom(fc.readConfigureGlobal().seed)
    const proxy = await startFaultProxy(scene, () =>
      random() < 0.2 ? ['500', 'reset-before', 'cut-short'][Math.floor(random() * 3)] : undefined,
    )
    onTestFinished(proxy.stop)
    expect((await scene.json(`plan --diff ${flags} ${proxy.flag}`)).changes).toEqual(plan.changes)

    const before = (await stateOf(scene, 'configmaps'))['ConfigMap/facts']
    await scene.run(`sync ${flags} --sync-arg=--no-hooks`)
    const data = {
      stored: 'yes',
      revision: '2',
      seen: 'ConfigMap',
      has: 'true',
      scale: 'true',
      order: 'helmfile',
    }
    expect((await scene.get('cm/facts')).data).toEqual(data)
    expect(withFields(before, plan.changes.find(({ name }) => name === 'facts').fields).data).toEqual(data)
  })
})

describe.concurrent('a reviewed plan', () => {
  const chart = (value, more = []) => [
    '{{ $random := randAlphaNum 20 }}',
    secret('login', { fixed: 'correct-horse', random: '{{ $random }}' }),
    configMap('c', { value, url: 'db://u:correct-horse@db', checksum: '{{ sha256sum $random }}' }),
    ...more,
  ]

  test('shows no Secret, binds the run to its values, and serves again after a failure', async () => {
    const scene = await newScene()
    scene.project([
      secret('login', { fixed: 'old-battery', random: 'x' }),
      configMap('c', { url: 'db://u:old-battery@db' }),
    ])
    await scene.helm('helm', 'install app ./app')
    scene.chart('app', chart('1'))
    scene.chart('second', [configMap('second')])
    const hooks = [{ events: ['presync'], command: 'test', args: ['-e', 'fixed'] }]
    scene.helmfile([{ name: 'app' }, { name: 'second', hooks }])
    const { stdout, all } = await scene.run('plan --from 0.1.0 --diff -o json')
    const plan = JSON.parse(stdout)
    expect(all).not.toMatch(
      new RegExp(
        ['correct-horse', 'old-battery'].flatMap((text) => [text, btoa(text).slice(0, 12)]).join('|'),
      ),
    )
    const fieldsOf = (name) => plan.changes.find((change) => change.name === name).fields
    expect(fieldsOf('login')).toEqual([
      { path: '.data.fixed', volatile: false },
      { path: '.data.random', volatile: true },
    ])
    expect(fieldsOf('c').filter(({ digest }) => digest)).toMatchObject([{ path: '.data.value' }])
    expect(findingsOf(plan)).toEqual(['warning secret-regenerated login'])
    // As PowerShell saves it.
    writeFileSync(scene.path('plan.json'), `\uFEFF${stdout.replaceAll('\n', '\r\n')}`, 'utf16le')
    const UP = 'up --from 0.1.0 --plan plan.json'

    const untouched = await scene.snapshot()
    scene.chart('app', chart('2', [configMap('smuggled')]))
    expect((await scene.json(UP, 1)).blockers.map(({ message }) => message)).toEqual([
      'The run would give .data.value another value than the plan',
      'The run would create it, which the plan lacks',
    ])
    expect((await scene.run(`${UP} --to 1.1.0`, 1)).stderr).toContain('The plan was made from 0.1.0 to 1.0.0')
    scene.write('other.json', JSON.stringify({ ...plan, cluster: { ...plan.cluster, uid: 'other' } }))
    expect((await scene.run('up --from 0.1.0 --plan other.json', 1)).stderr).toContain('another cluster')
    expect(await scene.snapshot()).toEqual(untouched)

    scene.chart('app', chart('1'))
    expect((await scene.run(UP, 1)).stderr).toMatch(/run this again.*shipstep rollback/s)
    scene.write('fixed', '')
    expect(await scene.json(UP)).toMatchObject({ version: '1.0.0' })
  })
})

describe.concurrent('steps', () => {
  test('that say what they clear are refused before any write, and their own writes are in the plan', async () => {
    const scene = await newScene()
    scene.project([deployment('d'), configMap('c', { a: '1' })])
    await scene.helm('helm', 'install app ./app')
    await scene.patch('cm/c', { data: { a: 'drift' } })
    scene.chart('app', [deployment('d', selecting({ app: 'other' })), configMap('c', { a: '2' })])
    const remove = "run: ({ kube }) => kube.delete({ kind: 'deploy', namespace, name: 'd' }, { wait: true })"
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', previewable: true, clears: [{ rule: 'invalid-object', name: 'd' }], ${remove} }]`,
    )

    const untouched = await scene.snapshot()
    const plan = await scene.json('plan --from 0.1.0', 2)
    expect(plan.changes[0]).toMatchObject({ release: null, action: 'delete', name: 'd' })
    expect(plan.blockers).toMatchObject([{ rule: 'apply-conflict' }])
    expect((await scene.json('up --from 0.1.0 --accept apply-conflict', 1)).blockers[0].message).toContain(
      'cannot be accepted',
    )
    expect(await scene.snapshot()).toEqual(untouched)
    await scene.run('up --from 0.1.0 --force-conflicts')
    expect((await scene.get('deploy/d')).spec.selector.matchLabels).toEqual({ app: 'other' })
  })
})

test.concurrent('where the plan depends on an open order, --sync-concurrency keeps to it, and a failure stops it', async () => {
  const scene = await newScene()
  scene.chart('old', [configMap('moving')])
  await scene.helm('helm', 'install old ./old')
  scene.chart('old', [configMap('stays')])
  scene.chart('heir', [configMap('moving')])
  // Side by side, the heir would be first, and the old release would then delete its object.
  const hooks = [{ events: ['presync'], command: 'sh', args: ['-c', 'sleep 1; test -e fixed'] }]
  scene.helmfile([
    { name: 'old', hooks },
    { name: 'heir', takeOwnership: true },
  ])
  await scene.run('sync --sync-concurrency 4', 1)
  expect(await scene.get('secret/sh.helm.release.v1.heir.v1')).toBeUndefined()

  scene.write('fixed', '')
  const { changes, sync } = await scene.json('sync --sync-concurrency 4')
  expect(sync.commands).toEqual([expect.stringContaining('--concurrency=1')])
  expect(changes).toContainEqual(expect.objectContaining({ name: 'moving', action: 'recreate' }))
  expect(await scene.alive('cm')).toEqual(['moving', 'stays'])
})

test.concurrent.each(['helm', 'helm3'])(
  'under %s, a plan file holds for a hook that is named by the revision or the time',
  async (helm) => {
    const scene = await newScene()
    scene.env.HELMFILE_HELM_BINARY = helm
    const hooks = (value) =>
      ['r{{ .Release.Revision }}', 't{{ now | unixEpoch }}'].map((name) =>
        hook(configMap(name, { value }), 'pre-upgrade'),
      )
    scene.chart('app', [configMap('c')])
    scene.helmfile([{ name: 'app' }])
    await scene.helm(helm, 'install app ./app')
    scene.chart('app', [configMap('c'), ...hooks('reviewed')])
    scene.write('plan.json', (await scene.run('plan -o json')).stdout)
    await scene.run('sync --plan plan.json')
    await scene.run('sync --plan plan.json')
    scene.chart('app', [configMap('c'), ...hooks('other')])
    expect((await scene.json('sync --plan plan.json', 1)).blockers).toMatchObject([
      { rule: 'plan-changed' },
      { rule: 'plan-changed' },
    ])
    expect((await scene.alive('cm')).filter((name) => name.startsWith('r'))).toEqual(['r2', 'r3'])
  },
)
