import { describe, expect, test } from 'vitest'
import { startFaultProxy } from '../../support/fault-proxy.ts'
import { killBefore } from '../../support/kill.ts'
import { claim, configMap, failingHook, secret } from '../../support/objects.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('deploys')
const conf = configMap('{{ .Release.Name }}', { v: '{{ .Values.v }}' })
const randomKey = secret('{{ .Release.Name }}', { nonce: '{{ randAlphaNum 12 }}' })
const FAILS = `{{ if eq (toString .Values.v) "fails" }}${JSON.stringify(failingHook())}{{ end }}`

/** A project whose releases each have a ConfigMap with their value. The value `fails` fails in a hook. */
async function project(more = []) {
  const scene = await newScene()
  scene.chart('chart', [conf, FAILS, ...more])
  const declare = (values, { file = 'helmfile.yaml', each = {}, ...rest } = {}) =>
    scene.helmfile(
      Object.entries(values).map(([name, v]) => ({
        name,
        chart: scene.path('chart'),
        skipDeps: true,
        values: [{ v }],
        ...each[name],
      })),
      rest,
      file,
    )
  const values = async () =>
    Object.fromEntries(
      (await scene.get('cm')).items
        .filter(({ data }) => data?.v)
        .map(({ metadata, data }) => [metadata.name, data.v]),
    )
  const revisions = async (name) =>
    (await scene.get(`secrets -l owner=helm,name=${name}`)).items.map(
      ({ metadata }) => metadata.labels.status,
    )
  return { scene, declare, values, revisions }
}

describe.concurrent('a deploy', () => {
  test('takes in its retry after a kill, even if its charts are random', async () => {
    const { scene, declare, values, revisions } = await project([randomKey])
    declare({ a: 1, b: 1, c: 1 })
    await scene.plainSync()
    declare({ a: 2, b: 2, c: 2 }, { each: { b: { needs: ['a'] }, c: { needs: ['b'] } } })
    await killBefore(scene, 'apply', ({ url }) => url.includes('/configmaps/b?'))
    expect(await revisions('b')).toEqual(['deployed', 'pending-upgrade'])
    await scene.run('plan --detailed-exitcode', 4)
    await scene.run('apply')
    expect(await revisions('b')).toEqual(['superseded', 'failed', 'deployed'])
    await scene.run('rollback')
    expect(await values()).toEqual({ a: '1', b: '1', c: '1' })
  })

  test('that follows a failed one takes back only what it changed, to the last good revision', async () => {
    const { scene, declare, values, revisions } = await project()
    const each = { b: { needs: ['a', 'new'] } }
    declare({ a: 1, b: 1, c: 1 })
    await scene.plainSync()
    declare({ a: 2, new: 1, b: 'fails', c: 1 }, { each })
    const first = await scene.json('apply', 1)
    declare({ a: 2, new: 1, b: 'fails', c: 2 }, { each: { b: { needs: ['c'] } } })
    expect(await scene.json('sync --rollback-on-failure', 1)).toMatchObject({ outcome: 'rolled-back' })
    expect(await values()).toEqual({ a: '2', new: '1', b: '1', c: '1' })
    expect(await revisions('a')).toHaveLength(3)

    expect(await scene.json('rollback')).toMatchObject({ outcome: 'up-to-date' })
    await scene.run(`rollback ${first.runId}`)
    expect(await values()).toEqual({ a: '1', b: '1', c: '1' })
  })

  test('takes in a retry from a fresh checkout, whose packaged dependency is built anew', async () => {
    const { scene, declare } = await project([randomKey])
    scene.write('top/Chart.yaml', {
      apiVersion: 'v2',
      name: 'top',
      version: '1.0.0',
      dependencies: [{ name: 'chart', version: '1.0.0', repository: 'file://../chart' }],
    })
    declare(
      { a: 1 },
      { each: { a: { chart: scene.path('top'), skipDeps: false, values: [{ chart: { v: 'fails' } }] } } },
    )
    for (const _ of [1, 2]) {
      await scene.program('sh', ['-c', 'rm -rf top/charts top/Chart.lock; sleep 1; touch chart/Chart.yaml'])
      await scene.run('apply', 1)
    }
    expect((await scene.json('status')).deploys.map(({ runs }) => runs.length)).toEqual([2])
  })

  test('is undone in its own environment, also if it had only steps', async () => {
    const { scene, declare } = await project()
    declare({ a: 1 })
    scene.module('1.0.0', "pre: [{ id: 'a', run() {}, undo: ({ helmfile }) => note(helmfile.environment) }]")
    await scene.run('run 1.0.0 --no-sync -e staging')
    await scene.run('rollback -e prod', 1)
    await scene.run('rollback')
    expect(scene.notes()).toEqual(['staging'])
  })

  test("of one repository is not another's, although CI checks both out at one path", async () => {
    const { scene, declare, values } = await project()
    const checkOut = (name) =>
      scene.write('.git/config', `[remote "origin"]\n\turl = git@127.0.0.1:team/${name}.git\n`)
    for (const name of ['shop', 'blog']) {
      checkOut(name)
      declare({ [name]: 1 })
      expect((await scene.json('apply')).findings).toEqual([])
    }
    checkOut('shop')
    await scene.run('rollback', 1)
    await scene.run('rollback -f helmfile.yaml')
    expect(await values()).toEqual({ blog: '1' })
  })

  test("does not clear somebody else's pending revision", async () => {
    const { scene, declare } = await project()
    declare({ a: 1 })
    await killBefore(scene, 'apply', ({ url }) => url.includes('/configmaps/a?'))
    const { blockers } = await scene.json(`apply --state-namespace ${scene.state}-other`, 1)
    expect(blockers).toMatchObject([{ rule: 'stuck-release' }])
  })

  test('belongs to its helmfile and environment, and so does the version', async () => {
    const { scene, declare, values } = await project()
    const environments = { prod: {}, staging: {} }
    for (const v of [1, 2])
      for (const name of Object.keys(environments)) {
        declare({ [name]: v })
        scene.write(
          'helmfile.yaml',
          `${JSON.stringify({ environments })}\n---\n${scene.read('helmfile.yaml')}`,
        )
        await scene.run(
          v === 1 && name === 'prod' ? 'up --from 1.0.0 --to 1.1.0 -e prod' : `apply -e ${name}`,
        )
      }
    expect((await scene.json('up --to 1.1.0 -e staging', 1)).blockers).toMatchObject([
      { rule: 'other-environment' },
    ])
    expect((await scene.run('rollback', 1)).stderr).toMatch(/environment staging.*environment prod/s)
    expect((await scene.run('rollback -f other.yaml', 1)).stderr).toContain(
      'No deploy on record is of that helmfile',
    )
    await scene.run('rollback -e prod')
    expect(await values()).toEqual({ prod: '1', staging: '2' })
  })

  test('of an upgrade syncs, in its retry, just what has changed since a `post` step failed', async () => {
    const { scene, declare, values, revisions } = await project()
    scene.module(
      '1.0.0',
      "post: [{ id: 'a', run() { if (!existsSync('mended')) throw new Error('wrong') } }]",
    )
    scene.module('1.1.0')
    declare({ a: 'wrong', b: 1 })
    expect((await scene.json('up --from 0.1.0 --to 1.0.0', 1)).blockers).toMatchObject([
      { rule: 'newer-module' },
    ])
    await scene.run('up --from 0.1.0', 1)
    declare({ a: 'right', b: 1 })
    scene.write('mended', '')
    await scene.run('up')
    expect(await values()).toEqual({ a: 'right', b: '1' })
    expect(await revisions('b')).toEqual(['deployed'])
  })

  test('is not said to be undone while an object that a hook has deleted is missing', async () => {
    const { scene, declare } = await project()
    declare({ a: 1, b: 1 })
    await scene.plainSync()
    const hooks = [
      {
        events: ['presync'],
        command: 'sh',
        args: ['-c', `kubectl -n ${scene.namespace} delete cm b; false`],
      },
    ]
    declare({ a: 2, b: 2 }, { each: { b: { hooks, needs: ['a'] } } })
    const { outcome, rollback } = await scene.json('apply --rollback-on-failure', 1)
    expect(outcome).toBe('failed')
    expect(rollback).toMatchObject({
      outcome: 'partial',
      stays: expect.arrayContaining([expect.stringMatching(/^ConfigMap \S+\/b .* is missing/)]),
    })
  })

  test('writes to the ledger equally often for one release and for five', async ({ onTestFinished }) => {
    const writesFor = async (names) => {
      const { scene, declare } = await project()
      const proxy = await startFaultProxy(scene)
      onTestFinished(proxy.stop)
      declare(Object.fromEntries(names.map((name) => [name, 1])))
      for (const command of ['apply', 'rollback']) await scene.run(`${command} ${proxy.flag}`)
      return proxy.seen.filter(
        ({ method, url }) => method !== 'GET' && url.includes(`${scene.state}/configmaps`),
      ).length
    }
    expect(await writesFor([...'abcde'])).toBe(await writesFor(['a']))
  })
})

test.concurrent('`check --live` applies the remedies of just the modules that `plan` does', async () => {
  const scene = await newScene()
  scene.project([conf, claim('data')])
  await scene.plainSync()
  scene.chart('app', [conf])
  scene.module('1.0.0', "remedies: [{ do: 'keep', kind: 'pvc', namespace, name: 'data' }]")
  await scene.run('check --live', 2)
  await scene.run('plan', 2)
  await scene.run('up --from 0.1.0 --phase pre')
  await scene.run('check --live')
  await scene.run('plan')
})
