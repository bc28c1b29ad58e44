import { readFileSync } from 'node:fs'
import { request } from 'node:https'
import { describe, expect, onTestFinished, test } from 'vitest'
import { FAULTS, seededRandom, startFaultProxy } from '../../support/fault-proxy.ts'
import { eventually, fixAll, lastApplied, managers, useCluster, withoutVersion } from '../../support/scene.ts'

// Without the watch cache, a continue token expires as soon as etcd is compacted.
const newScene = useCluster(['--watch-cache=false'])
const configMaps = async (scene) =>
  (
    await (
      await scene.client()
    ).request({ method: 'GET', path: `/api/v1/namespaces/${scene.namespace}/configmaps` })
  ).items
const isRepair = ({ method, url }) => method === 'PATCH' && /configmaps\/c\d+$/.test(url)
const ALL = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }]

describe.concurrent('through a proxy', () => {
  test('with 20% of requests hit, each of 1,000 objects is repaired once and can be restored', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    await scene.seed(1000)
    const original = await configMaps(scene)
    const random = seededRandom(Number(process.env.SEED ?? 620))
    const proxy = await startFaultProxy(scene, () =>
      random() < 0.2 ? FAULTS[Math.floor(random() * FAULTS.length)] : undefined,
    )
    onTestFinished(proxy.stop)

    const report = await scene.json(`${fixAll(scene)} --concurrency 16 --request-timeout 2s ${proxy.flag}`)
    expect(new Set(proxy.seen.map(({ fault }) => fault))).toEqual(new Set([...FAULTS, undefined]))
    expect(report.objects.map(({ name, outcome }) => `${name} ${outcome}`).sort()).toEqual(
      original.map(({ metadata }) => `${metadata.name} repaired`).sort(),
    )
    const accepted = proxy.seen.filter((seen) => isRepair(seen) && seen.status === 200).map(({ url }) => url)
    expect(accepted).toHaveLength(1000)
    expect(new Set(accepted).size).toBe(1000)
    for (const object of await configMaps(scene)) {
      expect(lastApplied(object)).toBeUndefined()
      expect(managers(object)).toEqual(['kubectl/Apply'])
    }

    await scene.run(`restore ${report.runId}`)
    expect((await configMaps(scene)).map(withoutVersion)).toEqual(original.map(withoutVersion))
  })

  test('lists are paged, metadata-only and compressed, on few connections; Retry-After is obeyed', async ({
    onTestFinished,
  }) => {
    const scene = await newScene()
    await scene.seed(300)
    const proxy = await startFaultProxy(scene, async ({ url }) => {
      if (url.endsWith('/c7')) await scene.kubectl('delete cm c7')
      return url.endsWith('/c3') && proxy.seen.filter((seen) => seen.url === url).length === 1
        ? '429'
        : undefined
    })
    onTestFinished(proxy.stop)
    const { objects } = await scene.json(`${fixAll(scene)} --concurrency 4 ${proxy.flag}`)
    expect(objects.filter(({ outcome }) => outcome !== 'repaired')).toMatchObject([
      { name: 'c7', outcome: 'gone' },
    ])

    const lists = proxy.seen.filter(({ url }) => url.includes('/configmaps?'))
    expect(lists.length).toBeGreaterThan(1)
    for (const { headers } of lists)
      expect(headers).toMatchObject({
        accept: expect.stringContaining('MetadataList'),
        'accept-encoding': 'gzip',
      })
    expect(proxy.connections.peak).toBeLessThanOrEqual(4 + 2)
    const [refused, retried] = proxy.seen.filter(({ url }) => url.endsWith('/c3'))
    expect(retried.at - refused.at).toBeGreaterThanOrEqual(990)
  })

  test("none of a second writer's changes is lost", async () => {
    const scene = await newScene()
    await scene.seed(40)
    const kube = await scene.client()
    const resource = (await kube.discover()).named('cm')
    const running = scene.cli(`${fixAll(scene)} -o json`)
    const written = Array.from({ length: 40 }, () => ({}))
    for (let round = 0; running.exitCode === null; round++) {
      await Promise.all(
        written.map((data, index) => {
          if (Math.floor(index / 8) !== round % 5) return undefined
          data[`k${round}`] = 'v'
          return kube.patch(resource, { namespace: scene.namespace, name: `c${index}` }, { data }, 'writer')
        }),
      )
    }
    const { exitCode, all } = await running
    expect(exitCode, all).toBe(0)
    for (const object of await configMaps(scene)) {
      const data = written[object.data.index]
      expect(object.data).toEqual({ ...data, index: object.data.index })
      expect(lastApplied(object)).toBeUndefined()
      const owned = object.metadata.managedFields.find(({ manager }) => manager === 'writer').fieldsV1[
        'f:data'
      ]
      expect(Object.keys(owned).sort()).toEqual(
        Object.keys(data)
          .map((key) => `f:${key}`)
          .sort(),
      )
    }
  })

  test('a token that expires mid-run is replaced by its plugin, once', async ({ onTestFinished }) => {
    const scene = await newScene()
    await scene.seed(60)
    // The server stops honouring a token when the Secret that it is bound to is deleted.
    const lasting = await scene.userWith('u', { everywhere: ALL })
    await scene.kubectl('create secret generic anchor')
    const expiring = await scene.kubectl(
      'create token u --bound-object-kind Secret --bound-object-name anchor',
    )
    const credential = (token) => JSON.stringify({ status: { token } })
    const command = scene.write(
      'plugin.sh',
      `#!/bin/sh\ncd ${scene.folder}\n[ -s notes ] && echo '${credential(lasting)}' || echo '${credential(expiring)}'\necho "$KUBERNETES_EXEC_INFO" >> notes`,
    )
    const probe = scene.kubeconfig('probe', { user: { token: expiring } })
    const proxy = await startFaultProxy(scene, async (seen) => {
      if (!seen.url.endsWith('/c20') || !seen.headers.authorization.endsWith(expiring)) return
      await scene.kubectl('delete secret anchor')
      await eventually(() =>
        scene.kubectl(`--kubeconfig ${probe} get --raw /api`).catch(() => 'refused'),
      ).toBe('refused')
    })
    onTestFinished(proxy.stop)
    const exec = { apiVersion: 'client.authentication.k8s.io/v1', command, interactiveMode: 'Never' }
    const { all } = await scene.run(
      `${fixAll(scene)} --kubeconfig ${scene.kubeconfig('k', { user: { exec }, cluster: proxy.cluster })}`,
    )
    expect(proxy.seen.map(({ status }) => status)).toContain(401)
    expect(scene.notes().map((line) => JSON.parse(line).kind)).toEqual(['ExecCredential', 'ExecCredential'])
    expect((await configMaps(scene)).filter(lastApplied)).toEqual([])
    expect(all).not.toContain(expiring)
  })
})

test("the real server's 410 in the middle of a list loses and repeats nothing", async () => {
  const scene = await newScene()
  await scene.seed(120)
  const proxy = await startFaultProxy(scene, async ({ url }) => {
    if (!url.includes('continue=') || proxy.seen.some(({ status }) => status === 410)) return
    const revision = await scene.kubectl(
      'create secret generic later -o jsonpath={.metadata.resourceVersion}',
    )
    await scene.cluster.etcd.call('kv/compaction', { revision, physical: true })
  })
  onTestFinished(proxy.stop)
  const { objects, complete } = await scene.json(`scan -n ${scene.namespace} --threshold 0 ${proxy.flag}`, 2)
  expect(proxy.seen.map(({ status }) => status)).toContain(410)
  expect(complete).toBe(true)
  expect(objects).toHaveLength(120)
  expect(new Set(objects.map(({ name }) => name)).size).toBe(120)
})

test("the real server's 429 is waited out", async () => {
  const scene = await newScene()
  await scene.seed(5)
  const token = await scene.userWith('u', { everywhere: ALL })
  const apiVersion = 'flowcontrol.apiserver.k8s.io/v1'
  const metadata = { name: 'narrow' }
  const rule = {
    subjects: [{ kind: 'ServiceAccount', serviceAccount: { namespace: scene.namespace, name: 'u' } }],
    resourceRules: [{ verbs: ['patch'], apiGroups: [''], resources: ['configmaps'], namespaces: ['*'] }],
  }
  await scene.applyServerSide(
    [
      {
        apiVersion,
        kind: 'PriorityLevelConfiguration',
        metadata,
        spec: {
          type: 'Limited',
          limited: {
            nominalConcurrencyShares: 0,
            borrowingLimitPercent: 0,
            limitResponse: { type: 'Reject' },
          },
        },
      },
      {
        apiVersion,
        kind: 'FlowSchema',
        metadata,
        spec: { matchingPrecedence: 2, priorityLevelConfiguration: metadata, rules: [rule] },
      },
    ],
    'test',
  )
  await eventually(async () => (await scene.get('flowschema/narrow')).status?.conditions?.[0].status).toBe(
    'False',
  )
  // A request whose body never ends holds the level's one seat.
  const { cluster } = JSON.parse(readFileSync(scene.cluster.kubeconfig, 'utf8')).clusters[0]
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/merge-patch+json' }
  const ca = readFileSync(cluster['certificate-authority'])
  const hog = request(`${cluster.server}/api/v1/namespaces/${scene.namespace}/configmaps/c0`, {
    method: 'PATCH',
    headers,
    ca,
  })
  hog.on('error', () => {}).write('{')

  const proxy = await startFaultProxy(scene)
  onTestFinished(proxy.stop)
  const running = scene.cli(
    `${fixAll(scene)} --kubeconfig ${scene.kubeconfig('u', { user: { token }, cluster: proxy.cluster })}`,
  )
  await eventually(() => proxy.seen.map(({ status }) => status)).toContain(429)
  hog.destroy()
  const { exitCode, all } = await running
  expect(exitCode, all).toBe(0)
  expect((await configMaps(scene)).filter(lastApplied)).toEqual([])
})
