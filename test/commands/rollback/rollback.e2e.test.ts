import { describe, expect, test } from 'vitest'
import { killBefore } from '../../support/kill.ts'
import { claim, configMap, deployment, widget, widgetCrd } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'
import { findingsOf, stateOf } from '../../support/states.ts'

const newScene = useSharedCluster('rollback')
const LONG = { timeout: 400_000 }
const step = (id) => `{ id: '${id}', run: () => note('${id}'), undo: () => note('undo ${id}') }`

/** Three releases: `a` changes and gives an object away, `new` is installed and adopts, and `b` fails half-way. */
async function upgradeThatFails(scene, helm) {
  const group = `${scene.namespace}.example.com`
  const kinds = `configmaps,deployments,widgets.${group}`
  scene.chart(
    'a',
    [
      configMap('a', { v: 'old', tuned: 'chart', dropped: '1' }),
      configMap('moved'),
      configMap('removed'),
      widget(`${group}/v1`, 'w', { v: 'old' }),
    ],
    [widgetCrd(group)],
  )
  scene.chart('b', [configMap('b', { v: 'old' }), configMap('b-removed'), deployment('d')])
  for (const name of ['a', 'b']) await scene.helm('helm3', `install ${name} ./${name}`)
  await scene.kubectl('create configmap foreign')
  await scene.patch('cm/a', { data: { own: '1', ...(helm === 'helm' && { tuned: 'by hand' }) } })
  const before = await stateOf(scene, kinds)

  scene.chart(
    'a',
    [
      configMap('a', { v: 'new', added: '1' }),
      configMap('a-added'),
      widget(`${group}/v1`, 'w', { v: 'new', added: '1' }),
    ],
    [widgetCrd(group)],
  )
  scene.chart('new', [configMap('moved'), configMap('foreign'), configMap('fresh')])
  // With no controllers, Helm waits in vain for the Deployment, and so deletes nothing.
  scene.chart('b', [
    configMap('b', { v: 'new' }),
    configMap('b-added'),
    deployment('d', { minReadySeconds: 1 }),
  ])
  scene.helmfile([{ name: 'new', takeOwnership: true }, { name: 'a' }, { name: 'b', wait: true, timeout: 1 }])
  scene.module(
    '1.0.0',
    `remedies: [{ do: 'adopt', kind: 'cm', namespace, name: 'moved' }], pre: [${step('one')}, ${step('two')}]`,
  )
  expect((await scene.run(`up --from 0.1.0 --helm-binary ${helm}`, 1)).stderr).toContain('shipstep rollback')

  return { before, now: () => stateOf(scene, kinds) }
}

describe.concurrent('rollback', () => {
  test.each(['helm', 'helm3'])(
    'under %s, takes back an upgrade that failed twice, with no chart at hand',
    LONG,
    async (helm) => {
      const scene = await newScene()
      const { before, now } = await upgradeThatFails(scene, helm)
      scene.chart('b', [configMap('b', { v: 'newer' }), deployment('d', { minReadySeconds: 2 })])
      await scene.run(`up --helm-binary ${helm} --release-selector name=b`, 1)
      await scene.program('rm', ['-r', 'a', 'b', 'new', 'helmfile.yaml'])

      const plan = await scene.json(`rollback --dry-run --helm-binary ${helm}`)
      expect(plan.sync.releases.map(({ action }) => action)).toEqual(['rollback', 'rollback', 'uninstall'])
      await scene.run(`rollback --helm-binary ${helm} --no-wait`)
      expect(await now()).toEqual(before)
      expect(scene.notes()).toEqual(['one', 'two', 'undo two', 'undo one'])
      expect(await scene.ledger()).toMatchObject({ version: '0.1.0', completed: [], newestModule: null })
      expect((await scene.helm(helm, 'get manifest a')).stdout).not.toMatch(/shipstep|by hand/)
    },
  )

  test('reaches the same end when it is killed at each stage', LONG, async () => {
    const scene = await newScene()
    const { before, now } = await upgradeThatFails(scene, 'helm')
    const stages = [
      ({ method, url }) => method === 'PUT' && url.includes('release.v1.b.'),
      ({ method, url }) => method === 'PATCH' && url.includes('/deployments/d?'),
      ({ method, url }) => method === 'DELETE' && url.includes('/configmaps/a-added'),
      ({ method, url }) => method === 'DELETE' && url.includes('/configmaps/fresh'),
      ({ method, url }) => method === 'PATCH' && url.includes('/configmaps/foreign'),
      ({ body }) => body.includes('undo/pre/one'),
    ]
    for (const isFatal of stages) await killBefore(scene, 'rollback --no-wait', isFatal)
    await scene.run('rollback')
    expect(await now()).toEqual(before)
    expect(scene.notes()).toEqual(['one', 'two', 'undo two', 'undo one'])
    expect(await scene.json('rollback')).toMatchObject({ outcome: 'up-to-date', version: '0.1.0' })
  })

  test('refuses to delete data, to skip a step without undo, and to overwrite a later change', async () => {
    const scene = await newScene()
    scene.project([configMap('c', { v: '1' })])
    await scene.helm('helm', 'install app ./app')
    scene.chart('app', [configMap('c', { v: '2' })])
    scene.chart('db', [claim('data')])
    scene.helmfile([{ name: 'app' }, { name: 'db' }])
    scene.module('1.0.0', `post: [${step('after')}, { id: 'for-good', run() {} }]`)
    await scene.run('up --from 0.1.0')
    await scene.helm('helm', 'upgrade app ./app')

    const untouched = await scene.snapshot()
    expect(findingsOf(await scene.json('rollback', 1))).toEqual([
      'error deletes-data data',
      'error no-undo for-good',
      'error release-changed app',
    ])
    expect(await scene.snapshot()).toEqual(untouched)
    await scene.kubectl('annotate pvc/data helm.sh/resource-policy=keep')
    expect((await scene.run('rollback --accept no-undo=for-good --accept release-changed')).stdout).toContain(
      'Not undone: What these steps did',
    )
    expect((await scene.get('cm/c')).data.v).toBe('1')
    expect((await scene.get('pvc/data')).metadata.deletionTimestamp).toBeUndefined()
    expect(await scene.json('status')).toMatchObject({ version: '0.1.0', pending: ['1.0.0'] })
  })
})

test.concurrent('`sync` applies changed values, and can be rolled back; it refuses a pending module and a stale checkout', async () => {
  const scene = await newScene()
  scene.project([configMap('c', { v: '1' })])
  expect((await scene.run('sync')).stderr).toContain('no deployed version on record')
  await scene.run('up --from 0.1.0 --no-sync')
  scene.chart('app', [configMap('c', { v: '2' })])
  expect((await scene.run('up')).stdout).toContain('shipstep sync')
  expect(await scene.json('sync')).toMatchObject({
    version: '1.0.0',
    changes: [{ fields: [{ path: '.data.v' }] }],
  })
  expect(await scene.json('rollback')).toMatchObject({ version: '1.0.0' })
  expect((await scene.get('cm/c')).data.v).toBe('1')

  scene.module('1.1.0')
  expect((await scene.run('sync', 1)).stderr).toContain('Run `shipstep up`')
  scene.write('stale/README', '')
  expect((await scene.run('sync --upgrades stale', 1)).stderr).toContain('this checkout lacks it')
})
