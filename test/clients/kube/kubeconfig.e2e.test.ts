import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { createServer as createTlsServer } from 'node:https'
import { connect, createServer as createTcpServer } from 'node:net'
import { pipeline } from 'node:stream'
import { expect, onTestFinished, test } from 'vitest'
import { withPinnedEnv } from '../../../src/clients/kube/child-env.ts'
import { KubeClient } from '../../../src/clients/kube/client.ts'
import { pinContext } from '../../../src/clients/kube/pin.ts'
import { Transport } from '../../../src/clients/kube/transport.ts'
import { useSharedCluster } from '../../support/scene.ts'

const newScene = useSharedCluster('kubeconfig')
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

test("an intermediate CA, the system's CAs, SOCKS5 and an OIDC refresh work as they do for kubectl", async () => {
  const scene = await newScene()
  const issue = (name, ...more) =>
    scene.program(
      'openssl',
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt -subj /CN=${name} ${more.join(' ')}`
        .trim()
        .split(' '),
    )
  await issue('root')
  await issue('middle', '-CA root.crt -CAkey root.key')
  await issue(
    'leaf',
    '-CA middle.crt -CAkey middle.key -addext subjectAltName=DNS:localhost,DNS:only-the-proxy.invalid',
  )
  const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.x`
  // A STAND-IN for an API server's front and for an issuer. It answers with the token that it was shown.
  const front = createTlsServer(
    { key: scene.read('leaf.key'), cert: scene.read('leaf.crt') + scene.read('middle.crt') },
    ({ url, headers }, response) => {
      const issued = { token_endpoint: `${origin}/token`, id_token: jwt(4e9), refresh_token: 'second' }
      response.end(JSON.stringify(url === '/version' ? { gitVersion: headers.authorization } : issued))
    },
  )
  const socks = createTcpServer((client) => {
    client.once('data', () => {
      client.write(Buffer.from([5, 0]))
      client.once('data', () => {
        client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))
        pipeline(client, connect(front.address().port, '127.0.0.1'), client, () => {})
      })
    })
  })
  for (const server of [front, socks]) {
    await once(server.listen(0, '127.0.0.1'), 'listening')
    onTestFinished(() => void server.close())
  }
  const origin = `https://localhost:${front.address().port}`
  const tokenShown = async (cluster, user = { token: 't' }, env = {}) => {
    const kubeconfig = scene.kubeconfig('k', {
      user,
      cluster: { server: origin, 'certificate-authority': 'root.crt', ...cluster },
    })
    return new KubeClient(new Transport(await pinContext({ kubeconfig }, {}), env, 10_000))
      .readVersion()
      .then((it) => it.gitVersion)
  }
  expect(await tokenShown({ 'certificate-authority': 'middle.crt' })).toBe('Bearer t')
  expect(
    await tokenShown({ 'certificate-authority': null }, undefined, { SSL_CERT_FILE: scene.path('root.crt') }),
  ).toBe('Bearer t')
  await expect(tokenShown({ 'certificate-authority': null })).rejects.toThrow('Cannot reach')
  expect(
    await tokenShown({
      server: 'https://only-the-proxy.invalid',
      'proxy-url': `socks5://127.0.0.1:${socks.address().port}`,
    }),
  ).toBe('Bearer t')
  const config = {
    'id-token': jwt(1),
    'refresh-token': 'first',
    'client-id': 'c',
    'idp-issuer-url': origin,
    'idp-certificate-authority': scene.path('root.crt'),
  }
  expect(await tokenShown({}, { 'auth-provider': { name: 'oidc', config } })).toBe(`Bearer ${jwt(4e9)}`)
  expect(scene.read('k')).toContain('refresh-token: second')
})
