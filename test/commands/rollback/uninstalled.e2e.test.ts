import { describe, expect, test } from 'vitest'
import { killBefore } from '../../support/kill.ts'
import { claim, configMap, failingHook, kept, secret, statefulSet } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('uninstalled')
const randomKey = secret('key', { k: '{{ randAlphaNum 20 }}' })

describe.concurrent.each(['helm', 'helm3'])('under %s, a rollback installs again', (helm) => {
  const deployed = async (scene) => (await scene.helm(helm, 'list -q --deployed')).stdout

  test('what `installed: false` has removed, when its successor fails', async () => {
    const scene = await newScene()
    scene.chart('old', [configMap('conf', { v: 'old' }), randomKey, kept(claim('data'))])
    await scene.helm(helm, 'install old ./old')
    const key = (await scene.get('secret/key')).data
    const { uid } = (await scene.get('pvc/data')).metadata
    scene.chart('new', [configMap('other'), failingHook()])
    scene.helmfile([{ name: 'old', installed: false }, { name: 'new' }])

    const report = await scene.json(`apply -b ${helm} --rollback-on-failure --settle 0`, 1)
    expect(report).toMatchObject({ outcome: 'rolled-back', rollback: { findings: [] } })
    expect(await deployed(scene)).toBe('old')
    expect(await scene.alive('cm')).toEqual(['conf'])
    expect((await scene.get('secret/key')).data).toEqual(key)
    expect((await scene.get('pvc/data')).metadata.uid).toBe(uid)
  })

  test('the release that `reinstallIfForbidden` has replaced', async () => {
    const scene = await newScene()
    scene.chart('app', [statefulSet('db', { serviceName: 'old' }), randomKey])
    await scene.helm(helm, 'install app ./app')
    const key = (await scene.get('secret/key')).data
    scene.chart('app', [statefulSet('db', { serviceName: 'new' }), randomKey])
    scene.helmfile([{ name: 'app', updateStrategy: 'reinstallIfForbidden' }])
    await scene.run(`apply -b ${helm}`)
    expect((await scene.get('sts/db')).spec.serviceName).toBe('new')

    const report = await scene.json(`rollback -b ${helm}`)
    expect(report.outcome).toBe('succeeded')
    expect(report.findings[0].message).toContain('/app is reinstalled, so Helm deletes it')
    expect(await deployed(scene)).toBe('app')
    expect((await scene.get('sts/db')).spec.serviceName).toBe('old')
    expect((await scene.get('secret/key')).data).toEqual(key)
  })
})

test.concurrent('a run that was killed after an uninstall is rolled back from the copy that it made', async () => {
  const scene = await newScene()
  scene.chart('old', [configMap('conf')])
  scene.chart('new', [configMap('other')])
  await scene.helm('helm', 'install old ./old')
  scene.helmfile([{ name: 'old', installed: false }, { name: 'new' }])
  await killBefore(scene, 'apply', ({ url }) => url.includes('/configmaps/other'))
  expect(await scene.alive('cm')).toEqual([])
  await scene.run('rollback')
  expect(await scene.alive('cm')).toEqual(['conf'])
})

test.concurrent('a quota that leaves no room for the copy does not stop the uninstall', async () => {
  const scene = await newScene()
  scene.chart('old', [configMap('conf')])
  await scene.helm('helm', 'install old ./old')
  const hard = { secrets: '1' }
  await scene.apply({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'full' }, spec: { hard } })
  await scene.patch('quota/full', { status: { hard, used: hard } }, '--subresource=status')
  scene.helmfile([{ name: 'old', installed: false }])
  expect((await scene.run('apply')).stderr).toContain('A rollback will not be able to install')
  expect(await scene.alive('cm')).toEqual([])
  expect((await scene.json('rollback', 1)).blockers).toMatchObject([{ rule: 'revision-missing' }])
})
