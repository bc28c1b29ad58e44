import { once } from 'node:events'
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { dirname } from 'node:path'
import { describe, expect, test } from 'vitest'
import { findTools } from '../../../src/commands/sandbox/tools.ts'
import { signalChild, signalProcess } from '../../../src/util/signal-process.ts'
import { startFaultProxy } from '../../support/fault-proxy.ts'
import {
  claim,
  configMap,
  deployment,
  job,
  ownedBy,
  secret,
  service,
  statefulSet,
  webhookConfiguration,
  widget,
  widgetCrd,
  withPod,
} from '../../support/objects.ts'
import { eventually, useCluster } from '../../support/scene.ts'

const newScene = useCluster()
const LONG = { timeout: 400_000 }
const SHIPSTEP_TEST_BIN = await findTools()

async function rehearsing() {
  const scene = await newScene()
  mkdirSync(scene.path('tmp'))
  Object.assign(scene.env, { SHIPSTEP_TEST_BIN, TMPDIR: scene.path('tmp') })
  return scene
}

describe.concurrent('a rehearsal', () => {
  test(
    'is sealed, runs for real, and names the changes of the upgrade that follows',
    LONG,
    async ({ onTestFinished }) => {
      const scene = await rehearsing()
      let connections = 0
      const listener = createServer((socket) => void [connections++, socket.destroy()])
      await once(listener.listen(0, '127.0.0.1'), 'listening')
      onTestFinished(() => void listener.close())
      const group = `${scene.namespace}.example.com`
      scene.project(
        [configMap('c', { v: '1' }), configMap('dropped'), secret('s', { token: 'planted-secret-value' })],
        {},
        [widgetCrd(group)],
      )
      await scene.helm('helm3', 'install app ./app')
      await scene.kubectl(
        'create -f -',
        JSON.stringify(widget(`${group}/v1`, 'w', { large: 0 })).replace(
          '"large":0',
          '"large":9007199254740993',
        ),
      )
      const hook = webhookConfiguration(scene.namespace, {
        url: `https://127.0.0.1:${listener.address().port}`,
      })
      hook.webhooks[0].failurePolicy = 'Ignore'
      await scene.apply(hook)
      const migration = job('migrate', 'app:1', { annotations: { 'helm.sh/hook': 'pre-upgrade' } })
      const hooked = configMap('c', { v: '2' }, { labels: { hooked: scene.namespace } })
      scene.chart(
        'app',
        [hooked, deployment('d'), claim('data'), service('lb', { type: 'LoadBalancer' }), migration],
        [widgetCrd(group)],
      )
      scene.helmfile([{ name: 'app', wait: true }])
      scene.module('1.0.0', "post: [{ id: 'a', run: ({ rehearsal }) => note(rehearsal) }]")
      const proxy = await startFaultProxy(scene)
      onTestFinished(proxy.stop)

      const report = await scene.json(`rehearse --from 0.1.0 --keep ${proxy.flag}`)
      const { kubeconfig, pid } = report.kept
      onTestFinished(() => void (existsSync(kubeconfig) && signalProcess(pid, 'SIGTERM')))
      expect(report).toMatchObject({
        outcome: 'passed',
        health: Array(3).fill({ status: 'unknown' }),
        notExercised: [
          expect.stringContaining('No container ran'),
          expect.stringContaining(hook.webhooks[0].name),
        ],
      })
      expect(connections).toBe(0)
      expect(proxy.seen.filter(({ method }) => method !== 'GET')).toEqual([])
      expect(scene.notes()).toEqual(['true'])
      const inCopy = async (args) =>
        (
          await scene.program('kubectl', [
            `--kubeconfig=${kubeconfig}`,
            '-n',
            scene.namespace,
            ...args.split(' '),
          ])
        ).stdout
      const stored = `get widgets.${group}/w -o json --show-managed-fields`
      const withoutVersion = (json) => json.replace(/"resourceVersion.*/, '')
      expect(withoutVersion(await inCopy(stored))).toBe(withoutVersion(await scene.kubectl(stored)))
      await inCopy('wait --for=condition=Available deploy/d')
      const { stdout: leaks } = await scene.program(
        'grep',
        ['-rlE', '-D', 'skip', `planted-secret|${btoa('planted-secret-value')}`, 'tmp'],
        { reject: false },
      )
      expect(leaks).toBe('')
      const { server } = JSON.parse(readFileSync(kubeconfig, 'utf8')).clusters[0].cluster
      const stranger = scene.kubeconfig('stranger', {
        cluster: { server, 'certificate-authority': `${dirname(kubeconfig)}/apiserver.crt` },
      })
      await expect(
        scene.program('kubectl', [`--kubeconfig=${stranger}`, 'get', '--raw=/version']),
      ).rejects.toThrow(/logged in|Unauthorized/)
      signalProcess(pid, 'SIGTERM')
      await eventually(() => readdirSync(scene.path('tmp'))).toEqual([])

      const real = await scene.json('up --from 0.1.0 --sync-arg=--no-hooks --sync-arg=--wait=hookOnly')
      const changed = ({ changes }) => changes.map(({ action, kind, name }) => `${action} ${kind} ${name}`)
      expect(changed(report)).toEqual(changed(real))
    },
  )

  test('fails as the real run does on what only the sum of the changes breaks', LONG, async () => {
    const scene = await rehearsing()
    const limit = (count) => ({ 'services.loadbalancers': count })
    await scene.kubectl('create quota few --hard services.loadbalancers=1')
    await scene.patch('quota/few', { status: { hard: limit('1'), used: limit('0') } }, '--subresource=status')
    for (const name of ['a', 'b']) scene.chart(name, [service(name, { type: 'LoadBalancer' })])
    scene.helmfile([{ name: 'a' }, { name: 'b' }])
    const [rehearsed, real] = [await scene.json('rehearse', 2), await scene.json('sync', 1)]
    expect(rehearsed.outcome).toBe('failed')
    expect(real.blockers).toEqual([])
    for (const { error } of [rehearsed, real]) expect(error.message).toContain('exceeded quota')
    expect(readdirSync(scene.path('tmp'))).toEqual([])
  })

  test(
    'from an older checkout needs no cluster, and is inconclusive without a command or an operator',
    LONG,
    async () => {
      const scene = await rehearsing()
      scene.chart('old/app', [configMap('c', { v: '1' })])
      scene.write('old/app/Chart.yaml', { apiVersion: 'v2', name: 'app', version: '1.0.0' })
      scene.helmfile([{ name: 'app', chart: './app' }], {}, 'old/helmfile.yaml')
      scene.project([configMap('c', { v: '2' })])
      scene.module(
        '1.0.0',
        "post: [{ id: 'a', run: async ({ exec, waitFor }) => { await exec('touch', ['ran']); await waitFor('an operator', () => false, { timeout: '1h' }) } }]",
      )
      expect(
        await scene.json('rehearse --against old', 1, { env: { KUBECONFIG: scene.path('absent') } }),
      ).toMatchObject({
        outcome: 'inconclusive',
        reasons: [expect.stringContaining('exec of touch'), expect.stringContaining('operator')],
        changes: [{ action: 'update', fields: [{ path: '.data.v' }] }],
      })
      expect(existsSync(scene.path('ran'))).toBe(false)
    },
  )

  test.each(['SIGINT', 'SIGKILL'])('leaves no server running after %s', LONG, async (signal) => {
    const scene = await rehearsing()
    scene.module('1.0.0', "pre: [{ id: 'a', run: () => { note(process.env.KUBECONFIG); return forever() } }]")
    const running = scene.cli('rehearse --from 0.1.0 --no-sync')
    await eventually(() => scene.notes()).toHaveLength(1)
    const { port } = new URL(JSON.parse(readFileSync(scene.notes()[0], 'utf8')).clusters[0].cluster.server)
    signalChild(running, signal)
    await running
    await eventually(() =>
      fetch(`http://127.0.0.1:${port}`).then(
        () => 'open',
        ({ cause }) => cause.code,
      ),
    ).toBe('ECONNREFUSED')
    expect(readdirSync(scene.path('tmp')).length > 0).toBe(signal === 'SIGKILL')
  })
})

test.concurrent(
  'a rehearsal fails on a Pod that admission refuses, and sees what hooks and the garbage collector delete',
  LONG,
  async () => {
    const scene = await rehearsing()
    scene.project([configMap('owner'), statefulSet('db')])
    await scene.helm('helm', 'install app ./app')
    const routine = job('nightly')
    routine.spec.suspend = true
    await scene.apply(ownedBy(routine, await scene.get('statefulset/db')))
    await scene.apply([
      ownedBy(configMap('owned'), await scene.get('cm/owner')),
      // Unlike the claim of an ephemeral volume, it does not come and go with its owner.
      ownedBy(claim('unrelated'), await scene.get('job/nightly')),
    ])
    await scene.kubectl(`label namespace ${scene.namespace} pod-security.kubernetes.io/enforce=baseline`)
    scene.chart('app', [withPod(statefulSet('db'), { hostNetwork: true })])
    const hooks = [
      { events: ['presync'], command: 'kubectl', args: ['-n', scene.namespace, 'delete', 'pvc/unrelated'] },
    ]
    scene.helmfile([{ name: 'app', hooks }])

    const withheld = scene.cli('rehearse')
    const [first] = await once(withheld.stderr, 'data')
    signalChild(withheld, 'SIGINT')
    await withheld
    expect(String(first)).toContain('This rehearsal will stop before the sync')

    const report = await scene.json('rehearse --allow-commands --accept pod-refused', 2)
    expect(report.health).toMatchObject([
      { name: 'db', status: 'failed', message: expect.stringContaining('violates PodSecurity') },
    ])
    expect(
      report.changes
        .filter(({ isSideEffect }) => isSideEffect)
        .map(({ name, causedBy }) => [name, causedBy?.name])
        .sort(),
    ).toEqual([
      ['owned', 'owner'],
      ['unrelated', undefined],
    ])
    expect(report.blockers).toMatchObject([{ rule: 'deletes-data', object: { name: 'unrelated' } }])
    expect(await scene.alive('pvc')).toEqual(['unrelated'])
    expect(await scene.alive('cm')).toEqual(['owned', 'owner'])
  },
)
