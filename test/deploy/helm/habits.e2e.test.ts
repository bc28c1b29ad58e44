import { readFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { serveChart } from '../../support/chart-server.ts'
import { startFaultProxy } from '../../support/fault-proxy.ts'
import { configMap, deployment, widget, widgetCrd } from '../../support/objects.ts'
import { showing } from '../../support/renders.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('habits')
const seen = async (scene) => (await scene.get('cm/c')).data.seen

describe.concurrent('as Helm and helmfile would', () => {
  test('a range with a space finds the next version, and an unsigned chart writes nothing', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const publish = async (...versions) => {
      for (const version of versions) {
        scene.chart(version, [showing('c', '.Chart.Version')], version === '2.0.0' ? [widgetCrd(group)] : [])
        scene.write(`${version}/Chart.yaml`, { apiVersion: 'v2', name: 'app', version })
      }
      const { host, stop } = await serveChart(scene, versions.join(' '))
      onTestFinished(stop)
      return (release) =>
        scene.helmfile([{ name: 'app', chart: 'repo/app', ...release }], {
          repositories: [{ name: 'repo', url: `http://${host}` }],
        })
    }
    for (const home of ['CONFIG', 'CACHE']) scene.env[`HELM_${home}_HOME`] = scene.path('helm-home')
    ;(await publish('1.0.0', '2.0.0'))({ version: '>=1.0.0 <2.0.0' })
    await scene.plainSync()
    await scene.run('apply')
    const declare = await publish('1.0.1')
    declare({ version: '>=1.0.0 <2.0.0' })
    await scene.run('apply')
    expect(await seen(scene)).toBe('1.0.1')

    declare({ version: '2.0.0', verify: true })
    expect((await scene.run('apply', 1)).stderr).toMatch(/provenance/)
    expect(await scene.get(`crd/widgets.${group}`)).toBeUndefined()
  })

  test('the context has its value and its spaces, a value is never a flag, and two groups stay two', async () => {
    const scene = await newScene()
    const config = JSON.parse(readFileSync(scene.cluster.kubeconfig, 'utf8'))
    config.contexts[0].name = 'my cluster'
    config['current-context'] = 'my cluster'
    scene.env.KUBECONFIG = scene.write('kubeconfig', config)
    scene.chart('app', [showing('c', 'list .Values.context .Values.flags | join " "')])
    const values = [scene.write('values.yaml.gotmpl', 'context: {{ .Release.KubeContext }}')]
    const args = ['--kube-as-user=ci', '--kube-as-group=readers', '--kube-as-group=system:masters']
    scene.helmfile([{ name: 'app', values, set: [{ name: 'flags', value: '-v --kubeconfig=/etc/app' }] }], {
      helmDefaults: { args },
    })
    await scene.run(['apply', '--context', 'my cluster'], 0, {
      env: { HELMFILE_TEMPDIR: scene.path('own/temp') },
    })
    expect(await seen(scene)).toBe('my cluster -v --kubeconfig=/etc/app')
  })

  test.each([
    'HELM_KUBEAPISERVER=http://127.0.0.1:1',
    'HELM_KUBEASUSER=nobody',
    'HELM_DRIVER=sql',
    'HELMFILE_INTERACTIVE=true',
    'HELM_DIFF_THREE_WAY_MERGE=true',
  ])('%s is refused by name before any program runs', async (setting) => {
    const scene = await newScene()
    const [name, value] = setting.split('=')
    scene.project([configMap('c')], {
      hooks: [{ events: ['prepare'], command: 'sh', args: ['-c', 'echo ran >> notes'] }],
    })
    expect((await scene.run('apply', 1, { env: { [name]: value } })).stderr).toContain(name)
    expect(scene.notes()).toEqual([])
  })

  test('a kind is a blocker unless something before its release may bring it', async () => {
    const scene = await newScene()
    const group = `${scene.namespace}.example.com`
    const verdictAfter = async (first, own = []) => {
      scene.chart('first', first)
      scene.chart('app', [...own, widget(`${group}/v1`, 'w')])
      const { stdout } = await scene.cli('plan -o json')
      return JSON.parse(stdout).blockers.map(({ message }) => message)
    }
    scene.helmfile([{ name: 'first' }, { name: 'app', needs: ['first'] }])
    expect(await verdictAfter([configMap('c')])).toEqual([
      expect.stringContaining('nothing in this run brings it'),
    ])
    expect(await verdictAfter([configMap('c')], [widgetCrd(group)])).toEqual([
      expect.stringContaining('before it applies the templates'),
    ])
    expect(await verdictAfter([deployment('operator')])).toEqual([])
  })

  test('a large install shares a few connections', async ({ onTestFinished }) => {
    const scene = await newScene()
    scene.project(Array.from({ length: 250 }, (_, index) => configMap(`c${index}`)))
    const sockets = new Set()
    const proxy = await startFaultProxy(scene, ({ headers, socket }) => {
      if (/^Helm/.test(headers['user-agent'])) sockets.add(socket)
    })
    onTestFinished(proxy.stop)
    await scene.run(`apply ${proxy.flag}`)
    expect(await scene.alive('configmaps')).toHaveLength(250)
    expect(sockets.size).toBeGreaterThan(0)
    // The gate has 64 at a time, and the render has its own.
    expect(sockets.size).toBeLessThan(80)
  })
})
