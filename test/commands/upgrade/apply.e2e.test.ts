import { rmSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { configMap, failingHook, hook, job, secret, widgetCrd } from '../../support/objects.ts'
import { showing } from '../../support/renders.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('apply')
const conf = (name, v = '1') => configMap(name, { v })
const noting = (event, script = 'true') => ({
  events: [event],
  command: 'sh',
  args: ['-c', `echo ${event} {{ .Release.Name }} >> notes; ${script}`],
})
const synced = ({ releases }) =>
  releases
    .filter(({ action }) => action !== 'skip')
    .map(({ release }) => release.split('/')[1])
    .sort()
const revisionsOf = async (scene) =>
  Object.fromEntries(
    (await scene.get('secrets')).items
      .filter(({ metadata }) => metadata.labels?.status === 'deployed')
      .map(({ metadata: { labels } }) => [labels.name, Number(labels.version)]),
  )

async function platform(releases, chartOf = (name) => [conf(name)]) {
  const scene = await newScene()
  for (const { name } of releases) scene.chart(name, chartOf(name))
  scene.helmfile(releases)
  await scene.plainSync()
  scene.write('notes', '')
  return scene
}

describe.concurrent('apply', () => {
  test('syncs just what renders otherwise, in the order of its needs, and says which hooks will not run', async () => {
    const hooks = [noting('preapply'), noting('presync')]
    const names = ['changed', 'drifted', 'hooked', 'valued', 'bumped', 'deleted']
    const releases = (more = {}) =>
      names.map((name, index) => ({
        name,
        needs: names.slice(index + 1, index + 2),
        ...(index < 3 && { hooks }),
        ...more[name],
      }))
    const scene = await platform(releases(), (name) => [conf(name), hook(conf(`${name}-hook`))])
    await scene.patch('cm/drifted', { data: { v: null } })
    await scene.kubectl('delete cm/deleted')
    scene.chart('changed', [conf('changed', '2'), hook(conf('changed-hook'))])
    scene.chart('hooked', [conf('hooked'), hook(conf('hooked-hook', '2'))])
    scene.write('bumped/Chart.yaml', { apiVersion: 'v2', name: 'bumped', version: '1.0.1' })
    scene.helmfile(releases({ valued: { values: [{ unused: 1 }] } }))

    const { stdout } = await scene.run('plan -o json')
    expect(JSON.parse(stdout).sync.skippedHooks.map(({ event, name }) => `${event} ${name}`)).toEqual([
      ...['deleted', 'bumped', 'valued'].map((name) => `pre-upgrade ${name}-hook`),
      'presync sh',
      'pre-upgrade drifted-hook',
    ])
    scene.write('plan.json', stdout)
    await scene.run('apply --plan plan.json')
    expect(await revisionsOf(scene)).toEqual({
      changed: 2,
      hooked: 2,
      drifted: 1,
      valued: 1,
      bumped: 1,
      deleted: 1,
    })
    expect(scene.notes().slice(0, 3).sort()).toEqual([
      'preapply changed',
      'preapply drifted',
      'preapply hooked',
    ])
    expect(scene.notes().slice(3)).toEqual(['presync hooked', 'presync changed'])
    expect((await scene.get('cm/drifted')).data).toBeUndefined()
    expect(await scene.get('cm/deleted')).toBeUndefined()

    expect((await scene.run('apply')).stdout).toContain('Skipped, with no change in 6 releases')
    expect(scene.notes()).toHaveLength(5)
    await scene.run('plan --detailed-exitcode', 4)
    await scene.run('sync')
    expect((await scene.get('cm/drifted')).data).toEqual({ v: '1' })
    expect((await scene.get('cm/deleted')).data).toEqual({ v: '1' })
    await scene.run('plan --detailed-exitcode')
  })

  test('a retry leaves out what has succeeded, but not a release whose hook has failed', async () => {
    const after = (name) => [noting('postsync', `test ! -e ${name}-fails`)]
    const scene = await platform(['good', 'bad'].map((name) => ({ name, hooks: after(name) })))
    for (const name of ['good', 'bad']) scene.chart(name, [conf(name, '2')])
    scene.write('bad-fails', '')
    expect((await scene.run('apply', 1)).stderr).toContain('hook[sh]: command `sh` failed')
    await scene.program('rm', ['bad-fails'])
    expect(synced(await scene.json('apply'))).toEqual(['bad'])
    expect(synced(await scene.json('apply'))).toEqual([])
    await scene.run('rollback')
    expect((await scene.get('cm/good')).data.v).toBe('1')
    expect((await scene.get('cm/bad')).data.v).toBe('1')
  })

  test('releases overlap, and after a failure, one whose presync hook has run is still synced', async () => {
    const waitsFor = (what) => [
      noting('presync', `for i in $(seq 300); do ${what} && exit; sleep 0.3; done; exit 1`),
    ]
    const scene = await platform(['fails', 'first', 'late'].map((name) => ({ name })))
    const isThere = (labels) => `kubectl -n ${scene.namespace} get secrets -l ${labels} -o name | grep -q .`
    scene.helmfile(
      [
        { name: 'fails', hooks: waitsFor(isThere('name=first,version=2')) },
        { name: 'first' },
        { name: 'late', hooks: waitsFor('grep -q "postsync fails" notes') },
      ].map((it) => ({ ...it, hooks: [...(it.hooks ?? []), noting('postsync')] })),
    )
    for (const name of ['first', 'late']) scene.chart(name, [conf(name, '2')])
    scene.chart('fails', [conf('fails', '2'), failingHook()])
    expect(synced(await scene.json('apply', 1))).toEqual(['fails', 'first', 'late'])
    expect(await revisionsOf(scene)).toEqual({ fails: 1, first: 2, late: 2 })

    scene.helmfile(['fails', 'first', 'late'].map((name) => ({ name })))
    scene.chart('fails', [conf('fails')])
    expect(synced(await scene.json('apply'))).toEqual(['fails'])
  })

  test('does not skip a release that looks up what another one changes', async () => {
    const scene = await newScene()
    scene.chart('source', [secret('source', { v: 'the-first-value' })])
    scene.chart('reader', [
      showing('reader', '(lookup "v1" "Secret" .Release.Namespace "source").data | toJson | sha256sum'),
    ])
    scene.chart('third', [
      showing('third', '(lookup "v1" "ConfigMap" .Release.Namespace "reader").data | toJson | sha256sum'),
    ])
    scene.helmfile([
      { name: 'source' },
      { name: 'reader', needs: ['source'] },
      { name: 'third', needs: ['reader'] },
    ])
    await scene.plainSync()
    expect(synced(await scene.json('apply'))).toEqual([])
    const before = (await scene.get('cm/third')).data.seen
    scene.chart('source', [secret('source', { v: 'the-second-value' })])
    await scene.run('apply')
    expect((await scene.get('cm/third')).data.seen).not.toBe(before)
  })

  test.each([
    ['apply', ['a'], ['presync a']],
    ['sync --changed-only', ['a', 'b'], ['presync a', 'presync b']],
  ])(
    'under the selectors of a nested helmfile, `%s` runs no hook without its Helm',
    async (command, expected, notes) => {
      const releases = ['a', 'b'].map((name) => ({ name, labels: { tier: 'x' }, hooks: [noting('presync')] }))
      const scene = await platform(releases)
      scene.helmfile(releases, {}, 'nested.yaml')
      scene.write('helmfile.yaml', { helmfiles: [{ path: 'nested.yaml', selectors: ['tier=x'] }] })
      scene.chart('a', [conf('a', '2')])
      expect(synced(await scene.json(command))).toEqual(expected)
      expect(scene.notes()).toEqual(notes)
    },
  )

  test('takes a value that names a file for text, and sees a Secret that somebody has filled in', async () => {
    const setting = (value) => [{ name: 'a', set: [{ name: 'log', value }] }, { name: 'b' }]
    const scene = await platform(setting('/dev/zero'), (name) => [secret(name, { key: '' })])
    expect(synced(await scene.json('apply'))).toEqual([])
    scene.helmfile(setting('/dev/../dev/zero'))
    await scene.patch('secret/b', { data: { key: btoa('filled in') } })
    const plan = await scene.json('plan')
    expect(synced(plan)).toMatchObject([])
    expect(plan.drift).toMatchObject([{ name: 'b', fields: [{ path: '.data.key' }] }])
  })

  test.for(['helm', 'helm3'])(
    'under %s, the number of the next revision does not change a first one',
    async (helm) => {
      const numbered = (v) => [
        conf('migrate-{{ .Release.Revision }}', v),
        hook(conf('seed-{{ .Release.Revision }}')),
      ]
      const scene = await platform([{ name: 'a' }], () => numbered('1'))
      expect(await scene.json(`apply -b ${helm}`)).toMatchObject({
        releases: [{ action: 'skip' }],
        drift: [],
      })
      scene.chart('a', numbered('2'))
      await scene.run(`apply -b ${helm}`)
      expect((await scene.get('cm/migrate-2')).data).toEqual({ v: '2' })
    },
  )

  test("a change of a value does not take a CRD back to the chart's older copy", async () => {
    const scene = await newScene()
    const crd = (...fields) => widgetCrd(`${scene.namespace}.example.com`, { fields })
    scene.chart('a', [conf('a')], [crd('x')])
    scene.helmfile([{ name: 'a' }])
    await scene.plainSync()
    await scene.applyRaw(crd('x', 'y'), 'helm', { force: true })
    const ahead = await scene.get(`crd/${crd().metadata.name}`)
    scene.chart('a', [conf('a', '2')], [crd('x')])
    expect((await scene.json('apply')).changes).toMatchObject([{ name: 'a' }])
    expect((await scene.get(`crd/${crd().metadata.name}`)).spec).toEqual(ahead.spec)
  })

  test('a sync that is held to a plan does not run a Job again that the plan has not shown', async () => {
    const seed = {
      ...job('seed', 'app:1'),
      spec: { ...job('seed', 'app:1').spec, ttlSecondsAfterFinished: 0 },
    }
    const scene = await platform([{ name: 'a' }, { name: 'b' }], (name) => [name === 'a' ? conf('a') : seed])
    await scene.kubectl('delete job/seed')
    scene.write('plan.json', (await scene.run('plan -o json')).stdout)
    expect(synced(await scene.json('sync --plan plan.json'))).toEqual(['a'])
    expect(await scene.get('job/seed')).toBeUndefined()
  })

  test('in an upgrade, a skipped release counts as synced', async () => {
    const scene = await platform([{ name: 'a' }, { name: 'b' }])
    scene.chart('b', [conf('b', '2')])
    scene.module('1.0.0')
    expect(await scene.json('up --from 0.1.0 --changed-only --release-selector name=a')).toMatchObject({
      outcome: 'partial',
      remaining: [`${scene.namespace}/b`],
    })
    expect(
      await scene.json('up --changed-only --sync-concurrency 0 --release-selector name=b'),
    ).toMatchObject({ version: '1.0.0' })
    await scene.run('rollback')
    expect(await revisionsOf(scene)).toEqual({ a: 1, b: 3 })
    expect((await scene.get('cm/b')).data.v).toBe('1')
  })
})

test.concurrent('`up --or-sync` deploys with or without a new version, and never past a module', async () => {
  const scene = await newScene()
  const deploy = async (v, flags, exitCode = 0) => {
    scene.chart('app', [conf('c', v)])
    const { stderr } = await scene.run(`up --or-sync ${flags}`.trim(), exitCode)
    return [(await scene.get('cm/c'))?.data.v, stderr]
  }
  scene.project([])
  expect(await deploy('1', '', 1)).toEqual([undefined, expect.stringContaining('--from')])
  const { outcome, health } = await scene.json('up --from 1.0.0 --verify --settle 0', 1)
  expect(outcome).toBe('unhealthy')
  expect(health[0].message).toBe('it is not installed')

  expect((await deploy('1', '--from 1.0.0'))[0]).toBe('1')
  scene.module('1.1.0', `pre: [{ id: 'a', run: () => note('ran') }]`)
  expect(await deploy('2', '--from 1.0.0')).toEqual(['2', expect.any(String)])
  expect((await deploy('3', ''))[0]).toBe('3')
  expect(scene.notes()).toEqual(['ran'])
  scene.chart('app', [conf('c', '4')])
  expect((await scene.run('apply --concurrency 2 --dry-run --diff')).stdout).toContain('--concurrency=2')
  rmSync(scene.path('upgrades'), { recursive: true })
  expect(await deploy('4', '', 1)).toEqual([
    '3',
    expect.stringContaining('Module 1.1.0 has run on this cluster'),
  ])
})
