import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { pipeline } from 'node:stream'
import { expect, onTestFinished, test } from 'vitest'
import { KubeClient } from '../../src/kube/client.ts'
import { pinContext, withPinnedEnv } from '../../src/kube/pin.ts'
import { Transport } from '../../src/kube/transport.ts'
import { useCluster } from '../support/scene.ts'

const newScene = useCluster()
const config = (current, servers) => ({
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': current,
  contexts: Object.keys(servers).map((name) => ({ name, context: { cluster: name } })),
  clusters: Object.entries(servers).map(([name, port]) => ({
    name,
    cluster: { server: `https://127.0.0.1:${port}` },
  })),
})

test('several files, shared names and a missing file give the server that kubectl gives', async () => {
  const scene = await newScene()
  scene.write('a', config('shared', { shared: 1, a: 2 }))
  scene.write('b', config('b', { shared: 3, b: 4 }))
  scene.write('no-current', config('', { b: 5 }))
  scene.write('windows', `\uFEFF${scene.read('b').replaceAll('\n', '\r\n')}`)
  writeFileSync(scene.path('utf16'), scene.read('windows'), 'utf16le')
  scene.write('empty', '')
  for (const [files, context] of [
    ['a:b'],
    ['b:a'],
    ['missing:empty:no-current:b'],
    ['windows:a'],
    ['utf16:a'],
    ['b:a', 'shared'],
  ]) {
    const KUBECONFIG = files
      .split(':')
      .map((name) => scene.path(name))
      .join(':')
    const view = [
      'config',
      'view',
      '--minify',
      '-o=jsonpath={.clusters[0].cluster.server}',
      `--context=${context ?? ''}`,
    ]
    const { stdout } = await scene.program('kubectl', view, { env: { ...scene.env, KUBECONFIG } })
    expect((await pinContext({ context }, { KUBECONFIG })).cluster.server).toBe(stdout)
  }
})

test('with no kubeconfig there is no cluster, and a broken one is not quoted', async () => {
  const scene = await newScene()
  await expect(pinContext({}, { HOME: scene.folder })).rejects.toThrow('No cluster is configured')
  const { all } = await scene.run(
    `status --kubeconfig ${scene.write('broken', 'users:\n- user: {token: hunter2\n')}`,
    1,
  )
  expect(all).toMatch(/broken:\d: the kubeconfig is not valid YAML/)
  expect(all).not.toContain('hunter2')
})

test('in-cluster credentials work, for shipstep and for its children', async () => {
  const scene = await newScene()
  const { cluster } = await pinContext(scene.cluster, {})
  scene.write(
    'account/token',
    await scene.userWith('pod', { here: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }] }),
  )
  scene.write('account/ca.crt', readFileSync(cluster['certificate-authority'], 'utf8'))
  scene.write('account/namespace', scene.namespace)
  const env = {
    HOME: scene.folder,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: new URL(cluster.server).port,
  }
  const context = await pinContext({}, env, scene.path('account'))
  const path = `/api/v1/namespaces/${scene.namespace}/configmaps`
  expect(
    await new KubeClient(new Transport(context, env, 30_000)).request({ method: 'GET', path }),
  ).toMatchObject({ items: [] })
  const { stdout } = await withPinnedEnv(context, scene.env, (pinned) =>
    scene.program('kubectl', ['auth', 'whoami'], { env: pinned }),
  )
  expect(stdout).toContain(`system:serviceaccount:${scene.namespace}:pod`)
})

test.each(['proxy-url', 'HTTPS_PROXY'])('%s is honoured', async (way) => {
  const scene = await newScene()
  const { port } = new URL((await pinContext(scene.cluster, {})).cluster.server)
  const tunnels = []
  const proxy = createServer().on('connect', ({ url }, socket) => {
    tunnels.push(url)
    socket.write('HTTP/1.1 200 OK\r\n\r\n')
    pipeline(socket, connect(port, '127.0.0.1'), socket, () => {})
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => proxy.close())
  const url = `http://127.0.0.1:${proxy.address().port}`
  const cluster = {
    server: 'https://cluster.invalid',
    'tls-server-name': 'kubernetes',
    ...(way === 'proxy-url' && { [way]: url }),
  }
  const env = way === 'HTTPS_PROXY' ? { [way]: url, NO_PROXY: 'other.invalid' } : {}
  await scene.run(`scan --kubeconfig ${scene.kubeconfig('proxied', { cluster })}`, 0, { env })
  expect(new Set(tunnels)).toEqual(new Set(['cluster.invalid:443']))
})

test("a server whose certificate is not the cluster's is refused", async () => {
  const scene = await newScene()
  const kubeconfig = scene.kubeconfig('untrusting', { cluster: { 'certificate-authority': null } })
  expect((await scene.run(`scan --kubeconfig ${kubeconfig}`, 1)).stderr).toMatch(/Cannot reach .*certificate/)
})

test('an OIDC auth-provider and impersonation give the user that kubectl gives', async () => {
  const scene = await newScene()
  const { user: administrator } = await pinContext(scene.cluster, {})
  // A ServiceAccount's token is a JWT too. While it is valid, nobody asks its issuer.
  const oidc = {
    'id-token': await scene.userWith('oidc', {}),
    'client-id': 'test',
    'idp-issuer-url': 'https://issuer.invalid',
  }
  for (const [name, user] of Object.entries({
    oidc: { 'auth-provider': { name: 'oidc', config: oidc } },
    deputy: {
      ...administrator,
      as: 'deputy',
      'as-groups': ['a', 'b'],
      'as-user-extra': { 'a.io/why': ['x'] },
    },
  })) {
    const kubeconfig = scene.kubeconfig(name, { user })
    const kube = await scene.client(kubeconfig)
    const { status } = await kube.request({
      method: 'POST',
      path: '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      body: {},
    })
    expect(status.userInfo.username).toContain(name)
    expect(status).toEqual(
      JSON.parse(await scene.kubectl(`auth whoami --kubeconfig ${kubeconfig} -o json`)).status,
    )
  }
})
