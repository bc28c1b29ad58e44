import { describe, expect, test } from 'vitest'
import { olderHelm } from '../../support/install-tools.ts'
import { configMap, widget, widgetCrd } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'
import { findingsOf } from '../../support/states.ts'

const newScene = useSharedCluster('programs')

describe.concurrent('it agrees with the programs that people have', () => {
  test('a downloader plugin, an old helm-diff, a default takeOwnership, and a range that finds a newer chart after the plan', async () => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const home = scene.path('home')
    Object.assign(scene.env, {
      HELM_PLUGINS: scene.path('plugins'),
      HELM_CONFIG_HOME: home,
      HELM_CACHE_HOME: home,
    })
    scene.write('plugins/helm-diff/plugin.yaml', { name: 'diff', version: '3.9.11' })
    scene.write('plugins/shelf/plugin.yaml', {
      name: 'shelf',
      version: '1.0.0',
      downloaders: [{ command: 'get', protocols: ['shelf'] }],
    })
    scene.write('plugins/shelf/get', `#!/bin/sh\nexec cat "${scene.path('repo')}/\${4##*/}"\n`)
    const publish = async (version) => {
      const crd = widgetCrd(group)
      crd.metadata.labels = { version }
      scene.chart('app', [configMap('c', { version })], [crd])
      await scene.helm('helm', `package app --version=${version} --destination=repo`)
    }
    for (const version of ['1.0.0', '2.0.0']) await publish(version)
    await scene.helm('helm', 'repo index repo --url shelf://charts')
    await publish('1.1.0')
    await scene.apply(configMap('c'))
    const hooks = [
      ['repo', 'index', 'repo', '--url', 'shelf://charts'],
      ['repo', 'update'],
    ].map((args) => ({ events: ['presync'], command: 'helm', args }))
    scene.helmfile(
      [{ name: 'app', chart: 'shelf/app', version: '>= 1.0.0, < 2.0.0', takeOwnership: false, hooks }],
      {
        repositories: [{ name: 'shelf', url: 'shelf://charts' }],
        helmDefaults: { takeOwnership: true },
      },
    )
    expect(findingsOf(await scene.json('sync'))).toEqual([])
    const [{ data }, { metadata }] = [await scene.get('cm/c'), await scene.get(`crd/widgets.${group}`)]
    expect(data.version).toBe('1.0.0')
    expect(metadata.labels.version).toBe('1.0.0')
  })

  test('Helm 3.9 syncs a new kind, and says which version the rest would take', async () => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    scene.env.HELMFILE_HELM_BINARY = olderHelm('3.9.0')
    scene.project([widget(`${group}/v1`, 'w')], {}, [widgetCrd(group)])
    expect((await scene.run('sync')).stderr).toContain('takes Helm 3.13.0 or later')
    expect(await scene.alive(`widgets.${group}`)).toEqual(['w'])
    await scene.apply(configMap('c'))
    scene.chart('app', [configMap('c')])
    expect((await scene.run('plan', 1)).stderr).toContain('Use Helm 3.17.0 or later')
  })

  test('a release that the helmfile lists only in the sync is refused', async () => {
    const scene = await newScene()
    scene.chart('app', [configMap('{{ .Release.Name }}')])
    const release = (name) => `- {name: ${name}, namespace: ${scene.namespace}, chart: ./app}`
    const isSync = `exec "sh" (list "-c" "ps -o args= -p $PPID") | contains " sync "`
    scene.write(
      'helmfile.yaml.gotmpl',
      `releases:\n${release('listed')}\n{{ if ${isSync} }}\n${release('unlisted')}\n{{ end }}`,
    )
    expect((await scene.run('sync', 1)).stderr).toContain(
      `${scene.namespace}/unlisted, which it did not list`,
    )
    expect(await scene.alive('cm')).toEqual(['listed'])
  })

  test('an offline check leaves Helm no server to fall back to', async () => {
    const scene = await newScene()
    const args = ['-c', 'helm list 2>> notes; true']
    scene.project([configMap('c')], { hooks: [{ events: ['prepare'], command: 'sh', args }] })
    await scene.run('check')
    expect(scene.read('notes')).toContain('127.0.0.1:0/shipstep-is-offline')
  })

  test('a project with its own versions is not given 6.2.0, and `up` names a module that never ran', async () => {
    const scene = await newScene()
    expect((await scene.run('up --from 0.47.3 --no-sync', 1)).stderr).toContain(
      'There are no upgrade modules',
    )
    await scene.run('up --from 0.47.3 --to 0.48.0 --no-sync')
    expect(await scene.json('status')).toMatchObject({ version: '0.48.0', pending: [] })

    for (const version of ['0.47.0', '0.47.5']) scene.module(version)
    expect((await scene.run('up --no-sync')).stdout).toMatch(
      /Nothing to do.* Module 0\.47\.5 has no run on record/,
    )
    await scene.run('run 0.47.5 --no-sync')
    expect(await scene.json('up --no-sync')).toMatchObject({ outcome: 'up-to-date', neverRan: [] })
  })
})
