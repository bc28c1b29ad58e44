import { describe, expect, test } from 'vitest'
import { configMap, deployment, failingHook, hook, secret, withImage } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'
import { findingsOf } from '../../support/states.ts'

const newScene = useSharedCluster('back')
const conf = (v, name = 'conf') => configMap(name, { v: String(v) })
const dataOf = async (scene, name = 'conf') => (await scene.get(`cm/${name}`)).data.v

async function installed(objects, settings = {}) {
  const scene = await newScene()
  scene.chart('app', objects)
  scene.helmfile([{ name: 'app', ...settings }])
  await scene.helm('helm', 'install app ./app')
  return scene
}

describe.concurrent('the way back', () => {
  test('leads to just before the last sync, and not to a failure that somebody has abandoned', async () => {
    const scene = await installed([conf(1)])
    scene.chart('app', [conf(2), failingHook()])
    await scene.run('sync', 1)
    scene.chart('app', [conf(3), secret('key', { k: 'made-weeks-ago' })])
    await scene.helm('helm', 'upgrade app ./app')
    scene.chart('app', [conf(4), secret('key', { k: 'made-weeks-ago' })])
    await scene.run('sync')
    await scene.run('rollback')
    expect(await dataOf(scene)).toBe('3')
    expect(await scene.alive('secrets')).toEqual(['key'])
  })

  test('outlives a sync that changes nothing, which --rollback-on-failure does not take either', async () => {
    const scene = await installed([conf(1)])
    scene.chart('app', [conf(2)])
    const { runId } = await scene.json('sync')
    await scene.run('sync')
    scene.chart('app', [conf(2), failingHook()])
    const { stderr } = await scene.run('sync --rollback-on-failure', 1)
    expect(stderr).toContain('nothing is rolled back')
    expect(stderr).not.toContain('shipstep rollback')
    expect(await dataOf(scene)).toBe('2')
    await scene.run(`rollback ${runId}`)
    expect(await dataOf(scene)).toBe('1')
  })

  test('of a sync that has failed to change anything is its own, and a sync of other releases has another', async () => {
    const scene = await installed([conf(1)])
    scene.chart('app', [conf(2)])
    await scene.run('sync')
    scene.chart('app', [conf(3), hook(configMap('Invalid'))])
    await scene.run('sync', 1)
    expect((await scene.json('rollback --dry-run')).changes).toEqual([])
    scene.chart('b', [conf(1, 'b')])
    scene.helmfile([{ name: 'app' }, { name: 'b' }])
    await scene.run('sync --release-selector name=b')
    expect((await scene.json('rollback')).releases).toMatchObject([{ action: 'uninstall' }])
    expect(await dataOf(scene)).toBe('2')
  })

  test('is not pruned by retries, and waits as the sync did', async () => {
    const scene = await installed([conf(1)])
    scene.chart('a', [conf(1, 'a')])
    await scene.helm('helm', 'install a ./a')
    scene.chart('a', [conf(2, 'a')])
    scene.chart('app', [conf(2), failingHook()])
    scene.helmfile([
      { name: 'a', historyMax: 2 },
      { name: 'app', wait: true, waitForJobs: true, trackMode: 'helm-legacy' },
    ])
    for (const _ of [1, 2]) await scene.run('sync', 1)
    const { sync } = await scene.json('rollback')
    expect(sync.commands[0]).toContain('--wait=legacy --wait-for-jobs')
    expect(await dataOf(scene)).toBe('1')
    expect(await dataOf(scene, 'a')).toBe('1')
  })

  test('takes no object from another release', async () => {
    const scene = await installed([conf(1), conf('old', 'dropped')])
    scene.chart('app', [conf(2), conf('new', 'added')])
    await scene.run('sync')
    scene.chart('other', [conf('theirs', 'dropped'), conf('new', 'added')])
    await scene.helm('helm', 'install other ./other --take-ownership')
    expect(findingsOf(await scene.json('rollback', 1))).toEqual(['error not-adoptable dropped'])
    expect(await dataOf(scene, 'dropped')).toBe('theirs')

    scene.chart('other', [conf('new', 'added')])
    await scene.helm('helm', 'upgrade other ./other')
    await scene.run('rollback')
    expect(await dataOf(scene)).toBe('1')
    expect(await dataOf(scene, 'dropped')).toBe('old')
    expect(await dataOf(scene, 'added')).toBe('new')
  })

  test('names each manual edit that stays, and each that does not come back', async () => {
    const scene = await installed([conf(1), deployment('web')])
    await scene.patch('cm/conf', { data: { v: 'by hand' }, metadata: { labels: { team: 'by-hand' } } })
    const labelled = { ...conf(2), metadata: { name: 'conf', labels: { team: 'chart' } } }
    scene.chart('app', [labelled, withImage(deployment('web'), 'app:2')])
    await scene.run('sync --force-conflicts')
    await scene.kubectl('set image deployment/web app=app:hotfix')
    await scene.kubectl('set env deployment/web DEBUG=1')
    const { stays } = await scene.json('rollback')
    const container = '.spec.template.spec.containers[name="app"]'
    expect(stays.filter((line) => line.includes('manual edit'))).toEqual([
      `A manual edit stays: Deployment ${scene.namespace}/web, ${container}.env[name="DEBUG"], ${container}.image (by kubectl-set).`,
      `A manual edit that the upgrade has overwritten does not come back: ConfigMap ${scene.namespace}/conf, .metadata.labels.team (by kubectl-patch).`,
    ])
    expect(await dataOf(scene)).toBe('by hand')
    expect((await scene.get('deployment/web')).spec.template.spec.containers[0].image).toBe('app:hotfix')
  })

  test('a canary that somebody has taken back no longer counts as synced', async () => {
    const scene = await installed([conf(1)])
    scene.chart('app', [conf(2)])
    scene.chart('b', [conf(2, 'b')])
    scene.helmfile([{ name: 'app' }, { name: 'b' }])
    scene.module('1.0.0')
    await scene.run('up --from 0.1.0 --release-selector name=app')
    await scene.helm('helm', 'rollback app 1')
    expect(await scene.json('up --release-selector name=b')).toMatchObject({
      outcome: 'partial',
      version: '0.1.0',
      remaining: [`${scene.namespace}/app`],
    })
    expect(await scene.json('up --release-selector name=app')).toMatchObject({
      outcome: 'succeeded',
      version: '1.0.0',
    })
    await scene.run('rollback')
    expect(await dataOf(scene)).toBe('1')
    expect(await scene.get('cm/b')).toBeUndefined()
  })
})

test.concurrent('`status RUN` says who ran it, from which commit, and what it did', async () => {
  const scene = await installed([conf(1), secret('gone', { k: 'a-well-kept-secret' }), deployment('web')])
  scene.chart('app', [conf(2), deployment('web')])
  scene.write('app/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.1.0' })
  const git = (args) =>
    scene.program('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args.split(' ')])
  for (const args of ['init -q', 'add .', 'commit -qm first']) await git(args)
  const { runId } = await scene.json('sync --accept deletes-data')
  expect(await scene.json(`status ${runId}`)).toMatchObject({
    user: 'admin',
    commit: { id: (await git('rev-parse HEAD')).stdout, isModified: false },
    releases: [{ fromChart: '1.0.0', toChart: '1.1.0', changes: 2 }],
    deleted: [{ kind: 'Secret', name: 'gone' }],
    accepted: [{ rule: 'deletes-data', name: 'gone' }],
    health: { wasVerified: false, counts: { progressing: 1 } },
  })
  expect((await scene.run(`status ${runId}`)).stdout).toMatch(/1\.0\.0 -> 1\.1\.0.*Deleted Secret \S+\/gone/s)
  expect(JSON.stringify(await scene.ledger())).not.toContain('well-kept')
  expect((await scene.run('status nope', 1)).stderr).toContain(runId)
})
