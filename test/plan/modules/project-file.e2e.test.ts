import { describe, expect, test } from 'vitest'
import { claim, configMap, failingHook, service } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('project')

describe.concurrent('shipstep.yaml', () => {
  test('the line that a blocker prints lets apply go on, and never causes a sync', async () => {
    const scene = await newScene()
    const web = (clusterIP) => service('web', { clusterIP })
    scene.chart('app', [web(undefined)])
    scene.chart('other', [configMap('c', { v: '1' })])
    await scene.program('cp', ['-r', 'app', 'old-app'])
    scene.helmfile(
      [{ name: 'app', chart: scene.path('old-app') }, { name: 'other' }],
      {},
      'old/deploy/helmfile.yaml',
    )
    await scene.plainSync('-f', 'old/deploy/helmfile.yaml')
    await scene.patch('cm/c', { data: { v: 'typed' } })
    scene.chart('app', [web('None')])
    scene.helmfile([{ name: 'app' }, { name: 'other' }], {}, 'deploy/helmfile.yaml')
    const apply = 'apply -f deploy/helmfile.yaml'
    const [line] = /- \{do: recreate.*/.exec((await scene.run(apply, 1)).stdout)

    const overwrite = `- {do: overwrite, kind: cm, namespace: ${scene.namespace}, name: c}`
    scene.write('deploy/shipstep.yaml', `remedies:\n  ${line}\n  ${overwrite}\n  - {do: keep}`)
    const untouched = await scene.snapshot()
    expect((await scene.run(apply, 1)).stderr).toContain(
      'deploy/shipstep.yaml, line 4: this remedy lacks `kind`',
    )
    expect(await scene.snapshot()).toEqual(untouched)

    scene.write('deploy/shipstep.yaml', `remedies:\n  ${line}\n  ${overwrite}`)
    await scene.run('check -f deploy/helmfile.yaml --against old')
    const { sync } = await scene.json(apply)
    expect(sync.remedies).toMatchObject([{ do: 'recreate', name: 'web' }])
    expect(sync.unmatchedRemedies).toMatchObject([{ do: 'overwrite', name: 'c', isIdle: true }])
    expect((await scene.get('svc/web')).spec.clusterIP).toBe('None')
    const { blockers } = await scene.json('sync -f deploy/helmfile.yaml', 1)
    expect(blockers).toMatchObject([
      {
        message: expect.not.stringContaining('chart changes'),
        fix: expect.stringContaining('has no say in it'),
      },
    ])
    expect((await scene.get('cm/c')).data.v).toBe('typed')
  })

  test('an automatic rollback ignores its `accept`, and one by hand heeds it', async () => {
    const scene = await newScene()
    scene.project([configMap('c')])
    await scene.plainSync()
    scene.chart('app', [configMap('c'), claim('data'), failingHook()])
    scene.write('shipstep.yaml', {
      remedies: [
        { do: 'accept', rule: 'deletes-data', kind: 'pvc', namespace: scene.namespace, name: 'data' },
      ],
    })
    expect((await scene.json('apply --rollback-on-failure', 1)).rollback.outcome).toBe('blocked')
    expect(await scene.alive('pvc')).toEqual(['data'])
    await scene.run('rollback')
    expect(await scene.alive('pvc')).toEqual([])
  })
})
