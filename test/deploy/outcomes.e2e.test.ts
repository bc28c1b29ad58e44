import { describe, expect, test } from 'vitest'
import { signalChild, signalProcess } from '../../src/util/signal-process.ts'
import { startFaultProxy } from '../support/fault-proxy.ts'
import { configMap, deployment } from '../support/objects.ts'
import { eventually, SHORT_LEASE, useSharedCluster } from '../support/scene.ts'

const newScene = useSharedCluster('honesty')
const UP = 'up --from 0.1.0 --no-sync'
const COPY =
  "await kube.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name: 'copy' } })"

describe.concurrent('a step is recorded only when its work is done', () => {
  test('a read that is not awaited is waited for, along with what follows it', async () => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', run({ kube }) { ['old'].forEach(async (name) => { await kube.get({ kind: 'cm', namespace, name }); for await (const _ of kube.list({ kind: 'cm', namespace })); ${COPY} }) } },
             { id: 'b', run: async ({ kube }) => note(Boolean(await kube.get({ kind: 'cm', namespace, name: 'copy' }))) },
             { id: 'race', run: ({ waitFor }) => Promise.race([waitFor('never', () => false), waitFor('soon', () => existsSync('notes'), { timeout: '0' })]) }]`,
    )
    await scene.run(UP)
    expect(scene.notes()).toEqual(['true'])
  })

  test.each([
    ['a wait that is not awaited', "{ waitFor('x', () => false) }", 'Await every call'],
    [
      'a call from a timer of its own',
      `{ setTimeout(async () => { ${COPY} }, 300) }`,
      'outlived step 1.0.0/pre/a',
    ],
    ['an object that is thrown', "{ throw { code: 409, message: 'taken' } }", 'failed: taken'],
  ])('%s fails the run, and the step runs again', async (_, body, message) => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', run: ({ kube, waitFor }) => ${body} }, { id: 'b', run: ({ waitFor }) => waitFor('x', () => false) }]`,
    )
    expect((await scene.run(UP, 1)).stderr).toContain(message)
    expect((await scene.ledger()).completed).toEqual([])
  })

  test('a step that blocks the event loop is told so', async () => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      "pre: [{ id: 'a', run: () => { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 21_000) } }]",
    )
    expect((await scene.run(UP, 1)).stderr).toContain('a step blocked the event loop')
  })
})

describe.concurrent("a module's own code", () => {
  test('keeps off stdout, and its children see the pinned context', async () => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      `pre: [{ id: 'a', async run() {
        const { execSync } = await import('node:child_process')
        process.stdout.write('raw'); (await import('node:console')).log('logged'); execSync('echo child', { stdio: 'inherit' })
        note(execSync('kubectl config current-context').toString().trim())
      } }]`,
    )
    const other = scene.write('other', {
      contexts: [{ name: 'meant', context: { cluster: 'throwaway', user: 'admin' } }],
    })
    const env = { KUBECONFIG: `${scene.cluster.kubeconfig}:${other}` }
    expect(await scene.json(`${UP} --context meant`, 0, { env })).toMatchObject({ outcome: 'succeeded' })
    expect(scene.notes()).toEqual(['meant'])
  })

  test('can be interrupted while it loads', async () => {
    const scene = await newScene()
    scene.write(
      'upgrades/v1_0_0.ts',
      "(await import('node:fs')).writeFileSync('notes', 'loading'); await new Promise(() => setInterval(() => {}, 1000))",
    )
    const running = scene.cli(UP)
    await eventually(() => scene.notes()).toEqual(['loading'])
    signalChild(running, 'SIGTERM')
    expect((await running).exitCode).toBe(143)
  })
})

describe.concurrent('Helm starts no write once the lock may be lost', () => {
  test.each(['SIGSTOP', 'SIGKILL'])(
    'after %s in a slow hook, a newer upgrade is not overwritten',
    async (signal) => {
      const scene = await newScene()
      const hooks = [
        {
          events: ['presync'],
          command: 'sh',
          args: ['-c', 'echo $PPID >> notes; until [ -e go ]; do sleep 0.2; done'],
        },
      ]
      scene.project([configMap('c', { v: '{{ .Values.v }}' })], { values: [{ v: 'old' }], hooks })
      scene.helmfile([{ name: 'app', values: [{ v: 'new' }] }], {}, 'new.yaml')
      const first = scene.cli('up --from 0.1.0', { env: { ...SHORT_LEASE, TMPDIR: scene.folder } })
      await eventually(() => scene.notes()).toHaveLength(1)
      signalChild(first, signal)
      await scene.run('up --to 1.1.0 -f new.yaml')
      scene.write('go', '')
      setTimeout(() => signalChild(first, 'SIGCONT'), 3000)
      expect((await first).exitCode).not.toBe(0)
      await eventually(() => signalProcess(Number(scene.notes()[0]), 0)).toBe(false)
      expect((await scene.get('cm/c')).data.v).toBe('new')
      expect((await scene.get('secrets')).items).toHaveLength(1)
    },
  )

  test('a Helm that is at work when shipstep is suspended is stopped before the lock can be taken', async () => {
    const scene = await newScene()
    // With no controllers, Helm waits for this Deployment for ever.
    scene.project([deployment('d')], { wait: true })
    const first = scene.cli('up --from 0.1.0', { env: { TMPDIR: scene.folder } })
    await eventually(() => scene.get('deploy/d')).toBeDefined()
    signalChild(first, 'SIGSTOP')
    await eventually(async () => (await scene.get('secrets')).items[0].metadata.labels.status).toBe('failed')
    signalChild(first, 'SIGCONT')
    expect(await first).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('the process was suspended'),
    })
  })
})

describe.concurrent('the version', () => {
  test('is recorded, and the post steps run, once every release of this cluster has been synced', async () => {
    const scene = await newScene()
    scene.module(
      '1.0.0',
      "pre: [{ id: 'a', run: () => note('pre') }], post: [{ id: 'a', run: () => note('post') }]",
    )
    for (const name of ['a', 'b']) scene.chart(name, [configMap(name)])
    scene.helmfile([
      { name: 'a' },
      { name: 'b' },
      { name: 'gone', installed: false },
      { name: 'far', kubeContext: 'elsewhere' },
    ])
    const left = { version: '0.1.0', remaining: [`${scene.namespace}/b`] }
    expect(await scene.json('up --from 0.1.0 --release-selector name=a')).toMatchObject({
      outcome: 'partial',
      ...left,
    })
    expect(await scene.json('status')).toMatchObject(left)
    expect(scene.notes()).toEqual(['pre'])
    expect(await scene.json('up --release-selector name=b')).toMatchObject({
      outcome: 'succeeded',
      version: '1.0.0',
    })
    expect(scene.notes()).toEqual(['pre', 'post'])
  })
})

describe.concurrent('an error names its true cause', () => {
  test('a state namespace that is being terminated, a quota, and a temporary folder that cannot be written', async () => {
    const scene = await newScene()
    scene.project([configMap('c')])
    expect(
      (await scene.run('up --from 0.1.0', 1, { env: { TMPDIR: scene.path('absent') } })).stderr,
    ).toContain('Set TMPDIR')
    await scene.kubectl(`create namespace ${scene.state}`)
    await scene.kubectl(`create quota q --hard configmaps=0 -n ${scene.state}`)
    await scene.patch(
      'quota/q',
      { status: { hard: { configmaps: '0' }, used: { configmaps: '0' } } },
      '--subresource=status',
      `-n=${scene.state}`,
    )
    expect((await scene.run(UP, 1)).stderr).toContain('Raise that ResourceQuota')
    await scene.kubectl(`delete namespace ${scene.state} --wait=false`)
    expect((await scene.json(`${UP} --dry-run`, 2)).blockers).toMatchObject([{ rule: 'state-namespace' }])
  })

  test('a 504 in the dry run names the object', async ({ onTestFinished }) => {
    const scene = await newScene()
    scene.project([configMap('slow')])
    const proxy = await startFaultProxy(scene, ({ url }) => (url.includes('dryRun') ? '504' : undefined))
    onTestFinished(proxy.stop)
    expect((await scene.run(`plan ${proxy.flag}`, 1)).stderr).toContain(
      `The dry run of ConfigMap ${scene.namespace}/slow`,
    )
  })
})
