import { gunzipSync } from 'node:zlib'
import { describe, expect, test } from 'vitest'
import { olderHelm } from '../../support/install-tools.ts'
import { killBefore } from '../../support/kill.ts'
import {
  annotated,
  claim,
  configMap,
  hook,
  job,
  kept,
  namespace,
  ownedBy,
  secret,
  shrinkingSet,
  statefulSet,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { eventually, useSharedCluster } from '../../support/scene.ts'
import { findingsOf } from '../../support/states.ts'
import { startWebhook } from '../../support/webhook.ts'

const newScene = useSharedCluster('losses')
const messageOf = ({ findings }, name) => findings.find((it) => it.name === name).message
const consequences = ({ changes }) =>
  changes.filter(({ causedBy }) => causedBy).map(({ name, causedBy }) => `${name} by ${causedBy.name}`)
const remedies = (...list) =>
  `remedies: [${list.map((it) => it.split(' ')).map(([action, kind, name]) => `{ do: '${action}', kind: '${kind}', namespace, name: '${name}' }`)}]`

describe.concurrent('the plan sees what dies with a change', () => {
  test('through owners and a scale-down, in a sync as in a rollback', async () => {
    const scene = await newScene()
    const crd = widgetCrd(`${scene.namespace}.example.com`, { scope: 'Cluster' })
    const tenant = widget(`${crd.spec.group}/v1`, 'tenant')
    const owners = ['root', 'left', 'right', 'half', 'cycle', 'scratch'].map((name) => configMap(name))
    scene.project([configMap('stays'), shrinkingSet('q', 1)], {}, [crd])
    await scene.helm('helm', 'install app ./app')
    scene.chart('app', [configMap('stays'), shrinkingSet('q', 3), tenant, ...owners])
    await scene.run('sync')
    const cm = Object.fromEntries((await scene.get('cm')).items.map((it) => [it.metadata.name, it]))
    const pod = {
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { name: 'p' },
      spec: { containers: [{ name: 'c', image: 'c' }] },
    }
    await scene.apply([
      ownedBy(configMap('between'), cm.root),
      ownedBy(pod, cm.scratch),
      ownedBy(configMap('loop'), cm.cycle),
    ])
    await scene.patch('cm/cycle', ownedBy({}, await scene.get('cm/loop')))
    const ephemeral = ownedBy(claim('p-tmp'), await scene.get('pod/p'))
    ephemeral.metadata.ownerReferences[0].controller = true
    await scene.apply([
      ownedBy(claim('deep'), await scene.get('cm/between')),
      ownedBy(claim('both'), cm.left, cm.right),
      ownedBy(claim('held'), cm.half, cm.stays),
      ownedBy(claim('circular'), await scene.get('cm/loop')),
      ownedBy(namespace(`${scene.namespace}-tenant`), await scene.get(`widgets.${crd.spec.group}/tenant`)),
      ephemeral,
      ...[0, 1, 2].map((ordinal) => claim(`data-q-${ordinal}`)),
    ])

    const rollback = await scene.json('rollback --dry-run', 2)
    const blocked = ['cycle', 'left', 'q', 'right', 'root', 'tenant'].map(
      (name) => `error deletes-data ${name}`,
    )
    expect(findingsOf(rollback)).toEqual(blocked)
    expect(consequences(rollback).sort()).toEqual([
      'both by left',
      'circular by cycle',
      'data-q-1 by q',
      'data-q-2 by q',
      'deep by root',
      `${scene.namespace}-tenant by tenant`,
    ])

    scene.chart('app', [configMap('stays'), shrinkingSet('q', 1)])
    scene.module('1.0.0', remedies('keep cm left', 'keep cm cycle'))
    const accept = ['statefulset/NS/q', 'cm/NS/root', `widget.${crd.spec.group}/tenant`]
    const flags = accept.map((it) => `--accept deletes-data=${it.replace('NS', scene.namespace)}`)
    const run = await scene.json(`up --from 0.1.0 ${flags.join(' ')}`)
    expect(consequences(run).sort()).toEqual(consequences(rollback).sort().slice(2))
    expect(await scene.alive('cm')).toEqual(['between', 'cycle', 'left', 'loop', 'stays'])
  })

  test("through an Application's finalizer, and in a Secret or ConfigMap that somebody has edited", async () => {
    const scene = await newScene()
    const crd = widgetCrd('argoproj.io', { versions: ['v1alpha1'] })
    crd.metadata.name = 'applications.argoproj.io'
    crd.spec.names = { kind: 'Application', plural: 'applications' }
    const here = (kind, name, group = undefined) => ({ group, kind, name, namespace: scene.namespace })
    const volume = (name) => here('PersistentVolumeClaim', name)
    const application = (
      name,
      resources,
      { server = 'https://kubernetes.default.svc', suffix = '' } = {},
    ) => ({
      apiVersion: 'argoproj.io/v1alpha1',
      kind: 'Application',
      metadata: {
        name,
        finalizers: suffix === null ? [] : [`resources-finalizer.argocd.argoproj.io${suffix}`],
      },
      spec: { destination: { server } },
      status: { resources },
    })
    const option = (name, value) => annotated(claim(name), { 'argocd.argoproj.io/sync-options': value })
    scene.chart(
      'app',
      [
        application('parent', [
          here('Application', 'child', 'argoproj.io'),
          volume('safe'),
          volume('absent'),
        ]),
        application('remote', [volume('far')], { server: 'https://elsewhere.example.com' }),
        application('unfinalized', [volume('data')], { suffix: null }),
        ...['edited', 'operated', 'same'].map((name) => configMap(name, { key: 'chart' })),
        ...['unique', 'renamed', 'copied'].map((name) => secret(name, { key: `value of ${name}` })),
      ],
      [crd],
    )
    await scene.helm('helm3', 'install app ./app')
    await scene.apply([
      application('child', [volume('data'), volume('kept')], { suffix: '/background' }),
      option('data', 'Prune=false'),
      option('safe', 'Delete=false'),
      kept(claim('kept')),
      secret('own', { password: 'value of copied' }),
    ])
    await scene.patch('cm/edited', { data: { added: 'by hand' } })
    await scene.patch('cm/operated', { data: { key: 'state' } }, '--field-manager=operator')
    await scene.applyServerSide(configMap('same', { key: 'chart' }), 'kubectl')
    scene.chart('app', [secret('new-name', { key: 'value of renamed' })])
    scene.helmfile([{ name: 'app' }])

    const plan = await scene.json('plan', 2)
    expect(findingsOf(plan)).toEqual([
      ...['edited', 'parent', 'remote'].map((name) => `error deletes-data ${name}`),
      ...['operated', 'unique'].map((name) => `warning deletes-data ${name}`),
      'warning not-followed remote',
    ])
    expect(consequences(plan).sort()).toEqual(['child by parent', 'data by parent', 'far by remote'])
    expect(plan.changes.filter(({ action }) => action === 'keep').map(({ name }) => name)).toEqual([
      'safe',
      'kept',
    ])
    expect(messageOf(plan, 'edited')).toContain('what "kubectl-patch" has put in added')
    expect(JSON.stringify(plan)).not.toContain('value of unique')
  })

  test.each(['helm', 'helm3'])('through hooks, and a hook that is left over, under %s', async (helm) => {
    const scene = await newScene()
    scene.env.HELMFILE_HELM_BINARY = helm
    const leftovers = [
      hook(job('left'), 'pre-upgrade', 'hook-succeeded'),
      hook(configMap('left-cm'), 'pre-upgrade', 'hook-failed'),
    ]
    const routine = hook(configMap('routine', { a: '1' }))
    scene.project([kept(claim('turned')), hook(claim('always')), hook(claim('once'), 'pre-install'), routine])
    await scene.helm(helm, 'install app ./app')
    await scene.applyServerSide(leftovers, 'helm')
    const passing = hook(claim('scratch'), 'pre-upgrade', 'hook-succeeded')
    const claims = [
      hook(kept(claim('turned'))),
      hook(claim('always')),
      hook(claim('once'), 'pre-install'),
      passing,
    ]
    scene.chart('app', [...claims, routine, ...leftovers])
    scene.module('1.0.0', remedies('keep pvc turned'))

    const plan = await scene.json('plan --from 0.1.0 --accept hook-exists', 2)
    expect(findingsOf(plan)).toEqual([
      'error deletes-data always',
      'error deletes-data turned',
      'error hook-exists left',
      ...(helm === 'helm3' ? ['error hook-exists left-cm'] : []),
      'warning deletes-data scratch',
    ])
    // Helm 4 would skip the Job, which somebody may accept. Helm 3 would fail.
    expect(plan.blockers.filter(({ rule }) => rule === 'hook-exists')).toHaveLength(helm === 'helm3' ? 2 : 0)
    expect(plan.sync.unmatchedRemedies).toMatchObject([{ do: 'keep', name: 'turned' }])
    expect(plan.changes.map(({ action, name }) => `${action} ${name}`).sort()).toEqual([
      'recreate always',
      'recreate turned',
    ])

    scene.chart('app', [claim('turned'), routine, ...leftovers])
    scene.module('1.0.0', remedies('recreate job left', 'recreate cm left-cm'))
    const { uid } = (await scene.get('job/left')).metadata
    const running = scene.json('up --from 0.1.0')
    await eventually(async () => ((await scene.get('job/left'))?.metadata.uid ?? uid) !== uid).toBe(true)
    const [now, condition] = [
      new Date().toISOString().replace(/\..*/, 'Z'),
      (type) => ({ type, status: 'True' }),
    ]
    const status = {
      startTime: now,
      completionTime: now,
      succeeded: 1,
      conditions: ['SuccessCriteriaMet', 'Complete'].map(condition),
    }
    await scene.patch('job/left', { status }, '--subresource=status')
    const release = `${scene.namespace}/app`
    expect((await running).changes).toEqual(
      expect.arrayContaining([
        expect.objectContaining({ action: 'delete', name: 'left', release }),
        expect.objectContaining({ action: 'recreate', name: 'routine', release }),
      ]),
    )
  })

  test('in a CRD that a built-in object owns, in applied stringData, and in a Namespace around what is kept', async () => {
    const scene = await newScene()
    const name = `${scene.namespace}-own`
    const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name } }
    scene.chart('app', [role, secret('login', { user: 'app' })])
    scene.chart('gone', [namespace(name), kept(claim('data', '1Gi', { namespace: name }))])
    for (const release of ['app', 'gone']) await scene.helm('helm', `install ${release} ./${release}`)
    await scene.apply(ownedBy(widgetCrd(`${name}.example.com`), await scene.get(`clusterrole/${name}`)))
    await scene.established(`crd/widgets.${name}.example.com`)
    await scene.apply(widget(`${name}.example.com/v1`, 'w'))
    await scene.applyServerSide(secret('login', { licence: 'the only copy' }), 'kubectl')
    scene.chart('app', [])
    scene.helmfile([{ name: 'app' }, { name: 'gone', installed: false }])
    const { blockers } = await scene.json('plan', 2)
    expect(blockers.map(({ object }) => object.kind).sort()).toEqual(['ClusterRole', 'Namespace', 'Secret'])
  })

  test('a changed apiVersion under Helm 4.0, which `keep` survives', async () => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    scene.project([widget(`${group}/v1beta1`, 'w')], {}, [widgetCrd(group, { versions: ['v1', 'v1beta1'] })])
    await scene.helm('helm', 'install app ./app')
    const uid = async () => (await scene.get(`widgets.${group}/w`)).metadata.uid
    const before = await uid()
    scene.chart('app', [widget(`${group}/v1`, 'w')])
    const old = `--helm-binary ${olderHelm('4.0.5')}`
    expect((await scene.json(`plan ${old}`, 2)).blockers).toMatchObject([
      { rule: 'deletes-data', fix: expect.stringContaining('4.1.1') },
    ])
    scene.module('1.0.0', remedies(`keep widgets.${group} w`))
    await scene.run(`up --from 0.1.0 ${old}`)
    expect(await uid()).toBe(before)
  })

  test('a release that only `needs` bring in, one that two files hold, and an object that two releases render', async () => {
    const scene = await newScene()
    const shared = (name, data) => [configMap(name, data), configMap('same')]
    scene.chart('db', [claim('needed')])
    scene.chart('twice', [`{{ if .Values.disk }}\n${JSON.stringify(claim('phased'))}\n{{ end }}`])
    await scene.helm('helm', 'install db ./db')
    await scene.helm('helm', 'install twice ./twice --set disk=true')
    scene.chart('db', [])
    scene.chart('a', [...shared('pruned', { a: '1' }), configMap('refused')])
    scene.chart('b', shared('pruned', { b: '1' }))
    scene.chart('c', [configMap('refused')])
    const releases = [
      { name: 'db', condition: 'db.enabled' },
      { name: 'a', needs: ['db'] },
      { name: 'b', needs: ['a'], takeOwnership: true },
      { name: 'c', needs: ['a'] },
      { name: 'twice' },
    ]
    scene.helmfile(releases, { values: [{ db: { enabled: false } }] }, 'helmfile.d/1.yaml')
    scene.helmfile([{ name: 'twice', values: [{ disk: true }] }], {}, 'helmfile.d/2.yaml')
    expect(findingsOf(await scene.json('plan --include-needs', 2))).toEqual([
      'error deletes-data needed',
      'error deletes-data phased',
      'error shared-object pruned',
      'error shared-object refused',
      'error shared-object twice',
      'warning drops-stored-value twice',
      'warning shared-object same',
    ])
  })
})

describe.concurrent("shipstep's own work does no harm", () => {
  test("crds/ leaves another release's CRD alone and downgrades none, and a hand edit is not reverted in silence", async () => {
    const scene = await newScene()
    const group = (name) => `${name}.${scene.namespace}.example.com`
    const crd = (name, options = {}) => widgetCrd(group(name), options)
    scene.chart('operator', [kept(crd('foreign', { fields: ['a', 'b'] }))])
    await scene.helm('helm', 'install operator ./operator')
    const templates = (size) => [widget(`${group('gates')}/v1`, 'g', { size }), configMap('c', { size })]
    scene.project(templates('1'), {}, [crd('gates'), crd('older')])
    await scene.helm('helm3', 'install app ./app')
    await scene.apply([...templates('5'), crd('older', { versions: ['v1', 'v2'] })])
    scene.chart('app', templates('1'), [crd('gates'), crd('older'), crd('foreign', { fields: ['a'] })])
    const foreign = await scene.get(`crd/widgets.${group('foreign')}`)

    expect((await scene.json('plan')).drift).toHaveLength(3)
    const plan = await scene.json('sync --dry-run', 2)
    expect(findingsOf(plan)).toEqual([
      `error crd-update widgets.${group('older')}`,
      'error reverts-hand-edit c',
      'error reverts-hand-edit g',
      `warning crd-update widgets.${group('foreign')}`,
    ])
    expect(messageOf(plan, 'g')).toContain('.spec.size (from "5" to "1")')

    scene.chart('app', templates('1'), [crd('gates'), crd('foreign', { fields: ['a'] })])
    scene.module('1.0.0', remedies(`overwrite widgets.${group('gates')} g`, 'overwrite cm c'))
    await scene.run('up --from 0.1.0')
    expect((await scene.get(`widgets.${group('gates')}/g`)).spec.size).toBe('1')
    expect(await scene.get(`crd/widgets.${group('foreign')}`)).toEqual(foreign)
  })

  test('a declared keep or adopt acts without a finding: in an uninstall, in a List, and across the runs of a canary', async () => {
    const scene = await newScene()
    const list = {
      apiVersion: 'v1',
      kind: 'List',
      items: [kept(claim('marked')), claim('remedied'), claim('asked')],
    }
    scene.chart('old', [configMap('kept'), configMap('moved'), configMap('dropped')])
    scene.chart('leaving', [list, configMap('rescued')])
    for (const name of ['old', 'leaving']) await scene.helm('helm', `install ${name} ./${name}`)
    scene.chart('old', [])
    scene.chart('heir', [configMap('moved'), configMap('rescued')])
    scene.helmfile([{ name: 'heir' }, { name: 'old' }, { name: 'leaving', installed: false }])
    scene.module('1.0.0', remedies('adopt cm moved', 'adopt cm rescued'))
    await scene.run('up --from 0.1.0 --release-selector name=heir --record-version')

    scene.module('2.0.0', remedies('keep cm kept', 'keep pvc remedied', 'keep cm misspelt'))
    expect(findingsOf(await scene.json('up', 1))).toContain('error deletes-data asked')
    expect((await scene.run('up --accept deletes-data=asked')).stdout).toContain(
      `cm ${scene.namespace}/misspelt: matches nothing`,
    )
    expect(await scene.alive('cm,pvc')).toEqual(['kept', 'marked', 'moved', 'remedied', 'rescued'])
  })

  test("`new --from-plan` asks before it recreates the deployer's binding, or a StatefulSet with other claims", async () => {
    const scene = await newScene()
    const apiGroup = 'rbac.authorization.k8s.io'
    const binding = (name, subject, role) => ({
      apiVersion: `${apiGroup}/v1`,
      kind: 'RoleBinding',
      metadata: { name },
      subjects: [{ apiGroup, kind: 'Group', name: subject }],
      roleRef: { apiGroup, kind: 'ClusterRole', name: role },
    })
    const templates = (role, name) => [
      binding('mine', 'system:masters', role),
      binding('theirs', 'others', role),
      statefulSet('db', { volumeClaimTemplates: [{ metadata: { name }, spec: claim('').spec }] }),
    ]
    scene.chart('app', templates('view', 'data'))
    await scene.helm('helm', 'install app ./app')
    scene.chart('app', templates('edit', 'storage'))
    scene.helmfile([{ name: 'app' }])
    const { remedied, undecided } = await scene.json('new 1.0.0 --from-plan')
    expect(remedied.map(({ name }) => name)).toEqual(['theirs'])
    expect(undecided.map(({ name }) => name).sort()).toEqual(['db', 'mine'])
  })

  test('`recreate` keeps its copy of a Secret that somebody else has created, and leaves a newer format alone', async () => {
    const scene = await newScene()
    scene.project([secret('login', { password: 'old' })])
    await scene.helm('helm', 'install app ./app')
    const copy = `secret/shipstep-copy-${(await scene.get('secret/login')).metadata.uid}`
    scene.chart('app', [{ ...secret('login', { password: 'old' }), type: 'example.com/login' }])
    scene.module('1.0.0', remedies('recreate secret login'))
    await killBefore(
      scene,
      'up --from 0.1.0',
      ({ method, body }) => method === 'POST' && body.includes('"name":"login"'),
    )
    await scene.apply(secret('login', { password: 'new' }))

    await scene.kubectl(`annotate ${copy} --overwrite shipstep/format=2`)
    expect((await scene.run('up --no-sync', 1)).stderr).toContain('is in format 2')
    await scene.kubectl(`annotate ${copy} --overwrite shipstep/format=1`)
    expect((await scene.run('up --no-sync', 1)).stderr).toContain('Somebody else has created Secret')
    const saved = JSON.parse(gunzipSync(Buffer.from((await scene.get(copy)).data.recreation, 'base64')))
    expect(
      [saved.replacement, await scene.get('secret/login')].map(({ data }) => atob(data.password)),
    ).toEqual(['old', 'new'])
  })

  test('`overwrite` fails if the server does not keep the owners that it was sent', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    scene.project([configMap('c', { a: '1' })])
    await scene.helm('helm', 'install app ./app')
    await scene.patch('cm/c', { data: { a: 'drift' } })
    const keepOwners = ({ name, oldObject, dryRun }) =>
      name === 'c' &&
      !dryRun && {
        patch: [{ op: 'replace', path: '/metadata/managedFields', value: oldObject.metadata.managedFields }],
      }
    onTestFinished(await startWebhook(scene, keepOwners))
    scene.module('1.0.0', remedies('overwrite cm c'))
    expect((await scene.run('up --from 0.1.0', 1)).stderr).toContain('but stored others')
    expect((await scene.get('cm/c')).data.a).toBe('drift')
  })
})
