import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { findTools } from '../../../src/commands/sandbox/tools.ts'
import { serveChart } from '../../support/chart-server.ts'
import { configMap, widgetCrd } from '../../support/objects.ts'
import { lastApplied, managers, useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('sources')
const hasKustomize = existsSync(join(await findTools(), 'kustomize'))
const settings = (data) => configMap('settings', data)

/** Each lays out a release whose ConfigMap has `a: 2`, and gives the release's settings and the rest of the file. */
const sources = {
  async 'a chart repository'(scene, crd, onTestFinished) {
    scene.chart('app', [settings({ a: '2' })], [crd])
    const { host, stop } = await serveChart(scene, 'app')
    onTestFinished(stop)
    return [
      { chart: 'own/app', version: '1.0.0' },
      { repositories: [{ name: 'own', url: `http://${host}` }] },
    ]
  },
  async 'an OCI registry'(scene, crd, onTestFinished) {
    scene.chart('app', [settings({ a: '2' })], [crd])
    const { host, stop } = await serveChart(scene, 'app')
    onTestFinished(stop)
    return [{ chart: `oci://${host}/app`, version: '1.0.0', plainHttp: true }]
  },
  'a folder of manifests'(scene, crd) {
    scene.write('app/settings.yaml', settings({ a: '2' }))
    scene.write('app/crd.yaml', crd)
    return []
  },
}

const kustomized = {
  'a kustomization'(scene, crd) {
    scene.write('app/settings.yaml', settings({ a: '2' }))
    scene.write('app/crd.yaml', crd)
    scene.write('app/kustomization.yaml', { resources: ['settings.yaml', 'crd.yaml'] })
    return []
  },
  'a chart that helmfile patches'(scene, crd) {
    scene.chart('app', [settings({ a: 'unpatched' })], [crd])
    return [{ strategicMergePatches: [settings({ a: '2' })] }]
  },
}

test.concurrent.for(Object.entries({ ...sources, ...(hasKustomize && kustomized) }))(
  'a release from %s adopts what kubectl applied, and loses no field',
  async ([, layOut], { onTestFinished }) => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    await scene.apply([settings({ a: '1', hotfix: '1' }), widgetCrd(group, { fields: ['a'] })])
    const [release, rest] = await layOut(scene, widgetCrd(group, { fields: ['a', 'b'] }), onTestFinished)
    scene.module('1.0.0')
    scene.helmfile([{ name: 'app', takeOwnership: true, ...release }], rest)

    const { objects } = await scene.json('check', 0, { env: { KUBECONFIG: scene.path('absent') } })
    expect(objects.map(({ name }) => name).sort()).toEqual(['settings', `widgets.${group}`])
    expect((await scene.json('up --from 0.1.0')).sync).toMatchObject({ previewed: 2, notPreviewed: [] })
    const [live, crd] = [await scene.get('cm/settings'), await scene.get(`crd/widgets.${group}`)]
    expect(live.data).toEqual({ a: '2', hotfix: '1' })
    expect(lastApplied(live)).toBeUndefined()
    expect(lastApplied(crd)).toBeUndefined()
    expect(managers(crd)[0]).toBe('helm/Apply')
    expect(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties).toHaveProperty('b')

    // An upgrade renders and applies in other ways than a first install.
    await scene.run('run 1.0.0')
    expect((await scene.get('cm/settings')).data).toEqual({ a: '2', hotfix: '1' })
  },
)
