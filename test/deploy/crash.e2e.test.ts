import { describe, expect, test } from 'vitest'
import { signalChild, signalProcess } from '../../src/util/signal-process.ts'
import { startFaultProxy } from '../support/fault-proxy.ts'
import { claim, configMap } from '../support/objects.ts'
import { eventually, lastApplied, managers, SHORT_LEASE, useCluster } from '../support/scene.ts'

const newScene = useCluster()
const OBJECTS = 20
const FIX =
  "{ id: 'fix', run: ({ lastApplied }) => lastApplied.fix({ namespaces: [namespace], threshold: 0 }) }"

describe.concurrent('after SIGKILL, a second `up` takes the expired lock and finishes', () => {
  const isPatch = ({ method, url }, pattern) =>
    method === 'PATCH' && pattern.test(url) && !url.includes('dryRun')
  const stages = {
    'inside a step': (request) => request.url.endsWith('/configmaps/probe'),
    'among the patches': (request) => isPatch(request, /configmaps\/c14$/),
    'during the sync': (request) => isPatch(request, /configmaps\/app\?/),
    'before the last ledger write': (request) =>
      isPatch(request, /shipstep-ledger/) && request.body.includes('"version\\": \\"1.0.0'),
  }

  test.each(Object.entries(stages))('%s', async (stage, isFatal) => {
    const scene = await newScene()
    await scene.seed(OBJECTS)
    const pidFile = scene.path('helmfile.pid')
    const hooks = [{ events: ['presync'], command: 'sh', args: ['-c', `echo $PPID > ${pidFile}`] }]
    scene.project([configMap('app', { a: '1' })], { hooks })
    const probe =
      "{ id: 'probe', run: async ({ kube }) => { await kube.get({ kind: 'cm', namespace, name: 'probe' }); note('pre') } }"
    scene.module('1.0.0', `pre: [${probe}, ${FIX}], post: [{ id: 'a', run: () => note('post') }]`)

    const proxy = await startFaultProxy(scene, (request) => {
      if (!isFatal(request)) return undefined
      signalChild(first, 'SIGKILL')
      // As when a CI runner or a node goes away, helmfile's process group dies too.
      if (stage === 'during the sync') signalProcess(-Number(scene.read('helmfile.pid')), 'SIGKILL')
      return 'reset-before'
    })
    const first = scene.cli(`up --from 0.1.0 ${proxy.flag}`, {
      env: { ...SHORT_LEASE, TMPDIR: scene.folder },
    })
    expect((await first).signal).toBe('SIGKILL')
    proxy.stop()
    // A clock far ahead must not keep a dead run's lock alive.
    await scene.patch(
      'lease/shipstep',
      { spec: { renewTime: '2099-01-01T00:00:00.000000Z' } },
      `-n=${scene.state}`,
    )

    const { stderr } = await scene.run('up')
    expect(stderr.includes('Marked revision 1')).toBe(stage === 'during the sync')

    const { items } = await scene.get('configmaps')
    expect(items.filter(lastApplied)).toEqual([])
    expect(items.map(managers)).toEqual([['helm/Apply'], ...Array(OBJECTS).fill(['kubectl/Apply'])])
    expect(scene.notes()).toEqual(['pre', 'post'])
    const { version, runs } = await scene.ledger()
    expect(version).toBe('1.0.0')
    expect(runs.map(({ status }) => status)).toEqual(['succeeded', 'interrupted'])
  })

  test('a run outlasts an API server that refuses every request for a while', async ({ onTestFinished }) => {
    const scene = await newScene()
    await scene.seed(OBJECTS)
    scene.module('1.0.0', `pre: [${FIX}]`)
    let outageEnds: number | undefined
    const proxy = await startFaultProxy(scene, (request) => {
      if (isPatch(request, /configmaps\/c14$/)) outageEnds ??= performance.now() + 5000
      return performance.now() < outageEnds ? 'reset-before' : undefined
    })
    onTestFinished(proxy.stop)
    await scene.run(`up --from 0.1.0 --no-sync ${proxy.flag}`)
    expect((await scene.get('configmaps')).items.filter(lastApplied)).toEqual([])
  })

  test('a server that has gone away ends the run, and is no fresh install', async () => {
    const scene = await newScene()
    await scene.seed(OBJECTS)
    scene.module('1.0.0', `pre: [${FIX}]`)
    const proxy = await startFaultProxy(scene, (request) =>
      isPatch(request, /configmaps\/c14$/) ? proxy.stop() : undefined,
    )
    const up = `up --from 0.1.0 --no-sync ${proxy.flag}`
    expect((await scene.run(up, 1, { env: SHORT_LEASE })).stderr).toContain('could not be renewed')
    expect((await scene.run(up, 1)).stderr).toContain(
      `Cannot reach ${proxy.cluster.server} (context "throwaway")`,
    )
    expect((await scene.ledger()).version).toBe('0.1.0')
  })
})

test('a restart of the API server that outlasts the lock stops the run, and the next one goes on', async () => {
  const scene = await newScene()
  await scene.seed(OBJECTS)
  scene.module(
    '1.0.0',
    `pre: [{ id: 'gate', run: ({ waitFor }) => { note('gate'); return waitFor('go', () => existsSync('go')) } }, ${FIX}]`,
  )
  const running = scene.cli('up --from 0.1.0 --no-sync', { env: SHORT_LEASE })
  await eventually(() => scene.notes()).toEqual(['gate'])
  await scene.cluster.stopApiServer()
  expect(await running).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('lost its lock') })
  scene.write('go', '')
  await scene.cluster.startApiServer()
  await scene.run('up --no-sync')
  expect((await scene.get('configmaps')).items.filter(lastApplied)).toEqual([])
  expect((await scene.ledger()).version).toBe('1.0.0')
})

test('a verification outlasts a restart of the API server', async () => {
  const scene = await newScene()
  scene.project([claim('data')])
  await scene.helm('helm', 'install app ./app')
  const running = scene.cli('verify --settle 1s')
  let progress = ''
  running.stderr.on('data', (text) => (progress += text))
  await eventually(() => progress).toContain('it is not bound')
  await scene.cluster.stopApiServer()
  await eventually(() => progress).toContain('Cannot reach')
  await scene.cluster.startApiServer()
  await scene.patch('pvc/data', { status: { phase: 'Bound' } }, '--subresource=status')
  expect(await running).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('Health: 1 healthy') })
})
