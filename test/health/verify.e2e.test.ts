import { describe, expect, test } from 'vitest'
import { sleep } from '../../src/util/time.ts'
import { startFaultProxy } from '../support/fault-proxy.ts'
import {
  claim,
  configMap,
  coreObject,
  failingHook,
  hook,
  job,
  ownedBy,
  secret,
  service,
  statefulSet,
  widget,
  withPod,
} from '../support/objects.ts'
import { eventually } from '../support/scene.ts'
import {
  available,
  BRIEFLY,
  GROUP,
  imagesOf,
  installed,
  messageOf,
  PATIENTLY,
  running,
  setStatus,
  statusesOf,
  useClusterWithPods,
  web,
} from './support.ts'

const newScene = useClusterWithPods()
const note = configMap('note')
const set = (tag, spec = {}) => running(statefulSet('web', spec), tag)
const daemons = (tag) => ({ ...web(tag, { updateStrategy: { type: 'OnDelete' } }), kind: 'DaemonSet' })
const resource = (v) => widget(`${GROUP}/v1`, 'web', { v })
const ready = (status) => (scene) =>
  setStatus(scene, 'widget/web', { conditions: [{ type: 'Ready', status, observedGeneration: 1 }] })
const oneAtMost = { strategy: { rollingUpdate: { maxUnavailable: 1 } } }
const onDelete = { updateStrategy: { type: 'OnDelete' } }
const holdPending = (scene) => scene.cluster.simulated.heldPending.add(`${scene.namespace}/web`)
const failingJob = { ...job('web', 'app:crash'), spec: { ...job('web', 'app:crash').spec, backoffLimit: 0 } }
const lateClaim = { ...claim('web'), spec: { ...claim('').spec, storageClassName: 'late' } }

// Helm's own wait passes most of the broken ones, or fails the harmless ones.
const UPGRADES = [
  { what: 'a good rollout', old: web('1'), next: web('2', { replicas: 2 }), status: 'healthy' },
  {
    what: 'a Deployment whose new Pod crashes',
    old: web('1'),
    next: web('crash'),
    status: 'failed',
    says: /Pod web-\S+: container app is in CrashLoopBackOff, last exit code 1\n.*logs web-\S+ --container=app --previous/,
  },
  {
    what: 'a StatefulSet whose new Pod crashes',
    old: set('1'),
    next: set('crash'),
    status: 'failed',
    says: /Pod web-0: container app is in CrashLoopBackOff/,
  },
  {
    what: 'a crashing init container',
    next: withPod(web('1'), { initContainers: [{ name: 'init', image: 'app:crash' }] }),
    status: 'failed',
    says: /container init is in CrashLoopBackOff/,
  },
  {
    what: 'one replica with maxUnavailable 1',
    old: web('1', oneAtMost),
    next: web('crash', oneAtMost),
    status: 'failed',
  },
  {
    what: 'a Pod that admission refuses',
    old: web('1'),
    prepare: (scene) =>
      scene.kubectl(`label namespace ${scene.namespace} pod-security.kubernetes.io/enforce=baseline`),
    next: withPod(web('2'), { hostNetwork: true }),
    status: 'failed',
    says: /cannot be created.*\n.*violates PodSecurity/,
  },
  {
    what: 'a paused Deployment',
    old: web('1'),
    next: web('crash', { paused: true }),
    status: 'not-rolled-out',
    says: /paused/,
  },
  {
    what: 'an OnDelete StatefulSet',
    old: set('1', onDelete),
    next: set('crash', onDelete),
    status: 'not-rolled-out',
    says: /OnDelete/,
  },
  {
    what: 'an OnDelete DaemonSet',
    old: daemons('1'),
    next: daemons('crash'),
    status: 'not-rolled-out',
    says: /OnDelete/,
  },
  {
    what: 'a Job that is about to fail',
    next: failingJob,
    status: 'failed',
    says: /BackoffLimitExceeded\nPod web-\S+: container app has failed, last exit code 1/,
  },
  {
    what: 'a LoadBalancer with no address',
    prepare: holdPending,
    next: service('web', { type: 'LoadBalancer' }),
    status: 'progressing',
    says: /no address/,
  },
  { what: 'a custom resource with no status', next: resource('1'), status: 'unknown' },
  {
    what: 'a custom resource that was Ready a generation ago',
    old: resource('1'),
    prepare: ready('True'),
    next: resource('2'),
    status: 'progressing',
  },
  { what: 'an unused WaitForFirstConsumer claim', prepare: holdPending, next: lateClaim, status: 'healthy' },
  {
    what: 'a custom resource that was not Ready before',
    old: resource('1'),
    prepare: ready('False'),
    next: resource('1'),
    status: 'progressing',
    isOldDamage: true,
  },
]

describe.concurrent('sync --verify, with a stand-in for the kubelet', () => {
  test.each(UPGRADES)(
    'judges $what as $status',
    async ({ old, prepare, next, status, says = /./, isOldDamage }) => {
      const scene = await newScene()
      await installed(scene, [note, ...(old ? [old] : [])])
      if (old?.spec.template) await available(scene, `${old.kind.toLowerCase()}/web`)
      await prepare?.(scene)
      scene.chart('app', [note, next])
      const fails = ['failed', 'progressing'].includes(status) && !isOldDamage
      const report = await scene.json(
        `sync ${fails ? BRIEFLY : PATIENTLY} --accept pod-refused`,
        Number(fails),
      )
      expect(report.outcome).toBe(fails ? 'unhealthy' : 'succeeded')
      expect(report.health.map(({ logs, isUnseen, ...entry }) => entry)).toEqual([
        {
          release: `${scene.namespace}/app`,
          kind: next.kind,
          namespace: scene.namespace,
          name: 'web',
          status,
          before: isOldDamage ? status : old ? 'healthy' : 'unknown',
          message: expect.stringMatching(says),
          isOldDamage,
        },
      ])
    },
  )

  test('fails a Pod that is ready, and crashes in the quiet period', async () => {
    const scene = await newScene()
    await installed(scene, [web('1')])
    scene.chart('app', [web('late')])
    const run = scene.cli('sync --verify --verify-timeout 25s --settle 5m -o json')
    await eventually(() => imagesOf(scene)).toEqual(['app:late'])
    await available(scene, 'deployment/web')
    await scene.cluster.failPods('app:late')
    const { exitCode, stdout } = await run
    expect(exitCode).toBe(1)
    expect(statusesOf(JSON.parse(stdout))).toEqual({ 'Deployment/web': 'failed' })
  })

  test('counts the time in which Helm waited for a hook towards the quiet period', async () => {
    const scene = await newScene()
    await installed(scene, [web('1')])
    const finishHook = await scene.cluster.failPods('app:migration', 'NotReady')
    scene.chart('app', [web('2'), hook(running(job('migration'), 'migration'), 'post-upgrade')])
    const run = scene.run('apply --verify --settle 3s')
    await eventually(async () => (await imagesOf(scene)).sort()).toEqual(['app:2', 'app:migration'])
    await sleep(8000)
    await finishHook()
    const { stdout, stderr } = await run
    expect(stdout + stderr).toContain('Verifying the health')
    expect(stdout + stderr).not.toContain('has to hold')

    scene.chart('app', [web('3')])
    const next = await scene.run('apply --verify --settle 10s')
    expect(next.stdout + next.stderr).toContain('has to hold')
  })

  test('reads the Pods of many workloads in one list, or by selector where that list is refused or crowded', async () => {
    const scene = await newScene()
    await installed(scene, [web('1', {}, 'one'), web('1', {}, 'two'), web('slow', {}, 'three')])
    await Promise.all(['one', 'two'].map((name) => available(scene, `deployment/${name}`)))
    const listsOfVerify = async (choose = undefined) => {
      const proxy = await startFaultProxy(scene, choose)
      const report = await scene.json(`verify --verify-timeout 1s ${proxy.flag}`, 2).finally(proxy.stop)
      expect(statusesOf(report)).toEqual({
        'Deployment/one': 'healthy',
        'Deployment/two': 'healthy',
        'Deployment/three': 'progressing',
      })
      expect(messageOf(report, 'three')).toContain('Pod three-')
      return new Set(proxy.seen.map(({ url }) => url).filter((url) => url.includes('/pods?'))).size
    }
    expect(await listsOfVerify()).toBe(1)
    expect(await listsOfVerify(({ url }) => (/pods\?limit/.test(url) ? '403' : undefined))).toBe(4)
    const stranger = (index) =>
      coreObject('Pod', `a-${index}`, { containers: [{ name: 'app', image: 'app:1' }] })
    await scene.apply(Array.from({ length: 140 }, (_, index) => stranger(index)))
    expect(await listsOfVerify()).toBe(4)
  })

  test('records no version while it is unhealthy, however often it is retried, and then deploys the fix', async () => {
    const scene = await newScene()
    await installed(scene, [web('1'), web('crash', {}, 'broken')])
    await available(scene, 'deployment/web')
    delete scene.env.SHIPSTEP_VERIFY
    scene.module('1.0.0', `post: [{ id: 'after', run: () => note('after') }]`)
    scene.chart('app', [web('absent', { replicas: 5 }), web('crash', {}, 'broken')])
    const { stdout, stderr } = await scene.run('up --from 0.1.0 --verify-timeout 12s', 1)
    expect(stdout).toMatch(
      /Failed: Deployment \S+\/web, .*\n.*\n {2}Pods web-\S+ and 2 more: container app is in ImagePullBackOff for image app:absent\n/,
    )
    expect(stdout).toMatch(/Warning: unhealthy before this run.*\n {2}Deployment \S+\/broken/)
    expect(stderr).toMatch(/^\d\d:\d\d:\d\d \[1\/1\] \S+\/app: upgraded in /m)
    expect(stderr).not.toContain('  | ')
    expect(await scene.json('up --verify-timeout 1s', 1)).toMatchObject({
      outcome: 'unhealthy',
      version: '0.1.0',
      health: [
        { name: 'web', before: 'healthy' },
        { name: 'broken', isOldDamage: true },
      ],
    })
    expect(await scene.json('verify --verify-timeout 1s', 2)).toMatchObject({ outcome: 'unhealthy' })

    scene.chart('app', [web('2'), web('crash', {}, 'broken')])
    expect(await scene.json('up --settle 1s')).toMatchObject({ outcome: 'succeeded', version: '1.0.0' })
    expect((await imagesOf(scene)).sort()).toEqual(['app:2', 'app:crash'])
    expect(scene.notes()).toEqual(['after'])
    expect((await scene.ledger()).deploys.flatMap(({ baselines }) => baselines)).toEqual([])
  })

  test.for(['sync', 'run 1.0.0', 'apply'])(
    '`%s` verifies unless told not to, and so does its rollback',
    async (command) => {
      const scene = await newScene()
      await installed(scene, [web('1')])
      await available(scene, 'deployment/web')
      delete scene.env.SHIPSTEP_VERIFY
      scene.module('1.0.0')
      scene.chart('app', [web('slow')])
      expect(await scene.json(`${command} --verify-timeout 1s`, 1)).toMatchObject({ outcome: 'unhealthy' })
      expect(statusesOf(await scene.json('rollback --settle 0'))).toEqual({ 'Deployment/web': 'healthy' })
      expect(await scene.json(`${command} --no-verify`)).toMatchObject({ outcome: 'succeeded' })
    },
  )

  test("follows an operator's workload, a Service's endpoints and a deletion that hangs, also on a retry", async () => {
    const scene = await newScene()
    const held = widget(`${GROUP}/v1`, 'held')
    await installed(scene, [resource('1'), held, web('1'), service('web')])
    await scene.patch('widget/held', { metadata: { finalizers: [`${GROUP}/clean-up`] } })
    await scene.apply(ownedBy(widget(`${GROUP}/v1`, 'between'), await scene.get('widget/web')))
    await scene.apply(ownedBy(web('operated', {}, 'operated'), await scene.get('widget/between')))
    await available(scene, 'deployment/operated')
    await eventually(
      async () => (await scene.get('endpointslices')).items[0]?.endpoints?.[0]?.conditions.ready,
    ).toBe(true)

    scene.chart('app', [
      resource('2'),
      web('1'),
      service('web', { ports: [{ name: 'http', port: 80, targetPort: 'renamed' }] }),
    ])
    scene.module(
      '1.0.0',
      `pre: [{ id: 'operate', run: ({ kube }) => kube.patch({ kind: 'deployment', namespace, name: 'operated' }, { spec: ${JSON.stringify(web('crash', {}, 'operated').spec)} }) }]`,
    )
    const expected = {
      'Widget/web': 'unknown',
      'Widget/held': 'progressing',
      'Deployment/web': 'healthy',
      'Deployment/operated': 'failed',
      'Service/web': 'failed',
    }
    const report = await scene.json(`up --from 0.1.0 ${BRIEFLY}`, 1)
    expect(statusesOf(report)).toEqual(expected)
    expect(messageOf(report, 'held')).toContain(`finalizer ${GROUP}/clean-up`)
    expect(statusesOf(await scene.json('up --verify --verify-timeout 1s', 1))).toEqual(expected)
  })

  test('does not blame a Service while its old Pod lingers and the new one has no address', async () => {
    const scene = await newScene()
    const lingering = withPod(set('1'), {}, { lifecycle: { preStop: { sleep: { seconds: 3 } } } })
    await installed(scene, [lingering, service('web')])
    await eventually(
      async () => (await scene.get('endpointslices')).items[0]?.endpoints?.[0]?.conditions.ready,
    ).toBe(true)
    scene.chart('app', [set('large'), service('web')])
    const report = await scene.json(`sync ${BRIEFLY}`, 1)
    expect(statusesOf(report)).toEqual({ 'StatefulSet/web': 'progressing', 'Service/web': 'progressing' })
    expect(report.health.map(({ message }) => message)).toContain(
      `it waits for StatefulSet ${scene.namespace}/web`,
    )
  })

  test('waits longer while a changed ConfigMap is on its way to running Pods', async () => {
    const scene = await newScene()
    const volumes = [{ name: 'v', configMap: { name: 'note' } }]
    const mounting = withPod(web('1'), { volumes }, { volumeMounts: [{ name: 'v', mountPath: '/v' }] })
    await installed(scene, [note, mounting])
    await available(scene, 'deployment/web')
    scene.chart('app', [configMap('note', { a: 'b' }), mounting])
    const { healthGaps } = await scene.json('apply --verify --settle 5s --verify-timeout 1s')
    expect(healthGaps).toEqual([expect.stringContaining('a new file could still have broken Deployment')])
  })

  test('without --verify it exits 0, and says what is amiss', async () => {
    const scene = await newScene()
    await installed(scene, [note])
    scene.chart('app', [web('slow')])
    expect((await scene.run('sync')).stdout).toMatch(/Still progressing:\n {2}Deployment \S+\/web/)
    expect((await scene.ledger()).deploys.flatMap(({ baselines }) => baselines)).toEqual([])
  })
})

describe.concurrent('while Helm waits', () => {
  test.each([{ wait: true }, { atomic: true }])(
    'with %j, it says for what, and explains the failure',
    async (settings) => {
      const scene = await newScene()
      await installed(scene, [web('1')], { ...settings, timeout: 14 })
      await available(scene, 'deployment/web')
      scene.chart('app', [web('absent')])
      const { stdout, stderr } = await scene.run('sync', 1)
      expect(stderr).toMatch(
        /\[1\/1\] \S+: [\d.]+s left for Deployment \S+\/web \(ImagePullBackOff: 1\/1 updated/,
      )
      expect(stderr).toContain('Error: UPGRADE FAILED')
      expect(stdout).toMatch(/Pod web-\S+: container app is in ImagePullBackOff/)
    },
  )

  test('it names a failed hook and its reason, though Helm deletes it', async () => {
    const scene = await newScene()
    await installed(scene, [note])
    scene.chart('app', [
      note,
      hook(
        { ...failingJob, metadata: { name: 'migrate-{{ randAlpha 4 | lower }}' } },
        'pre-upgrade',
        'hook-failed',
      ),
    ])
    const { health } = await scene.json('sync', 1)
    expect(health).toMatchObject([
      {
        kind: 'Job',
        status: 'failed',
        message: expect.stringMatching(/hook.*\nPod migrate-\S+: container app has failed, last exit code 1/),
      },
    ])
    expect(await scene.alive('jobs')).toEqual([])
  })
})

describe.concurrent('verify', () => {
  test('writes nothing, masks what an Event quotes, and says what it may not read', async () => {
    const scene = await newScene()
    await installed(scene, [web('1'), secret('key', { token: 'a-well-kept-secret' })])
    scene.chart('slow', [web('slow', {}, 'slow')])
    const before = await available(scene, 'deployment/web').then(() => scene.snapshot())
    expect(await scene.json('verify --settle 1s')).toMatchObject({
      outcome: 'succeeded',
      health: [{ status: 'healthy' }],
    })
    expect(await scene.snapshot()).toEqual(before)

    const records = { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] }
    const as = async (name, ...here) =>
      `--kubeconfig ${scene.kubeconfig(name, { user: { token: await scene.userWith(name, { here }) } })}`
    expect(await scene.json(`verify --settle 0 ${await as('blind', records)}`, 1)).toMatchObject({
      outcome: 'incomplete',
      health: [{ status: 'unknown' }],
    })
    const counting = await as('counting', records, {
      apiGroups: ['apps'],
      resources: ['deployments'],
      verbs: ['get'],
    })
    expect((await scene.run(`verify --settle 0 ${counting}`)).stdout).toContain(
      'Incomplete: This user may not read pods, replicasets.apps',
    )

    await scene.kubectl('set image deployment/web app=app:slow')
    await eventually(() => imagesOf(scene)).toContain('app:slow')
    const { metadata } = (await scene.get('pods')).items.find(
      ({ spec }) => spec.containers[0].image === 'app:slow',
    )
    const involvedObject = { kind: 'Pod', namespace: scene.namespace, name: metadata.name, uid: metadata.uid }
    await scene.apply({
      apiVersion: 'v1',
      kind: 'Event',
      metadata: { name: 'e' },
      involvedObject,
      type: 'Warning',
      reason: 'FailedMount',
      message: 'a-well-kept-secret is wrong',
    })
    scene.helmfile([{ name: 'app' }, { name: 'slow' }])
    const report = await scene.json('verify --verify-timeout 5s', 2)
    expect(messageOf(report, 'web')).toContain('Newest warning: FailedMount: (masked) is wrong')
    expect(messageOf(report, 'slow')).toBe('it is not installed')
  })
})

describe.concurrent('the way back', () => {
  test('is not healthy while a skipped release that the deploy has broken still is, and nor is a rerun', async () => {
    const scene = await newScene()
    await installed(scene, [web('1')])
    await available(scene, 'deployment/web')
    scene.chart('other', [note])
    const args = ['-n', scene.namespace, 'set', 'image', 'deployment/web', 'app=app:crash']
    scene.helmfile([
      { name: 'app' },
      { name: 'other', hooks: [{ events: ['postsync'], command: 'kubectl', args }] },
    ])
    const apply = 'apply --verify --verify-timeout 4s --settle 1s'
    const { outcome, rollback } = await scene.json(`${apply} --rollback-on-failure`, 1)
    expect([outcome, rollback.outcome, rollback.health[0].name]).toEqual(['unhealthy', 'unhealthy', 'web'])
    await scene.run(apply, 1)
  })

  test('--rollback-on-failure replaces a stuck Pod while Helm waits, verifies that, and reports both', async () => {
    const scene = await newScene()
    await installed(scene, [set('1', { replicas: 2 })], { wait: true, timeout: 10 })
    await available(scene, 'statefulset/web', 2)
    scene.chart('app', [set('crash', { replicas: 2 })])
    scene.module('1.0.0', `pre: [{ id: 'one', run() {}, undo: () => note('undone') }]`)
    const report = await scene.json('up --from 0.1.0 --rollback-on-failure --settle 1s', 1)
    expect(report).toMatchObject({
      outcome: 'rolled-back',
      version: '0.1.0',
      health: [{ status: 'failed' }],
      rollback: { outcome: 'succeeded', health: [{ status: 'healthy' }] },
    })
    expect(report.rollback.changes).toContainEqual(
      expect.objectContaining({ kind: 'Pod', name: 'web-1', action: 'recreate' }),
    )
    expect(await imagesOf(scene)).toEqual(['app:1', 'app:1'])
    expect(scene.notes()).toEqual(['undone'])
    const { runs, deploys } = await scene.ledger()
    expect(runs.map(({ status }) => status)).toEqual(['succeeded', 'rolled-back'])
    expect(deploys.flatMap(({ baselines }) => baselines)).toEqual([])
  })

  test('a blocker stops that rollback, whatever was accepted for the way there', async () => {
    const scene = await newScene()
    await installed(scene, [note])
    scene.chart('app', [note, claim('data'), failingJob])
    const { stdout } = await scene.run(`sync ${PATIENTLY} --rollback-on-failure --accept deletes-data`, 1)
    expect(stdout).toMatch(/The rollback:\n+Blocker \[deletes-data\].*was NOT rolled back/s)
    expect(await scene.alive('pvc')).toEqual(['data'])
  })

  test('a rollback plans to replace the stuck Pods from the partition up, and does so one at a time', async () => {
    const scene = await newScene()
    const spec = { replicas: 3, updateStrategy: { rollingUpdate: { partition: 1 } } }
    await installed(scene, [set('early', spec)])
    await available(scene, 'statefulset/web', 3)
    scene.chart('app', [set('later', spec)])
    await scene.run(`sync ${PATIENTLY}`)
    await scene.cluster.failPods('app:later')
    await available(scene, 'statefulset/web', 1)
    const first = (await scene.get('pod/web-0')).metadata.uid

    expect((await scene.run('rollback --dry-run')).stdout).toMatch(
      /Deletes 2 objects:\n {2}Pod \S+\/web-1 .*stuck unready.*\n {2}Pod \S+\/web-2 /,
    )
    await scene.run(`rollback ${PATIENTLY}`)
    expect(await imagesOf(scene)).toEqual(['app:early', 'app:early', 'app:early'])
    expect((await scene.get('pod/web-0')).metadata.uid).toBe(first)
  })

  test('without the permission to delete that Pod, it prints the command', async () => {
    const scene = await newScene()
    await installed(scene, [set('1')])
    await available(scene, 'statefulset/web')
    scene.chart('app', [set('absent')])
    await scene.run('sync')
    await eventually(() => imagesOf(scene)).toEqual(['app:absent'])
    const everywhere = [
      { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] },
      { apiGroups: ['*'], resources: ['statefulsets', 'secrets', 'configmaps', 'leases'], verbs: ['*'] },
    ]
    const token = await scene.userWith('deployer', { everywhere })
    const { stdout, stderr } = await scene.run(
      `rollback --kubeconfig ${scene.kubeconfig('deployer', { user: { token } })}`,
    )
    expect(stderr).toMatch(/kubectl .* delete pod web-0/)
    expect(stdout).toMatch(/Rolled back.* But 1 object is failing/)
    expect(await imagesOf(scene)).toEqual(['app:absent'])
  })
})

describe.concurrent('after a failure', () => {
  test('an atomic release has changed its Pods, so --rollback-on-failure replaces the stuck one', async () => {
    const scene = await newScene()
    scene.chart('app', [set('1')])
    scene.helmfile([{ name: 'app', atomic: true, timeout: 12 }])
    await scene.run('sync')
    scene.chart('app', [set('crash')])
    expect(await scene.json('sync --rollback-on-failure --settle 0', 1)).toMatchObject({
      outcome: 'rolled-back',
    })
    expect(await imagesOf(scene)).toEqual(['app:1'])
  })

  test('a retry of another release verifies this one too, until a Job that failed and has gone is accepted', async () => {
    const scene = await newScene()
    scene.chart('app', [failingJob])
    scene.chart('b', [failingHook()])
    scene.helmfile([{ name: 'app' }, { name: 'b', needs: ['app'] }])
    scene.module('1.0.0')
    delete scene.env.SHIPSTEP_VERIFY
    await scene.run('up --from 0.1.0', 1)
    await eventually(async () =>
      (await scene.get('job/web')).status.conditions.map(({ type }) => type),
    ).toContain('Failed')
    await scene.kubectl('delete job/web')
    scene.chart('b', [note])
    expect(await scene.json('up --release-selector name=b', 1)).toMatchObject({
      outcome: 'unhealthy',
      version: '0.1.0',
      health: [{ message: 'BackoffLimitExceeded, and it has gone' }],
    })
    expect(await scene.json('up --settle 0 --accept unhealthy=web')).toMatchObject({
      version: '1.0.0',
      findings: [{ rule: 'unhealthy', remedy: 'accept' }],
    })
  })

  test('a rollout that only took too long is no way back for the next one', async () => {
    const scene = await newScene()
    await installed(scene, [web('1')])
    const mend = await scene.cluster.failPods('app:tardy', 'NotReady')
    scene.chart('app', [web('tardy')])
    await scene.run('sync --verify --verify-timeout 1s', 1)
    await mend()
    await scene.run('verify --settle 0')
    scene.chart('app', [web('slow')])
    await scene.run('sync')
    await scene.run(`rollback ${PATIENTLY}`)
    expect(await imagesOf(scene)).toEqual(['app:tardy'])
  })
})
