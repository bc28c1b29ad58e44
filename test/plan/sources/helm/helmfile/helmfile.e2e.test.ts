import { describe, expect, test } from 'vitest'
import {
  configMap,
  database,
  deployment,
  failingHook,
  selecting,
  widgetCrd,
  withImage,
  withPod,
} from '../../../../support/objects.ts'
import { useSharedCluster } from '../../../../support/scene.ts'
import { findingsOf } from '../../../../support/states.ts'

const newScene = useSharedCluster('asks')
const showing = (name, data) =>
  `{apiVersion: v1, kind: ConfigMap, metadata: {name: ${name}}, data: {${data}}}`

describe.concurrent('the plan asks the helmfile', () => {
  test('which values the new chart ignores, in subcharts too, and whether it is older', async () => {
    const scene = await newScene()
    const chart = (version, [own, defaults], [declared, ofDeclared], vendored) => {
      scene.chart('app', [
        showing('own', `random: "{{ randAlpha 9 }}", sum: {{ toJson .Values | sha256sum }}, ${own}`),
      ])
      scene.write('app/Chart.yaml', {
        apiVersion: 'v2',
        name: 'app',
        version,
        dependencies: [{ name: 'db', version: '1.0.0' }],
      })
      scene.write('app/values.yaml', defaults)
      for (const [name, data] of [
        ['db', declared],
        ['cache', vendored],
      ]) {
        scene.write(`app/charts/${name}/Chart.yaml`, { apiVersion: 'v2', name, version: '1.0.0' })
        scene.write(`app/charts/${name}/templates/all.yaml`, showing(name, data))
      }
      scene.write('app/charts/db/values.yaml', ofDeclared)
    }
    const passed = 'all: {{ toJson .Values.tuning | quote }}'
    chart(
      '2.0.0',
      [
        `a: "{{ .Values.keepDays }}", b: "{{ .Values.motd }}", ${passed}`,
        { keepDays: 7, tuning: { x: 1, y: 1 } },
      ],
      ['a: "{{ .Values.password }}"', { password: '' }],
      'a: "{{ .Values.size }}"',
    )
    const values = {
      keepDays: 400,
      motd: 'hello',
      neverUsed: 1,
      tuning: { y: 2 },
      db: { password: 'not-for-reports' },
      cache: { size: '64Mi' },
    }
    scene.helmfile([{ name: 'app', values: [values] }])
    await scene.plainSync()
    chart(
      '1.0.0',
      [
        `a: "{{ .Values.storage.keepDays }}", b: "{{ .Values.motd }}", ${passed}`,
        { storage: { keepDays: 7 }, tuning: { x: 1 } },
      ],
      ['a: "{{ .Values.auth.password }}"', { auth: { password: '' } }],
      'a: "{{ .Values.memory }}"',
    )
    const plan = await scene.json('plan')
    expect(findingsOf(plan)).toEqual(['warning chart-downgrade app', 'warning value-ignored app'])
    expect(plan.findings.find(({ rule }) => rule === 'value-ignored').message).toContain(
      'sets cache.size, db.password (now perhaps db.auth.password), keepDays (now perhaps storage.keepDays), which',
    )
    expect(JSON.stringify(plan)).not.toContain('not-for-reports')
  })

  test("which release has left it, though not an unselected one, or another helmfile's", async () => {
    const scene = await newScene()
    const release = (name, more = {}) => ({ name, ...more })
    for (const name of ['stays', 'leaves', 'moves', 'foreign']) scene.chart(name, [configMap(name)])
    scene.helmfile(['stays', 'leaves', 'moves'].map((it) => release(it)))
    await scene.run('sync')
    scene.helmfile([release('foreign'), release('moves')], {}, 'other.yaml')
    expect(findingsOf(await scene.json('sync -f other.yaml'))).toEqual([])

    scene.helmfile([release('stays'), release('leaves')])
    expect(findingsOf(await scene.json('plan --release-selector name=stays'))).toEqual([])
    scene.helmfile([release('stays')])
    expect(findingsOf(await scene.json('sync'))).toEqual(['warning release-left-behind leaves'])
    scene.helmfile([release('stays'), release('leaves', { installed: false })])
    await scene.run('sync')
    expect(await scene.alive('cm')).toEqual(['foreign', 'moves', 'stays'])
    expect((await scene.ledger()).helmfiles.map(({ file, releases }) => [file, releases.length])).toEqual([
      ['helmfile.yaml', 1],
      ['other.yaml', 2],
    ])
  })

  test('and guesses at a release that plain helmfile had in another namespace', async () => {
    const scene = await newScene()
    scene.chart('moved', [database('db')])
    await scene.helm('helm', 'install moved ./moved')
    scene.helmfile([{ name: 'moved', namespace: `elsewhere${scene.namespace}` }])
    const { findings } = await scene.json('plan')
    expect(findings.find(({ rule }) => rule === 'release-left-behind')).toMatchObject({
      namespace: scene.namespace,
      name: 'moved',
    })
  })

  test('for the context that all its releases name, and gives the command', async () => {
    const scene = await newScene()
    scene.project([configMap('c')], { kubeContext: 'production' })
    const command = "shipstep plan --state-values-set '***' --context production"
    expect((await scene.run('plan --state-values-set token=not-for-reports', 2)).stdout).toContain(command)
    const env = { KUBECONFIG: scene.write('none', { apiVersion: 'v1', kind: 'Config' }) }
    expect((await scene.run('plan --state-values-set token=a', 1, { env })).stderr).toContain(command)
  })
})

describe.concurrent('a plan that a person can approve', () => {
  test('has the versions, the images, and just the workloads that then restart', async () => {
    const scene = await newScene()
    const labels = { labels: { 'helm.sh/chart': 'app-{{ .Chart.Version }}' } }
    const [web, still] = [deployment('web'), deployment('still', {}, undefined, labels)]
    const manual = {
      ...database('manual'),
      spec: { ...database('manual').spec, updateStrategy: { type: 'OnDelete' } },
    }
    const crd = widgetCrd(`${scene.namespace}.example.com`)
    scene.chart('app', [web, still, manual], [crd])
    scene.chart('idle', [configMap('idle')])
    scene.helmfile([{ name: 'app' }, { name: 'idle' }])
    await scene.plainSync('--helm-binary=helm3')
    scene.chart('app', [withImage(web, 'app:2'), still, withImage(manual, 'app:2')], [crd])
    scene.write('app/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '2.0.0' })

    const text = (await scene.run('plan')).stdout
    expect(text).toMatch(
      /\/app +upgrade +1\.0\.0 -> 2\.0\.0 +2 update, 1 labels only +web\nSkipped, with no change in 1 release: \S+\/idle\nImage app:1 -> app:2 /,
    )
    expect(text).not.toMatch(/kubectl|Would run/)
    const { stdout, stderr } = await scene.run('sync -o json')
    const { namespace } = scene
    expect(JSON.parse(stdout).releases).toEqual([
      {
        release: `${namespace}/app`,
        action: 'upgrade',
        fromChart: '1.0.0',
        toChart: '2.0.0',
        restarts: [{ kind: 'Deployment', namespace, name: 'web' }],
        images: [{ from: 'app:1', to: 'app:2' }],
      },
      {
        release: `${namespace}/idle`,
        action: 'upgrade',
        fromChart: '1.0.0',
        toChart: '1.0.0',
        restarts: [],
        images: [],
      },
    ])
    expect(stderr).toMatch(/1\.0\.0 -> 2\.0\.0.*\[1\/2\] \S+: upgrading/s)
    expect(stderr).not.toContain('Applied')
  })

  test('with an account that may only read', async () => {
    const scene = await newScene()
    const respelt = withPod(
      deployment('web'),
      { hostNetwork: false, tolerations: [], dnsPolicy: '' },
      { resources: { limits: { cpu: 0.5 }, requests: { cpu: 0 } } },
    )
    scene.project([respelt, database('db')])
    scene.module('1.0.0', `pre: [{ id: 'a', previewable: true, run: () => note('ran') }]`)
    await scene.helm('helm', 'install app ./app')
    const everywhere = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }]
    const token = await scene.userWith('reader', { everywhere })
    const env = { KUBECONFIG: scene.kubeconfig('reader', { user: { token } }) }
    const plan = (flags, exitCode) =>
      scene.json(`plan --detailed-exitcode ${flags}`.trim(), exitCode, { env })
    expect((await plan('--read-only', 0)).changes).toEqual([])

    scene.chart('app', [withImage(respelt, 'app:2'), database('db')])
    const [readOnly, blocked] = [await plan('--read-only --from 0.1.0', 4), await plan('', 2)]
    for (const { changes } of [readOnly, blocked])
      expect(changes).toMatchObject([
        { name: 'web', certain: false, fields: [{ path: expect.stringMatching(/image$/) }] },
      ])
    expect(readOnly.findings.map(({ rule }) => rule)).toEqual(['not-previewed'])
    expect(scene.notes()).toEqual([])
    expect(blocked.blockers.map(({ rule }) => rule)).toEqual(['missing-permission'])

    scene.chart('app', [deployment('web', selecting({ app: 'shop' })), database('db')])
    expect(findingsOf(await plan('--read-only', 2))).toEqual(['error invalid-object web'])
    scene.chart('app', [respelt, database('db')])
    scene.write('app/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '2.0.0' })
    await plan('--read-only', 0)
    await plan('--read-only --from 0.1.0', 4)
    await scene.kubectl('set image deployment/web app=hotfix:1')
    expect((await plan('--read-only', 4)).drift).toMatchObject([{ name: 'web', state: 'altered' }])
    expect(findingsOf(await plan('--read-only --from 0.1.0', 2))).toEqual(['error apply-conflict web'])
  })

  test('after a failure, it says which releases the run did not come to', async () => {
    const scene = await newScene()
    scene.chart('first', [failingHook()])
    scene.chart('second', [configMap('c')])
    scene.helmfile([{ name: 'first' }, { name: 'second', needs: ['first'] }])
    expect((await scene.json('sync', 1)).releases).toMatchObject([
      { action: 'install' },
      { action: 'skip', toChart: null },
    ])
    expect(await scene.alive('cm')).toEqual([])
  })
})
