import { describe, expect, test } from 'vitest'
import { serveChart } from '../../support/chart-server.ts'
import { configMap, statefulSet, widget, widgetCrd } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'
import { findingsOf, stateOf } from '../../support/states.ts'

const newScene = useSharedCluster('differential')
const valued = (name) => configMap(name, { value: '{{ .Values.v }}', upgrade: '{{ .Release.IsUpgrade }}' })
const crdIn = (scene, name) => widgetCrd(`${name}.${scene.namespace}.example.com`)

/** Each lays out its chart, and gives its releases. */
const SET_UPS = {
  'patches, with crds/ and templates/crds/'(scene) {
    scene.chart('patched', [valued('patched')], [crdIn(scene, 'folder')])
    scene.write('patched/templates/crds/crd.yaml', crdIn(scene, 'templated'))
    const { apiVersion, kind, metadata } = crdIn(scene, 'folder')
    const patches = [
      configMap('patched', { patched: 'yes' }),
      { apiVersion, kind, metadata: { ...metadata, labels: { patched: 'yes' } } },
    ]
    return [{ name: 'patched', strategicMergePatches: patches }]
  },
  "forceNamespace, with a subchart's crds/ and a subchart that is off"(scene) {
    scene.chart('parent', [valued('parent')])
    for (const name of ['on', 'off']) scene.chart(`parent/charts/${name}`, [], [crdIn(scene, name)])
    for (const name of ['on', 'off'])
      scene.write(`parent/charts/${name}/Chart.yaml`, { apiVersion: 'v2', name, version: '1.0.0' })
    const dependencies = ['on', 'off'].map((name) => ({
      name,
      version: '1.0.0',
      condition: `${name}Enabled`,
    }))
    scene.write('parent/Chart.yaml', { apiVersion: 'v2', name: 'parent', version: '1.0.0', dependencies })
    scene.write('parent/values.yaml', { onEnabled: true, offEnabled: false })
    return [{ name: 'parent', forceNamespace: scene.namespace }]
  },
  'a post-renderer, with crds/'(scene, helm) {
    scene.chart('rendered', [configMap('rendered', { by: 'chart' })], [crdIn(scene, 'rendered')])
    const script = scene.write('plugins/edit/edit', '#!/bin/sh\nsed s/chart/renderer/')
    const runtimeConfig = { platformCommand: [{ command: script }] }
    scene.write('plugins/edit/plugin.yaml', {
      apiVersion: 'v1',
      type: 'postrenderer/v1',
      name: 'edit',
      version: '1.0.0',
      runtime: 'subprocess',
      runtimeConfig,
    })
    if (helm === 'helm') scene.env.HELM_PLUGINS = scene.path('plugins')
    return [{ name: 'rendered', postRenderer: helm === 'helm' ? 'edit' : script }]
  },
  'needs, hooks, and one name under two conditions'(scene) {
    const hook = configMap(
      'hook',
      { revision: '{{ .Release.Revision }}' },
      { annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade' } },
    )
    scene.chart('late', [
      configMap('late', { seen: '{{ (lookup `v1` `ConfigMap` .Release.Namespace `parent`).kind }}' }),
      hook,
    ])
    const hooks = [{ events: ['presync', 'postsync'], command: 'sh', args: ['-c', 'echo hook >> notes'] }]
    return [
      { name: 'late', needs: ['parent'], condition: 'aws.enabled', hooks },
      { name: 'late', chart: './absent', condition: 'gcp.enabled' },
    ]
  },
}

async function layOut(scene, helm, host, v) {
  scene.module('1.0.0')
  const values = [{ v }]
  const releases = Object.values(SET_UPS).flatMap((setUp) => setUp(scene, helm))
  const remote = [
    { name: 'repository', chart: 'own/remote', version: '1.0.0', values },
    { name: 'registry', chart: `oci://${host}/remote`, version: '1.0.0', plainHttp: true, values },
  ]
  const repositories = [{ name: 'own', url: `http://${host}` }]
  scene.helmfile(
    remote,
    { repositories, helmDefaults: { syncArgs: ['--set=u=nested'] } },
    'nested/remote.yaml',
  )
  const rest = {
    helmfiles: ['nested/remote.yaml'],
    helmDefaults: { skipDeps: true },
    values: [{ aws: { enabled: true }, gcp: { enabled: false } }],
  }
  scene.helmfile(
    releases.map((release) => ({ values, ...release })),
    rest,
  )
  for (const name of ['CACHE', 'CONFIG']) scene.env[`HELM_${name}_HOME`] = scene.path('helm')
  scene.env.HELMFILE_CACHE_HOME = scene.path('helmfile-cache')
}

async function outcomeOf(scene) {
  const crds = Object.entries(await stateOf(scene, 'crds')).filter(([name]) =>
    name.includes(`.${scene.namespace}.`),
  )
  const state = { ...(await stateOf(scene, 'configmaps')), ...Object.fromEntries(crds), hooks: scene.notes() }
  return JSON.parse(JSON.stringify(state).replaceAll(scene.namespace, 'here'))
}

test.concurrent.for(['helm3', 'helm'])(
  'under %s, `up` leaves the same objects as plain helmfile, on a fresh runner',
  { timeout: 400_000 },
  async (helm, { onTestFinished }) => {
    const [plain, guarded] = [await newScene(`plain-${helm}`), await newScene(`guarded-${helm}`)]
    plain.chart('remote', [
      configMap('{{ .Release.Name }}', { value: '{{ .Values.v }}', u: '{{ .Values.u }}' }),
    ])
    const { host, stop } = await serveChart(plain, 'remote')
    onTestFinished(stop)
    for (const [v, command] of [
      ['1', 'up --from 0.1.0'],
      ['2', 'up --to 1.1.0'],
    ]) {
      for (const scene of [plain, guarded]) await layOut(scene, helm, host, v)
      await plain.plainSync('-b', helm, '--concurrency=1')
      await guarded.run(`${command} --helm-binary ${helm}`)
      expect(await outcomeOf(guarded)).toEqual(await outcomeOf(plain))
      await guarded.apply(widget(`folder.${guarded.namespace}.example.com/v1`, 'data'))
    }
    expect(Object.keys(await outcomeOf(guarded)).filter((name) => name.startsWith('Custom'))).toHaveLength(4)
    expect((await guarded.get('cm/rendered')).data).toEqual({ by: 'renderer' })
  },
)

describe.concurrent('what pipelines pass to helmfile', () => {
  test('its file and environment from variables, state values and needs reach the render, the sync and `exec`', async () => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      "post: [{ id: 'a', run: async ({ exec, helmfile }) => note([helmfile.environment, (await helmfile.values()).a, /b: x/.test(await exec('helmfile', ['build']))]) }]",
    )
    scene.chart('app', [configMap('{{ .Release.Name }}', { v: '{{ .Values.v }}' })])
    scene.write('helmfile.yaml', 'not: [the one')
    scene.write('state.yaml', { c: 'file' })
    const release = (name, more = '') =>
      `- {name: ${name}, namespace: ${scene.namespace}, chart: ./app, values: [{v: "{{ .Values.a }}-{{ .Values.b }}-{{ .Values.c }}"}]${more}}`
    scene.write(
      'prod.yaml.gotmpl',
      [
        'environments: {prod: {}}',
        '---',
        'releases:',
        release('base'),
        release('top', ', needs: [base]'),
        release('other'),
      ].join('\n'),
    )
    const env = { HELMFILE_FILE_PATH: 'prod.yaml.gotmpl', HELMFILE_ENVIRONMENT: 'prod' }
    const flags =
      '--state-values-set a=1 --state-values-set-string b=x --state-values-file state.yaml --skip-deps --include-transitive-needs'
    const { changes } = await scene.json(
      `up --from 0.1.0 --release-selector name=top --record-version ${flags}`,
      0,
      { env },
    )
    expect(changes.map(({ name }) => name)).toEqual(['base', 'top'])
    expect((await scene.get('configmaps')).items.map(({ data }) => data.v)).toEqual(['1-x-file', '1-x-file'])
    expect(scene.notes()).toEqual(['prod,1,true'])
  })

  test('more than 100 state files, and a patched chart from a repository that the runner has never seen', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    scene.chart('app', [configMap('c')])
    const { host, stop } = await serveChart(scene, 'app')
    onTestFinished(stop)
    for (let index = 0; index < 101; index++)
      scene.helmfile(
        [{ name: `r${index}`, condition: 'it.enabled' }],
        { values: [{ it: { enabled: false } }] },
        `helmfile.d/${index}.yaml`,
      )
    const repositories = [{ name: 'unseen', url: `http://${host}` }]
    scene.helmfile(
      [{ name: 'app', chart: 'unseen/app', forceNamespace: scene.namespace }],
      { repositories },
      'helmfile.d/app.yaml',
    )
    expect((await scene.json('check')).objects).toMatchObject([{ name: 'c' }])
  })

  test('reinstallIfForbidden is a warning, and a blocker where it would delete data', async () => {
    const scene = await newScene()
    const crd = widgetCrd('reinstalled.example.com')
    scene.project([statefulSet('s'), crd], { updateStrategy: 'reinstallIfForbidden' })
    await scene.helm('helm', 'install app ./app')
    scene.chart('app', [statefulSet('s', { serviceName: 'other' }), crd])
    expect(findingsOf(await scene.json('sync', 1))).toEqual([
      `error deletes-data ${crd.metadata.name}`,
      'warning release-reinstalled s',
    ])
    await scene.run('sync --accept deletes-data')
    expect((await scene.get('sts/s')).spec.serviceName).toBe('other')
  })

  test('a crds/ CRD that kubectl applied server-side is handed over, unless the chart is older', async () => {
    const scene = await newScene()
    const crd = (versions, labels) => {
      const { metadata, ...rest } = widgetCrd('kubectl.example.com', { versions })
      return { ...rest, metadata: { ...metadata, labels } }
    }
    await scene.apply(crd(['v1', 'v2'], { team: 'a' }), '--server-side')
    scene.project([], {}, [crd(['v1'])])
    expect((await scene.json('plan', 2)).blockers).toMatchObject([
      { rule: 'apply-conflict', message: expect.stringContaining('lacks version v2') },
      { rule: 'crd-update', message: expect.stringContaining('lacks version v2') },
    ])
    scene.project([], {}, [crd(['v1', 'v2', 'v3'])])
    await scene.run('sync')
    const { metadata, spec } = await scene.get('crd/widgets.kubectl.example.com')
    expect(metadata.labels).toEqual({ team: 'a' })
    expect(spec.versions).toHaveLength(3)
  })
})
