import { existsSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { parse } from 'yaml'
import { corpusFile, hasCorpus } from '../../support/corpus.ts'
import { configMap, deployment, namespace, widget, widgetCrd } from '../../support/objects.ts'
import { lastApplied, managers, useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('sync')
const UP = 'up --from 0.1.0'
const rulesOf = ({ blockers }) =>
  blockers.map(({ rule, object }) => `${rule} ${object?.name ?? ''}`.trim()).sort()
const establish = async (scene, crd, ...flags) => {
  await scene.apply(crd, ...flags)
  await scene.established(`crd/${crd.metadata.name}`)
}

describe.concurrent('no field is lost', () => {
  test('a Helm 3 release that was hot-fixed with kubectl apply, synced by Helm 4', async () => {
    const scene = await newScene()
    scene.project([configMap('c', { a: '1', dropped: '1' }), deployment('d')])
    await scene.helm('helm3', 'install app ./app')
    const containers = [
      { name: 'app', image: 'app:1' },
      { name: 'sidecar', image: 'sidecar:1' },
    ]
    await scene.apply([
      configMap('c', { a: '2', dropped: '2', hotfix: '1' }),
      deployment('d', { replicas: 5 }, containers, { finalizers: ['example.com/hold'] }),
    ])
    const next = deployment('d', { strategy: { type: 'Recreate' } }, [{ name: 'app', image: 'app:2' }])
    scene.chart('app', [configMap('c', { a: '3' }), next])

    const untouched = await scene.snapshot()
    const plan = await scene.json(`${UP} --dry-run`, 2)
    expect(rulesOf(plan)).toEqual(['reverts-hand-edit c'])
    expect(await scene.snapshot()).toEqual(untouched)
    const atRisk = ({ repairs }) =>
      Object.fromEntries(repairs[0].objects.map((object) => [object.name, object.atRisk]))
    expect(atRisk(plan)).toEqual({
      c: ['.data.hotfix'],
      d: [
        '.metadata.finalizers[="example.com/hold"]',
        '.spec.replicas',
        '.spec.template.spec.containers[name="sidecar"]',
      ],
    })

    expect(atRisk(await scene.json(`${UP} --accept reverts-hand-edit=c`))).toEqual(atRisk(plan))
    expect((await scene.get('cm/c')).data).toEqual({ a: '3', hotfix: '1' })
    const { metadata, spec } = await scene.get('deploy/d')
    expect(metadata.finalizers).toEqual(['example.com/hold'])
    expect(spec.replicas).toBe(5)
    expect(spec.strategy).toEqual({ type: 'Recreate' })
    expect(spec.template.spec.containers.map(({ image }) => image)).toEqual(['app:2', 'sidecar:1'])

    // A kept field, and one that a step has edited, go back to Helm once the chart sets them.
    scene.module(
      '1.0.0',
      "pre: [{ id: 'edit', run: ({ kube }) => kube.patch({ kind: 'cm', namespace, name: 'c' }, { data: { a: 'step', own: '1' } }) }]",
    )
    scene.chart('app', [configMap('c', { a: '4', hotfix: 'from the chart' }), next])
    await scene.run('run 1.0.0 --accept reverts-hand-edit=c')
    expect((await scene.get('cm/c')).data).toEqual({ a: '4', hotfix: 'from the chart', own: '1' })
  })
})

describe.concurrent('the preview', () => {
  test('stops at a conflict and an invalid object before helmfile starts, and can be forced', async () => {
    const scene = await newScene()
    scene.project([configMap('c', { a: '1' })])
    await scene.helm('helm', 'install app ./app')
    await scene.patch('cm/c', { data: { a: 'drift' } })
    await scene.applyServerSide(configMap('foreign', { a: '1' }), 'other')
    const twice = [{ name: 'app', image: 'app:1', env: [{ name: 'A' }, { name: 'A' }] }]
    const homeless = configMap('homeless', {}, { namespace: 'nowhere' })
    const unserved = widget('absent.example.com/v1', 'unserved')
    scene.chart('app', [
      configMap('c', { a: '2' }),
      deployment('twice', {}, twice),
      configMap('foreign', { a: '1' }),
      homeless,
      unserved,
    ])
    const { findings } = await scene.json('check --live --skip duplicate-list-key', 2)
    expect(findings.map(({ rule, name }) => `${rule} ${name}`).sort()).toEqual([
      'apply-conflict c',
      'invalid-object homeless',
      'invalid-object twice',
      'invalid-object unserved',
      'not-adoptable foreign',
    ])
    expect(await scene.get(`namespace/${scene.state}`)).toBeUndefined()

    scene.chart('app', [configMap('c', { a: '2' })])
    const { stdout, stderr } = await scene.run(UP, 1)
    expect(stdout).toMatch(/changes \.data\.a, which "kubectl-patch" owns\n.*--force-conflicts/)
    expect(stderr).not.toContain('$ helmfile')
    expect((await scene.get('secrets')).items).toHaveLength(1)

    await scene.run(`${UP} --force-conflicts`)
    expect((await scene.get('cm/c')).data).toEqual({ a: '2' })
  })

  test.each(['helm3', 'helm'])(
    "stops where somebody's field would leave a %s release's object invalid, and its way out works",
    async (helm) => {
      const scene = await newScene()
      const probed = (name, more = {}) =>
        deployment(name, {}, [
          { name: 'app', image: 'app:1', livenessProbe: { tcpSocket: { port: 80 }, ...more } },
        ])
      scene.project([probed('applied'), probed('patched'), probed('untouched'), deployment('surged')])
      await scene.helm(helm, 'install app ./app')
      const change = (name, spec) =>
        scene.kubectl(['patch', `deploy/${name}`, '-p', JSON.stringify({ spec })])
      const probe = (livenessProbe) => ({
        template: { spec: { containers: [{ name: 'app', livenessProbe }] } },
      })
      await change('patched', probe({ periodSeconds: 5 }))
      await scene.apply([
        probed('applied', { periodSeconds: 5 }),
        deployment('surged', { strategy: { rollingUpdate: { maxSurge: 3 } } }),
      ])
      const strategy = { type: 'Recreate' }
      scene.chart('app', [
        ...['applied', 'patched', 'untouched'].map((name) => deployment(name)),
        deployment('surged', { strategy }),
      ])

      const period = '.spec.template.spec.containers[name="app"].livenessProbe.periodSeconds'
      const leftovers = ({ blockers }) =>
        Object.fromEntries(
          blockers.map(({ object, message }) => [object.name, /leaves (.*) holds/.exec(message)?.[1]]),
        )
      const expected = {
        applied: `${period}, which "shipstep-kept"`,
        patched: `${period}, which "kubectl-patch"`,
        surged: '.spec.strategy.rollingUpdate.maxSurge, which "shipstep-kept"',
      }
      expect(leftovers(await scene.json(`${UP} --dry-run`, 2))).toEqual(expected)
      expect(leftovers(await scene.json(UP, 1))).toEqual(expected)
      expect((await scene.get('secrets')).items).toHaveLength(1)

      for (const name of ['applied', 'patched']) await change(name, probe(null))
      await change('surged', { strategy: { ...strategy, rollingUpdate: null } })
      await scene.run(UP)
      const { items } = await scene.get('deployments')
      expect(items.map(({ spec }) => spec.template.spec.containers[0].livenessProbe)).toEqual(
        Array(4).fill(undefined),
      )
      expect((await scene.get('deploy/surged')).spec.strategy).toEqual(strategy)
    },
  )

  test('raises no alarm for what arrives in the same upgrade, and CRDs go first', async () => {
    const scene = await newScene()
    const [changed, added] = ['changed.example.com', 'added.example.com']
    await establish(scene, widgetCrd(changed, { fields: ['a'] }))
    const elsewhere = `${scene.namespace}-new`
    const hook = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { generateName: 'test-', annotations: { 'helm.sh/hook': 'pre-delete' } },
    }
    scene.project(
      [
        namespace(elsewhere),
        configMap('in-new', {}, { namespace: elsewhere }),
        widget(`${changed}/v1`, 'new-field', { b: '1' }),
        widget(`${added}/v1`, 'new-kind'),
        hook,
      ],
      {},
      [widgetCrd(changed, { fields: ['a', 'b'] }), widgetCrd(added)],
    )
    const { sync } = await scene.json(`${UP} --dry-run`)
    expect(Object.fromEntries(sync.notPreviewed.map(({ name, reason }) => [name, reason]))).toEqual({
      'in-new': 'its namespace arrives in this upgrade',
      'new-field': 'its CRD changes in this upgrade',
      'new-kind': 'its CRD arrives in this upgrade',
    })
    await scene.run(UP)
    expect((await scene.get(`widgets.${changed}/new-field`)).spec).toEqual({ b: '1' })
    expect(await scene.get(`widgets.${added}/new-kind`)).toBeDefined()
  })
})

describe.concurrent('crds/', () => {
  test('an update that drops a stored version is refused, and --skip-crds leaves the folder alone', async () => {
    const scene = await newScene()
    await establish(scene, widgetCrd('stored.example.com', { versions: ['v1beta1'] }))
    scene.project([configMap('c')], {}, [widgetCrd('stored.example.com')])
    expect(rulesOf(await scene.json(`${UP} --dry-run`, 2))).toEqual(['crd-update widgets.stored.example.com'])
    const before = await scene.get('crd/widgets.stored.example.com')
    await scene.run(`${UP} --skip-crds`)
    expect(await scene.get('crd/widgets.stored.example.com')).toEqual(before)
  })

  test('are updated on Helm 3 too, which installed them', async () => {
    const scene = await newScene()
    scene.project([], {}, [widgetCrd('three.example.com', { fields: ['a'] })])
    await scene.helm('helm3', 'install app ./app')
    scene.chart('app', [], [widgetCrd('three.example.com', { fields: ['a', 'b'] })])
    await scene.run(`${UP} --helm-binary helm3`)
    await scene.apply(widget('three.example.com/v1', 'w', { b: '1' }))
    expect((await scene.get('widgets.three.example.com/w')).spec).toEqual({ b: '1' })
  })

  test.skipIf(!hasCorpus)(
    'both real pairs go from kubectl apply to the newer version, with their objects',
    async () => {
      const scene = await newScene()
      const read = (name) => corpusFile(`pair-${name}.yaml.gz`)
      const older = ['prometheus-v0.51.2', 'argocd-applicationset-v3.2.12'].map(read)
      const newer = ['prometheus-v0.52.0', 'argocd-applicationset-v3.3.0'].map(read)
      for (const text of older) await scene.kubectl('apply -f -', text)
      const names = newer.map((text) => `crd/${parse(text).metadata.name}`)
      for (const name of names) await scene.established(name)
      const template = { metadata: {}, spec: { destination: {}, project: 'default' } }
      await scene.apply([
        {
          apiVersion: 'monitoring.coreos.com/v1',
          kind: 'Prometheus',
          metadata: { name: 'p' },
          spec: { replicas: 2 },
        },
        {
          apiVersion: 'argoproj.io/v1alpha1',
          kind: 'ApplicationSet',
          metadata: { name: 'a' },
          spec: { generators: [], template },
        },
      ])
      const objects = await scene.get('prometheuses,applicationsets')
      scene.project([], {}, newer)
      await scene.run(UP)
      for (const [index, name] of names.entries()) {
        const crd = await scene.get(name)
        expect(crd.spec.versions[0].schema).toEqual(parse(newer[index]).spec.versions[0].schema)
        expect(lastApplied(crd)).toBeUndefined()
        expect(managers(crd)[0]).toBe('helm/Apply')
      }
      expect((await scene.get('prometheuses,applicationsets')).items).toEqual(objects.items)
    },
  )
})

describe.concurrent("Helm's traps", () => {
  test("--create-namespace does not wipe a managed Namespace's labels, and an uninstall is shown", async () => {
    const scene = await newScene()
    const [managed, plain] = [`${scene.namespace}-managed`, `${scene.namespace}-plain`]
    scene.module('1.0.0')
    scene.chart('spaces', [namespace(managed, { 'istio-injection': 'enabled' })])
    for (const name of ['app', 'old']) scene.chart(name, [configMap(name)])
    scene.chart('heir', [configMap('old', { from: 'heir' })])
    scene.chart('empty', [])
    await scene.helm('helm', 'install old ./old')
    scene.helmfile([
      { name: 'spaces' },
      { name: 'app', namespace: managed },
      { name: 'empty', namespace: plain },
      { name: 'heir' },
      { name: 'old', installed: false },
    ])
    const { stdout } = await scene.run(UP)
    expect(stdout).toContain(`UNINSTALL release ${scene.namespace}/old`)
    expect((await scene.get(`namespace/${managed}`)).metadata.labels['istio-injection']).toBe('enabled')
    expect(await scene.get('cm/app', managed)).toBeDefined()
    expect(await scene.get(`namespace/${plain}`)).toBeDefined()
    expect((await scene.get('cm/old')).data).toEqual({ from: 'heir' })
  })

  test.each([
    ['force: true', { force: true }, {}, 'helm-settings'],
    ['args that cancel the flag', {}, { helmDefaults: { args: ['--server-side=false'] } }, 'helm-settings'],
    ['an atomic first install that adopts', { atomic: true, takeOwnership: true }, {}, 'atomic-adoption c'],
    ['another cluster', { kubeContext: 'production' }, {}, 'other-cluster'],
  ])('%s is refused before any write', async (_, release, rest, rule) => {
    const scene = await newScene()
    await scene.apply(configMap('c'))
    scene.project([configMap('c')])
    scene.helmfile([{ name: 'app', ...release }], rest)
    const untouched = await scene.snapshot()
    expect(rulesOf(await scene.json(UP, 1))).toEqual([rule])
    expect(await scene.snapshot()).toEqual(untouched)
  })
})

describe.concurrent('helmfile', () => {
  test('that is meant for another cluster stops a run without a sync too', async () => {
    const scene = await newScene()
    scene.project([configMap('c')], { kubeContext: 'staging' })
    for (const command of [`${UP} --phase pre`, 'fix -f helmfile.yaml'])
      expect(rulesOf(await scene.json(command, 1))).toEqual(['other-cluster'])
    expect(await scene.get(`namespace/${scene.state}`)).toBeUndefined()
  })

  test('with --skip-preview, may need what a pre step makes; its failure shows no --set value', async () => {
    const scene = await newScene()
    scene.project([
      `{{ if not (lookup "v1" "ConfigMap" .Release.Namespace "made") }}{{ fail "not made" }}{{ end }}`,
    ])
    const make = "kube.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name: 'made' } })"
    scene.module('1.0.0', `pre: [{ id: 'a', run: ({ kube }) => ${make} }]`)
    const { all } = await scene.run(`${UP} --sync-arg=--set=password=hunter2`, 1)
    expect(all).toContain('not made')
    expect(all).not.toContain('hunter2')
    await scene.run(`${UP} --skip-preview`)
    expect((await scene.ledger()).version).toBe('1.0.0')
  })

  test("keeps each file's syncArgs and order, and its hooks see one context in a file that is then removed", async () => {
    const scene = await newScene()
    scene.module('1.0.0')
    for (const name of ['one', 'two'])
      scene.chart(name, [configMap(name, { value: '{{ .Values.v }}', user: '{{ .Values.u }}' })])
    const hook = scene.write(
      'hook.sh',
      `#!/bin/sh\n(echo $1; kubectl config get-contexts -o name; echo $KUBECONFIG) >> ${scene.path('notes')}`,
    )
    for (const [index, name] of ['one', 'two'].entries()) {
      const hooks = [{ events: ['presync'], command: hook, args: [name] }]
      scene.helmfile(
        [
          { name, hooks },
          { name: 'unselected', chart: './absent' },
        ],
        { helmDefaults: { syncArgs: [`--set=v=${name}`] } },
        `helmfile.d/${index}.yaml`,
      )
    }
    const other = scene.write('other', { contexts: [{ name: 'other', context: { cluster: 'throwaway' } }] })
    const env = { KUBECONFIG: `${scene.cluster.kubeconfig}:${other}`, HELM_KUBECONTEXT: 'other' }
    expect((await scene.run(UP, 1, { env })).stderr).toContain('HELM_KUBECONTEXT names context "other"')
    const { stderr } = await scene.run(
      `${UP} --sync-arg=--set=u=hunter2 --release-selector name!=unselected --context throwaway`,
      0,
      { env },
    )
    expect((await scene.get('cm/one')).data).toEqual({ value: 'one', user: 'hunter2' })
    expect((await scene.get('cm/two')).data.value).toBe('two')
    expect(stderr).not.toContain('hunter2')
    const notes = scene.notes()
    expect(notes).toEqual(['one', 'throwaway', expect.any(String), 'two', 'throwaway', expect.any(String)])
    expect(existsSync(notes[2])).toBe(false)
  })

  test('uses the Helm that a nested file names, and the next `up` goes on after a failed sync', async () => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      "pre: [{ id: 'a', run: () => note('pre') }], post: [{ id: 'a', run: () => note('post') }]",
    )
    scene.chart('app', [configMap('c')])
    const hooks = [{ events: ['presync'], command: 'test', args: ['-e', scene.path('mended')] }]
    scene.helmfile([{ name: 'app', hooks }], { helmBinary: 'helm3' }, 'nested/child.yaml')
    scene.write('helmfile.yaml', { helmfiles: ['nested/child.yaml'] })
    expect((await scene.run(UP, 1)).stderr).toContain(
      'Step 1.0.0/sync/helmfile failed: helmfile sync failed with exit code 1',
    )
    expect((await scene.ledger()).version).toBe('0.1.0')
    scene.write('mended', '')
    await scene.run('up')
    expect(scene.notes()).toEqual(['pre', 'post'])
    expect(managers(await scene.get('cm/c'))).toEqual(['helm/Update'])
  })

  test.each([
    [['-e', 'prod'], 'has no environment "prod"'],
    [['--release-selector', 'name=absent'], 'has no enabled release that matches name=absent'],
    [['--sync-arg', '--description=two words'], 'helmfile would mangle the --sync-arg --description'],
    [['--helm-binary', 'helm5'], 'Cannot find Helm as helm5'],
  ])('%j is explained', async (flags, message) => {
    const scene = await newScene()
    scene.project([configMap('c')])
    expect((await scene.run([...UP.split(' '), ...flags], 1)).stderr).toContain(message)
    expect(await scene.get(`namespace/${scene.state}`)).toBeUndefined()
  })

  test('`check` without paths covers the modules, the settings and the rendered charts, with no cluster', async () => {
    const scene = await newScene()
    const offline = { env: { KUBECONFIG: scene.path('absent') } }
    scene.project([configMap('c', { a: 'x'.repeat(300_000) })], { force: true }, [
      widgetCrd('offline.example.com'),
    ])
    scene.write('upgrades/v2_0_0.ts', 'export default {{')
    const { findings, objects } = await scene.json('check', 2, offline)
    expect(findings.map(({ rule }) => rule)).toEqual(['module-loads', 'helm-settings'])
    expect(objects.map(({ name, fits }) => [name, fits])).toEqual([
      ['widgets.offline.example.com', true],
      ['c', false],
    ])
    scene.chart('app', ['{{ fail "no way" }}'])
    expect((await scene.run('check --skip module-loads', 2, offline)).stdout).toMatch(
      /helmfile-renders.*no way/s,
    )
  })
})
