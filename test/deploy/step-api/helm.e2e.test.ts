import { describe, expect, test } from 'vitest'
import { killBefore } from '../../support/kill.ts'
import { claim, configMap, deployment, kept, secret } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('uninstall')
const step = (body) => `pre: [{ id: 'replace', async run({ helm, exec, kube }) { ${body} }, undo() {} }]`
const web = (app) => {
  const { spec, ...rest } = deployment('web')
  const labels = { app }
  return {
    ...rest,
    spec: {
      ...spec,
      selector: { matchLabels: labels },
      template: { ...spec.template, metadata: { labels } },
    },
  }
}

describe.concurrent('helm.uninstall', () => {
  test.each(['helm', 'helm3'])(
    'under %s, replaces one release and drops another, and a rollback brings both back',
    async (helm) => {
      const scene = await newScene()
      scene.chart('app', [web('old'), configMap('conf', { v: 'old' })])
      scene.chart('db', [secret('key', { k: '{{ randAlphaNum 20 }}' }), kept(claim('data'))])
      for (const name of ['app', 'db']) await scene.helm(helm, `install ${name} ./${name}`)
      await scene.patch('cm/conf', { data: { own: 'by hand' } })
      const key = (await scene.get('secret/key')).data
      const { uid } = (await scene.get('pvc/data')).metadata
      scene.project([web('new'), configMap('conf', { v: 'new' }), configMap('added')])
      scene.module(
        '1.0.0',
        step("for (const name of ['app', 'db', 'absent']) note(await helm.uninstall({ namespace, name }))"),
      )

      const { releases, changes } = await scene.json(`up --from 0.1.0 -b ${helm} --accept deletes-data`)
      expect(scene.notes()).toEqual(['true', 'true', 'false'])
      expect(releases.map(({ action }) => action)).toEqual(['uninstall', 'uninstall', 'install'])
      expect(changes).toContainEqual(expect.objectContaining({ name: 'key', action: 'delete' }))
      expect((await scene.helm(helm, 'list -q')).stdout).toBe('app')

      expect(await scene.json(`rollback -b ${helm}`)).toMatchObject({
        outcome: 'succeeded',
        version: '0.1.0',
      })
      expect((await scene.helm(helm, 'list -q --deployed')).stdout).toBe('app\ndb')
      expect((await scene.get('deploy/web')).spec.selector.matchLabels).toEqual({ app: 'old' })
      expect(await scene.alive('cm')).toEqual(['conf'])
      expect((await scene.get('cm/conf')).data).toEqual({ v: 'old', own: 'by hand' })
      expect((await scene.get('secret/key')).data).toEqual(key)
      expect((await scene.get('pvc/data')).metadata.uid).toBe(uid)
      await scene.helm(helm, 'upgrade db ./db')
    },
  )

  test('goes on after a kill, and runs again after a rollback that has stopped half-way', async () => {
    const scene = await newScene()
    scene.chart('db', [configMap('one'), configMap('two')])
    await scene.helm('helm', 'install db ./db')
    const undo = "undo() { throw new Error('not yet') }"
    scene.module(
      '1.0.0',
      `pre: [{ id: 'drop', run: ({ helm }) => helm.uninstall({ namespace, name: 'db' }), ${undo} }]`,
    )
    await killBefore(
      scene,
      'up --from 0.1.0 --no-sync',
      ({ method, url }) => method === 'DELETE' && url.includes('/configmaps/two'),
    )
    await scene.run('up --no-sync')
    expect(await scene.alive('cm')).toEqual([])
    await scene.run('rollback', 1)
    expect(await scene.alive('cm')).toEqual(['one', 'two'])
    await scene.run('up --no-sync')
    expect(await scene.alive('cm')).toEqual([])
  })

  test('deletes no data without consent, and a rollback says that it is gone', async () => {
    const scene = await newScene()
    scene.chart('db', [claim('data')])
    await scene.helm('helm', 'install db ./db')
    scene.module('1.0.0', step("await helm.uninstall({ namespace, name: 'db' })"))
    expect((await scene.json('up --from 0.1.0 --no-sync', 1)).blockers).toMatchObject([
      { rule: 'deletes-data' },
    ])
    expect(await scene.alive('pvc')).toEqual(['data'])

    await scene.run('up --no-sync --accept deletes-data')
    await scene.patch('pvc/data', { metadata: { finalizers: null } })
    const { outcome, stays } = await scene.json('rollback')
    expect(outcome).toBe('partial')
    expect(stays.at(-1)).toMatch(/data that was deleted with PersistentVolumeClaim \S+ does not come back/)
  })
})

test.concurrent('a release that a step has uninstalled by other means is not taken for a new one', async () => {
  const scene = await newScene()
  scene.project([configMap('conf')])
  await scene.plainSync()
  scene.module('1.0.0', step("await exec('helm', ['uninstall', 'app', '-n', namespace])"))
  await scene.run('up --from 0.1.0')
  expect((await scene.json('rollback', 1)).blockers).toMatchObject([{ rule: 'revision-missing' }])
  expect(await scene.json('rollback --accept revision-missing')).toMatchObject({ outcome: 'partial' })
  expect(await scene.alive('cm')).toEqual(['conf'])
})

test.concurrent('with `wait: false`, a restart and a scaling do not wait for a rollout, which here never comes', async () => {
  const scene = await newScene()
  await scene.apply(deployment('web'))
  const ref = "{ kind: 'deploy', namespace, name: 'web' }"
  scene.module(
    '1.0.0',
    step(`await kube.restart(${ref}, { wait: false }); await kube.scale(${ref}, 3, { wait: false })`),
  )
  await scene.run('up --from 0.1.0 --no-sync')
  const { replicas, template } = (await scene.get('deploy/web')).spec
  expect(replicas).toBe(3)
  expect(template.metadata.annotations).toHaveProperty(['kubectl.kubernetes.io/restartedAt'])
})
