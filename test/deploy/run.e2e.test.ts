import { describe, expect, test } from 'vitest'
import { signalChild } from '../../src/util/signal-process.ts'
import { configMap, deployment } from '../support/objects.ts'
import { eventually, useSharedCluster } from '../support/scene.ts'

const newScene = useSharedCluster('runner')
const UP = 'up --from 0.1.0 --no-sync'
const noted = (id: string) => `{ id: '${id}', run: () => note('${id}') }`
/** A step that notes its start, and then waits for the file `go`. */
const GATE =
  "{ id: 'gate', run: ({ waitFor }) => { note('gate'); return waitFor('go', () => existsSync('go')) } }"
const statuses = (run) => run.steps.map(({ key, status }) => `${key} ${status}`)

describe.concurrent('the ledger', () => {
  test('modules run in semver order, and the next `up` goes on from the step that failed', async () => {
    const scene = await newScene()
    scene.module('0.1.0', `pre: [${noted('deployed')}]`)
    scene.module(
      '1.10.0',
      `pre: [${noted('c')}], post: [{ id: 'd', run: () => { if (!existsSync('mended')) throw new Error('broken\\nsecond line') } }]`,
    )
    scene.module(
      '1.9.0',
      `pre: [${noted('b')}, { id: 'never', when: () => { console.log('not JSON'); return false }, run: () => note('never') }], post: [${noted('post')}]`,
    )
    scene.module('1.9.0-rc.1', `pre: [${noted('a')}]`)
    const failed = await scene.json(UP, 1)
    expect(failed).toMatchObject({
      outcome: 'failed',
      version: '0.1.0',
      error: { message: expect.stringContaining('1.10.0/post/d failed: broken') },
    })
    const [run] = (await scene.ledger()).runs
    expect(statuses(run)).toEqual([
      '1.9.0-rc.1/pre/a succeeded',
      '1.9.0/pre/b succeeded',
      '1.9.0/pre/never skipped',
      '1.10.0/pre/c succeeded',
      '1.9.0/post/post succeeded',
      '1.10.0/post/d failed',
    ])
    expect(run.steps.at(-1).note).toBe('broken')

    scene.write('mended', '')
    await scene.run('up --no-sync')
    expect(scene.notes()).toEqual(['a', 'b', 'c', 'post'])
    expect(await scene.ledger()).toMatchObject({ format: 4, version: '1.10.0', completed: [] })
  })

  test('--phase post records the version, but only after pre', async () => {
    const scene = await newScene()
    scene.module('1.0.0', `pre: [${noted('pre')}], post: [${noted('post')}]`)
    expect((await scene.run('up --from 0.1.0 --phase post', 1)).stderr).toContain(
      'pre phase of 1.0.0 has not finished',
    )
    expect(await scene.json('up --from 0.1.0 --phase pre')).toMatchObject({ version: '0.1.0' })
    const between = await scene.snapshot()
    expect(await scene.json('up --phase pre')).toMatchObject({ outcome: 'up-to-date' })
    expect(await scene.snapshot()).toEqual(between)
    expect(await scene.json('up --phase post')).toMatchObject({ version: '1.0.0' })
    expect(scene.notes()).toEqual(['pre', 'post'])
  })

  test.each([
    ['{"format":1,"version":', 'is damaged'],
    ['{"format":5}', 'is in format 5'],
  ])('%s is refused and left untouched', async (text, message) => {
    const scene = await newScene()
    await scene.kubectl(`create namespace ${scene.state}`)
    await scene.apply(configMap('shipstep-ledger', { 'ledger.json': text }), `-n=${scene.state}`)
    const before = await scene.snapshot()
    expect((await scene.run(UP, 1)).stderr).toContain(message)
    expect(await scene.snapshot()).toEqual(before)
  })

  test("is not overwritten after somebody else's edit", async () => {
    const scene = await newScene()
    scene.module('1.0.0', `pre: [${GATE}]`)
    const running = scene.cli(UP)
    await eventually(() => scene.notes()).toEqual(['gate'])
    await scene.patch('cm/shipstep-ledger', { data: { 'ledger.json': '{"mine":true}' } }, `-n=${scene.state}`)
    scene.write('go', '')
    expect(await running).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('changed by something else'),
    })
    expect((await scene.get('cm/shipstep-ledger', scene.state)).data).toEqual({
      'ledger.json': '{"mine":true}',
    })
  })
})

describe.concurrent('the lock', () => {
  test('a second writer exits 3 and names the holder, or waits', async () => {
    const scene = await newScene()
    scene.module('1.0.0', `pre: [${GATE}]`)
    const first = scene.cli(UP)
    await eventually(() => scene.notes()).toEqual(['gate'])
    const { lock, runs } = await scene.json('status')
    expect(lock.holder).toContain(runs[0].id)
    expect(runs[0].status).toBe('running')
    const waiting = scene.cli(`${UP} --lock-timeout 2m`)
    expect((await scene.run(`fix -n ${scene.namespace}`, 3)).stderr).toContain(
      `Another run holds the lock: ${lock.holder}`,
    )
    scene.write('go', '')
    expect((await first).exitCode).toBe(0)
    expect(await waiting).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('Already at 1.0.0') })
  })

  test('five `up` at once run each step exactly once', async () => {
    const scene = await newScene()
    scene.project([configMap('c')])
    scene.module('1.0.0', `pre: [${noted('a')}, ${noted('b')}], post: [${noted('c')}]`)
    const results = await Promise.all([1, 2, 3, 4, 5].map(() => scene.cli('up --from 0.1.0')))
    for (const { exitCode, all } of results) expect([0, 3], all).toContain(exitCode)
    expect(scene.notes()).toEqual(['a', 'b', 'c'])
    expect(await scene.ledger()).toMatchObject({ version: '1.0.0', runs: [{ status: 'succeeded' }] })
    expect((await scene.get('secrets')).items).toHaveLength(1)
  })

  test('a run that loses it stops writing', async () => {
    const scene = await newScene()
    const write = "kube.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'late', namespace } })"
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', run: async ({ kube, waitFor, defer }) => { defer(() => ${write}); note('started'); await waitFor('nothing', () => false).catch(() => ${write}) } }]`,
    )
    const running = scene.cli(UP)
    await eventually(() => scene.notes()).toEqual(['started'])
    const ledger = await scene.ledger()
    await scene.patch('lease/shipstep', { spec: { holderIdentity: 'usurper' } }, `-n=${scene.state}`)
    expect(await running).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('lost its lock') })
    expect(await scene.get('cm/late')).toBeUndefined()
    expect(await scene.ledger()).toEqual(ledger)
    expect((await scene.get('lease/shipstep', scene.state)).spec.holderIdentity).toBe('usurper')
  })
})

describe.concurrent('stopping', () => {
  test.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ])('%s runs the clean-ups, records the state and releases the lock', async (signal, exitCode) => {
    const scene = await newScene()
    scene.write(
      'wait.sh',
      '#!/bin/sh\ntrap "sleep 1; echo child ended >> notes; exit 0" INT\necho started >> notes\nwhile :; do sleep 0.1; done',
    )
    const cleanUp =
      "async () => { await kube.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'cleaned', namespace } }); note('first deferred') }"
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', run: ({ kube, defer, exec }) => { defer(${cleanUp}); defer(() => note('last deferred')); return exec('./wait.sh') } }, ${noted('next')}]`,
    )
    const running = scene.cli(UP)
    await eventually(() => scene.notes()).toEqual(['started'])
    signalChild(running, signal)
    expect((await running).exitCode).toBe(exitCode)
    expect(scene.notes()).toEqual(['started', 'child ended', 'last deferred', 'first deferred'])
    expect(await scene.get('cm/cleaned')).toBeDefined()
    expect((await scene.ledger()).runs).toMatchObject([
      { status: 'interrupted', steps: [{ status: 'interrupted' }] },
    ])
    expect((await scene.get('lease/shipstep', scene.state)).spec.holderIdentity).toBeUndefined()
  })

  test.each([
    ['an interrupt', '', 130],
    ['the time limit', ' --sync-timeout 25s', 1],
  ])('%s lets Helm end properly, so that the release is not left pending', async (_, flag, exitCode) => {
    const scene = await newScene()
    // With no controllers, Helm waits for this Deployment for ever.
    scene.project([deployment('d')], { wait: true })
    const running = scene.cli(`up --from 0.1.0${flag}`)
    await eventually(() => scene.get('deploy/d')).toBeDefined()
    if (!flag) signalChild(running, 'SIGINT')
    expect(await running).toMatchObject({
      exitCode,
      stderr: expect.stringContaining(flag ? 'longer than 25s' : 'Interrupted'),
    })
    expect((await scene.get('secrets')).items.map(({ metadata }) => metadata.labels.status)).toEqual([
      'failed',
    ])
  })

  test.each([
    ['outlasts its time limit', 'forever()', 'longer than 3s'],
    ['exits the process', 'process.exit(0)', 'ended before its work did'],
    ['does not await a call that fails', "{ kube.delete({ kind: 'cm', name: 'x' }) }", 'Await every call'],
    [
      'has a clean-up that fails',
      "defer(() => exec('false'))",
      'A clean-up failed: false failed with exit code 1',
    ],
  ])('a step that %s is no success', async (_, body, message) => {
    const scene = await newScene()
    scene.module('1.0.0', `pre: [{ id: 'a', run: ({ kube, defer, exec }) => ${body} }]`)
    const limit = body === 'forever()' ? ' --step-timeout 3s' : ''
    expect((await scene.run(`${UP}${limit}`, 1)).stderr).toContain(message)
    expect((await scene.ledger()).version).toBe('0.1.0')
  })
})

describe.concurrent('before any write', () => {
  test('a dry run calls only previewable steps, whose clients cannot write', async () => {
    const scene = await newScene()
    const attempts = ["kube.delete({ kind: 'cm', namespace, name: 'c' })", "exec('touch', ['ran'])"]
    const tryAll = `for (const attempt of [${attempts.map((call) => `() => ${call}`)}]) await attempt().catch((error) => note(error.message))`
    scene.module(
      '1.0.0',
      `pre: [${noted('real')}, { id: 'p', previewable: true, run: async ({ kube, exec, dryRun, from, to }) => { note([dryRun, from, to]); ${tryAll} } }]`,
    )
    await scene.apply(configMap('c'))
    const before = await scene.snapshot()
    expect(statuses(await scene.json(`${UP} --dry-run`))).toEqual([
      '1.0.0/pre/real not-previewed',
      '1.0.0/pre/p previewed',
    ])
    expect(scene.notes()).toEqual(['true,0.1.0,1.0.0', 'A dry run cannot write'])
    expect(await scene.snapshot()).toEqual(before)
  })

  test('all missing permissions are listed at once', async () => {
    const scene = await newScene()
    scene.project([deployment('d')])
    const kubeconfig = scene.kubeconfig('u', { user: { token: await scene.userWith('u', {}) } })
    const { stderr } = await scene.run(
      `up --from 6.1.0 --kubeconfig ${kubeconfig} --upgrades ${import.meta.dirname}/../../upgrades`,
      1,
    )
    for (const missing of [
      `get, patch leases.coordination.k8s.io/shipstep in namespace ${scene.state}`,
      `create, list, delete secrets in namespace ${scene.state}`,
      'list, get, patch customresourcedefinitions.apiextensions.k8s.io',
      'list, get, patch configmaps in all namespaces',
      `list, get, create, update secrets in namespace ${scene.namespace}`,
      `get, patch, create deployments.apps in namespace ${scene.namespace}`,
    ])
      expect(stderr).toContain(`- ${missing}`)
  })
})
