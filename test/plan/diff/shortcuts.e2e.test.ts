import { describe, expect, test } from 'vitest'
import { startFaultProxy } from '../../support/fault-proxy.ts'
import { configMap, widgetCrd } from '../../support/objects.ts'
import { notingHelm, showing } from '../../support/renders.ts'
import { useCluster } from '../../support/scene.ts'

const newScene = useCluster()

describe.concurrent('what makes a plan quick costs no exactness', () => {
  test('after the steps, just the releases whose chart, values or lookups have changed are rendered again', async () => {
    const scene = await newScene()
    await scene.apply(configMap('source', { v: 'old' }))
    scene.chart('calm', [configMap('calm', { seen: 'old' })])
    scene.chart('chart', [showing('chart', '.Files.Get "file"')])
    scene.chart('values', [showing('values', '.Values.v')])
    scene.chart('lookup', [showing('lookup', '(lookup "v1" "ConfigMap" .Release.Namespace "source").data.v')])
    scene.write('chart/file', 'old')
    const values = [scene.write('own.yaml', { v: 'old' })]
    scene.helmfile([{ name: 'calm' }, { name: 'chart' }, { name: 'values', values }, { name: 'lookup' }])
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', clears: [], async run({ kube }) {
        const { writeFileSync } = await import('node:fs')
        writeFileSync('chart/file', 'new')
        writeFileSync('own.yaml', 'v: new')
        await kube.patch({ kind: 'cm', namespace, name: 'source' }, { data: { v: 'new' } })
        note('step')
      } }]`,
    )
    await scene.run(`up --from 0.1.0 ${notingHelm(scene)}`)
    const notes = scene.notes()
    expect(notes.slice(notes.indexOf('step') + 1).sort()).toEqual(['chart', 'lookup', 'values'])
    const { items } = await scene.get('configmaps')
    expect(items.map(({ data }) => data.seen ?? data.v)).toEqual(['old', 'new', 'new', 'new', 'new'])
  })

  test('releases that are rendered side by side are planned in the order of the sync', async () => {
    const scene = await newScene()
    scene.chart('slow', [showing('slow', 'genPrivateKey "rsa" | len | lt 0')])
    for (const name of ['quick', 'needy']) scene.chart(name, [configMap(name)])
    const hooks = [{ events: ['presync'], command: 'sh', args: ['-c', 'echo {{ .Release.Name }} >> notes'] }]
    scene.helmfile(
      [{ name: 'needy', needs: ['slow'] }, { name: 'slow' }, { name: 'quick' }].map((it) => ({
        ...it,
        hooks,
      })),
    )
    const { sync } = await scene.json('plan')
    await scene.plainSync('--concurrency=1')
    expect(sync.releases.map(({ release }) => release.split('/')[1])).toEqual(scene.notes())
  })

  test('a CRD gets a dry run only if it differs from the live one', async ({ onTestFinished }) => {
    const scene = await newScene()
    const crd = (name, fields) => widgetCrd(`${name}.${scene.namespace}.example.com`, { fields })
    scene.project([crd('same', ['a']), crd('grown', ['a']), crd('edited', ['a'])])
    await scene.helm('helm', 'install app ./app')
    await scene.patch(`crd/${crd('edited').metadata.name}`, { spec: crd('edited', ['a', 'own']).spec })
    scene.chart('app', [crd('same', ['a']), crd('grown', ['a', 'b']), crd('edited', ['a'])])
    const proxy = await startFaultProxy(scene)
    onTestFinished(proxy.stop)
    const { changes, blockers } = await scene.json(`plan ${proxy.flag}`, 2)
    const tried = proxy.seen.flatMap(({ url }) => /\/widgets\.(\w+)\..*dryRun/.exec(url)?.[1] ?? [])
    expect(new Set(tried)).toEqual(new Set(['edited', 'grown']))
    expect(changes).toHaveLength(2)
    expect(blockers.map(({ rule }) => rule)).toEqual(['apply-conflict'])
  })
})

test.concurrent('a render past the limit is refused, with the name of its release', async () => {
  const scene = await newScene()
  scene.project([configMap('c')])
  scene.write('app/templates/NOTES.txt', '{{ repeat 17000000 "<" }}')
  expect((await scene.run('sync', 1)).stderr).toContain(
    `Rendering release ${scene.namespace}/app printed more than 100 MB`,
  )
  expect(await scene.get('cm/c')).toBeUndefined()
})
