import { describe, expect, test } from 'vitest'
import { killBefore } from '../../support/kill.ts'
import {
  claim,
  configMap,
  deployment,
  failingHook,
  hook,
  kept,
  secret,
  statefulSet,
  widget,
  widgetCrd,
} from '../../support/objects.ts'
import { eventually, useSharedCluster } from '../../support/scene.ts'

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
    expect(report.findings.map(({ rule }) => rule)).not.toContain('deletes-data')
    expect(await deployed(scene)).toBe('app')
    expect((await scene.get('sts/db')).spec.serviceName).toBe('old')
    expect((await scene.get('secret/key')).data).toEqual(key)
  })

  test('a renamed release, without what its successor has added, and with an edit made since', async () => {
    const scene = await newScene()
    const app = { name: 'app', image: 'app:1' }
    scene.chart('old', [deployment('web'), configMap('conf', { v: 'old', tuned: 'no' })])
    await scene.helm(helm, 'install old ./old')
    scene.chart('new', [
      deployment('web', {}, [
        { ...app, args: ['--new'] },
        { name: 'sidecar', image: 'sidecar:1' },
      ]),
      configMap('conf', { v: 'new', tuned: 'no', added: 'yes' }),
    ])
    scene.helmfile([{ name: 'old', installed: false }, { name: 'new' }])
    await scene.run(`apply -b ${helm}`)
    await scene.patch('cm/conf', { data: { tuned: 'by hand' } })

    await scene.run(`rollback -b ${helm}`)
    expect(await deployed(scene)).toBe('old')
    const { containers } = (await scene.get('deploy/web')).spec.template.spec
    expect(containers.map(({ name, args }) => [name, args])).toEqual([['app', undefined]])
    expect((await scene.get('cm/conf')).data).toEqual({ v: 'old', tuned: 'by hand' })
  })

  test('a looked-up password that somebody had rotated, whose loss to a reinstall takes consent', async () => {
    const scene = await newScene()
    const lookedUp = `{{ $old := lookup "v1" "Secret" .Release.Namespace "key" }}
{ apiVersion: v1, kind: Secret, metadata: { name: key }, data: { k: "{{ dig "data" "k" (randAlphaNum 20 | b64enc) $old }}" } }`
    scene.chart('app', [statefulSet('db', { serviceName: 'old' }), lookedUp])
    await scene.helm(helm, 'install app ./app')
    await scene.patch('secret/key', { stringData: { k: 'rotated' } })
    const rotated = (await scene.get('secret/key')).data
    scene.chart('app', [statefulSet('db', { serviceName: 'new' }), lookedUp])
    scene.helmfile([{ name: 'app', updateStrategy: 'reinstallIfForbidden' }])
    expect((await scene.json(`apply -b ${helm}`, 1)).blockers).toMatchObject([
      { rule: 'deletes-data', object: { name: 'key' } },
    ])

    await scene.run(`apply -b ${helm} --accept deletes-data`)
    expect((await scene.get('secret/key')).data).not.toEqual(rotated)
    await scene.run(`rollback -b ${helm}`)
    expect((await scene.get('secret/key')).data).toEqual(rotated)
  })
})

test.concurrent('consent to a reinstall covers the upgrade before it, and a rollback names the edits that it cannot keep', async () => {
  const scene = await newScene()
  const chart = (serviceName) =>
    scene.chart('app', [statefulSet('db', { serviceName }), configMap('conf', { v: 'chart' })])
  chart('old')
  await scene.helm('helm3', 'install app ./app')
  await scene.patch('cm/conf', { data: { v: 'by hand' } })
  chart('new')
  scene.helmfile([{ name: 'app', updateStrategy: 'reinstallIfForbidden' }])
  await scene.run('apply -b helm3 --accept deletes-data')
  await scene.kubectl('set env sts/db DEBUG=1')

  const { outcome, stays } = await scene.json('rollback -b helm3')
  expect(outcome).toBe('partial')
  expect(stays.at(-1)).toMatch(/^A manual edit is lost, since its object is made anew: StatefulSet/)
  expect((await scene.get('cm/conf')).data).toEqual({ v: 'by hand' })
})

test.concurrent('going forward after half a rollback does not turn the new values into edits', async () => {
  const scene = await newScene()
  for (const v of ['old', 'new']) scene.chart(v, [configMap('conf', { v })])
  await scene.helm('helm', 'install old ./old')
  scene.helmfile([{ name: 'old', installed: false }, { name: 'new' }])
  await scene.run('apply')
  await killBefore(
    scene,
    'rollback',
    ({ url }) => url.includes('/configmaps/conf?') && url.includes('fieldManager=helm'),
  )
  await scene.run('apply')
  await scene.run('rollback')
  expect((await scene.get('cm/conf')).data).toEqual({ v: 'old' })
})

test.concurrent('the rollback of a second try at a rename does not leave neither release', async () => {
  const scene = await newScene()
  scene.chart('old', [configMap('old')])
  await scene.helm('helm', 'install old ./old')
  scene.helmfile([{ name: 'old', installed: false }, { name: 'new' }])
  scene.chart('new', [configMap('new', { v: '1' }), failingHook()])
  const { runId } = await scene.json('apply', 1)
  scene.chart('new', [configMap('new', { v: '2' })])
  await scene.run('apply')
  await scene.run('rollback')
  expect((await scene.get('cm/new')).data).toEqual({ v: '1' })
  await scene.run(`rollback ${runId}`)
  expect(await scene.alive('cm')).toEqual(['old'])
})

test.concurrent('releases come back after those that they need, and without their rollback hooks', async () => {
  const scene = await newScene()
  const group = `${scene.namespace}.example.com`
  const charts = {
    operator: [widgetCrd(group)],
    widgets: [widget(`${group}/v1`, 'w')],
    db: [configMap('db')],
    app: [configMap('app'), hook(configMap('Invalid'), 'pre-rollback')],
  }
  for (const [name, templates] of Object.entries(charts)) {
    scene.chart(name, templates)
    await scene.helm('helm', `install ${name} ./${name}`)
    await scene.established(`crd/widgets.${group}`)
  }
  scene.helmfile(
    [{ name: 'widgets' }, { name: 'operator' }, { name: 'db' }, { name: 'app', needs: ['db'] }].map((it) => ({
      ...it,
      installed: false,
    })),
  )
  await scene.run('sync --accept deletes-data')
  const { releases } = await scene.json('rollback')
  expect(releases.map(({ release }) => release.split('/')[1])).toEqual(['operator', 'widgets', 'db', 'app'])
  expect(await scene.alive('cm')).toEqual(['app', 'db'])
  expect(await scene.get(`widgets.${group}/w`)).toBeDefined()
})

test.concurrent('a release that Helm cannot install again does not hold the others back', async () => {
  const scene = await newScene()
  const group = `${scene.namespace}.example.com`
  scene.chart('both', [widgetCrd(group)])
  await scene.helm('helm', 'install both ./both')
  await scene.established(`crd/widgets.${group}`)
  scene.chart('both', [widgetCrd(group), widget(`${group}/v1`, 'w')])
  await scene.helm('helm', 'upgrade both ./both')
  scene.chart('new', [configMap('new')])
  scene.helmfile([{ name: 'both', installed: false }, { name: 'new' }])
  await scene.run('apply --accept deletes-data')
  await eventually(() => scene.get(`crd/widgets.${group}`)).toBeUndefined()
  expect(await scene.json('rollback --accept revision-missing')).toMatchObject({ outcome: 'partial' })
  expect(await scene.alive('cm')).toEqual([])
})

test.concurrent('a secret of a release that shipstep has only uninstalled is masked in its rollback', async () => {
  const scene = await newScene()
  scene.chart('old', [configMap('conf', { url: 'postgres://app:{{ .Values.password }}@db' })])
  scene.write('values.yaml', { password: 'ref+echo://planted-secret' })
  scene.helmfile([{ name: 'old', values: ['values.yaml'] }])
  await scene.plainSync()
  scene.helmfile([{ name: 'old', values: ['values.yaml'], installed: false }])
  await scene.run('apply')
  const { all } = await scene.run('rollback --dry-run --diff')
  expect(all).toContain('postgres://app:')
  expect(all).not.toContain('planted-secret')
})

test.concurrent('a rollback needs the storage driver of its deploy, and revives no revision that an uninstall has kept', async () => {
  const scene = await newScene()
  scene.env.HELM_DRIVER = 'configmap'
  scene.project([secret('key', { k: 'v' })])
  await scene.plainSync()
  await scene.helm('helm', 'uninstall app --keep-history')
  await scene.run('apply')
  const { stderr } = await scene.run('rollback', 1, { env: { HELM_DRIVER: '' } })
  expect(stderr).toContain('Run this with HELM_DRIVER=configmap')
  await scene.run('rollback')
  expect(await scene.get('secret/key')).toBeUndefined()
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
