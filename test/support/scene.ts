import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { gunzipSync } from 'node:zlib'
import { execa } from 'execa'
import pLimit from 'p-limit'
import { afterAll, beforeAll, expect, inject, vi } from 'vitest'
import { stringify } from 'yaml'
import { KubeClient } from '../../src/clients/kube/client.ts'
import { pinContext } from '../../src/clients/kube/pin.ts'
import { Transport } from '../../src/clients/kube/transport.ts'
import { CLI, startTunedCluster } from '../../src/commands/sandbox/cluster.ts'
import { LAST_APPLIED } from '../../src/objects/object.ts'
import { configMap } from './objects.ts'
import { readerOf } from './reader.ts'

const YAML = { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 }

export const ROOT = resolve(import.meta.dirname, '../..')

/** The variable that shortens a run's lock, for a test that has to wait until that expires. */
export const SHORT_LEASE = { SHIPSTEP_TEST_LEASE_SECONDS: '10' }

// Most runs end before V8's optimizer and its helper threads have paid for themselves.
const NODE_FLAGS = ['--no-opt', '--single-threaded-gc', '--min-semi-space-size=16']

/** A real control plane for this test file alone. Each test takes a scene of its own in it. */
export function useCluster(apiServerFlags: string[] = [], options = {}) {
  let cluster
  beforeAll(async () => {
    cluster = await startTunedCluster(apiServerFlags, options)
  })
  afterAll(() => cluster?.stop())
  return scenesIn(() => cluster, 't')
}

/** The control plane of the whole suite, for a file whose tests read and write only their own objects. */
export function useSharedCluster(prefix: string) {
  const { kubeconfig, env } = inject('sharedCluster')
  const kubectl = async (args: string[], input = '') =>
    (await execa('kubectl', args, { env, extendEnv: false, input })).stdout
  return scenesIn(() => ({ kubeconfig, env, kubectl }), prefix)
}

export function scenesIn(cluster, prefix: string) {
  let count = 0
  return async (namespace = `${prefix}${++count}`) => {
    const scene = new Scene(cluster(), namespace)
    await (await scene.admin()).request({
      method: 'POST',
      path: '/api/v1/namespaces',
      body: { metadata: { name: namespace } },
    })
    return scene
  }
}

/** A namespace, a state namespace and a project folder. */
class Scene {
  constructor(cluster, namespace) {
    this.cluster = cluster
    this.namespace = namespace
    this.state = `${namespace}-state`
    this.folder = mkdtempSync(join(dirname(cluster.kubeconfig), 'project-'))
    // A bundle of extra CAs would cost every start of Node a quarter of a second.
    const { NODE_EXTRA_CA_CERTS, ...env } = cluster.env
    // A verification waits for half a minute, so a test that wants one asks for it.
    this.env = {
      ...env,
      SHIPSTEP_STATE_NAMESPACE: this.state,
      SHIPSTEP_VERIFY: 'false',
      HELMFILE_UPGRADE_NOTICE_DISABLED: '1',
    }
  }

  /** Starts the built CLI. Await the result for its exit code and output. */
  cli(args: string | string[], { env = {}, ...options } = {}) {
    const words = typeof args === 'string' ? args.split(' ') : args
    const settings = {
      cwd: this.folder,
      env: { ...this.env, ...env },
      extendEnv: false,
      reject: false,
      all: true,
    }
    return execa(process.execPath, [...NODE_FLAGS, CLI, ...words], { ...settings, ...options })
  }

  /** Runs the CLI, and asserts its exit code. */
  async run(args: string | string[], exitCode = 0, options = {}) {
    const result = await this.cli(args, options)
    expect(result.exitCode, result.all).toBe(exitCode)
    return result
  }

  async json(args: string, exitCode = 0, options = {}) {
    return JSON.parse((await this.run(`${args} -o json`, exitCode, options)).stdout)
  }

  program(name: string, args: string[], options = {}) {
    return execa(name, args, { cwd: this.folder, env: this.env, extendEnv: false, ...options })
  }

  kubectl(args: string | string[], input?: string) {
    return this.cluster.kubectl(
      ['-n', this.namespace, ...(typeof args === 'string' ? args.split(' ') : args)],
      input,
    )
  }

  apply(objects, ...flags: string[]) {
    const list = { apiVersion: 'v1', kind: 'List', items: [objects].flat() }
    return this.kubectl(['apply', '-f', '-', ...flags], JSON.stringify(list))
  }

  applyServerSide(objects, manager: string, ...flags: string[]) {
    return this.apply(objects, '--server-side', `--field-manager=${manager}`, ...flags)
  }

  /** A raw apply, as Helm and Argo CD send it. kubectl would add a migration of its own. */
  async applyRaw(manifest, manager: string, { force = false } = {}) {
    const kube = await this.admin()
    const resource = (await kube.discover()).find(manifest)
    const metadata = { ...manifest.metadata, namespace: resource.namespaced ? this.namespace : undefined }
    return kube.apply(resource, { ...manifest, metadata }, { manager, force })
  }

  patch(what: string, patch, ...flags: string[]) {
    return this.kubectl(['patch', what, '--type=merge', '-p', JSON.stringify(patch), ...flags])
  }

  /** Takes what `kubectl get` takes, and gives undefined if there is no such object. */
  async get(what: string, namespace = this.namespace) {
    this.reader ??= readerOf(await this.admin())
    return this.reader(what, namespace)
  }

  /** The names of the objects of these kinds that exist, and are not being deleted. */
  async alive(kinds: string) {
    const { items = [] } = (await this.get(kinds)) ?? {}
    return items
      .filter(({ metadata, type = '' }) => !metadata.deletionTimestamp && !type.startsWith('helm.sh/'))
      .map(({ metadata }) => metadata.name)
      .filter((name) => name !== 'kube-root-ca.crt')
      .sort()
  }

  established(crd: string) {
    const status = async () =>
      (await this.get(crd)).status.conditions.find(({ type }) => type === 'Established').status
    return eventually(status).toBe('True')
  }

  async ledger() {
    const stored = await this.get('configmap/shipstep-ledger', this.state)
    const packed = stored?.binaryData?.['releases.json.gz']
    return (
      stored && {
        ...JSON.parse(stored.data['ledger.json']),
        ...(packed && JSON.parse(gunzipSync(Buffer.from(packed, 'base64')).toString())),
      }
    )
  }

  /** Equal before and after only if nothing was written here. */
  async snapshot() {
    const versions = (list) => list?.items.map(({ metadata }) => metadata.resourceVersion)
    return [
      versions(await this.get('configmaps,secrets,deployments')),
      versions(await this.get('configmaps,secrets,leases', this.state)),
      (await this.get(`namespace/${this.state}`))?.metadata.name,
    ]
  }

  admin() {
    this.adminClient ??= this.client()
    return this.adminClient
  }

  /** For all that kubectl would be slow at. */
  async client(kubeconfig = this.cluster.kubeconfig) {
    const context = await pinContext({ kubeconfig }, {})
    return new KubeClient(new Transport(context, {}, 60_000), { async untilMayWrite() {} })
  }

  /** ConfigMaps c0, c1 and so on, as `kubectl apply` would leave them. */
  async seed(count: number, padding = '') {
    const kube = await this.admin()
    await pLimit(8).map([...Array(count).keys()], (index) => {
      const manifest = configMap(`c${index}`, { index: `${index}${padding}` }, { namespace: this.namespace })
      const annotations = { [LAST_APPLIED]: JSON.stringify(manifest) }
      return kube.request({
        method: 'POST',
        path: `/api/v1/namespaces/${this.namespace}/configmaps`,
        query: { fieldManager: 'kubectl-client-side-apply' },
        body: { ...manifest, metadata: { ...manifest.metadata, annotations } },
      })
    })
  }

  path(name: string) {
    return join(this.folder, name)
  }

  write(name: string, content) {
    mkdirSync(dirname(this.path(name)), { recursive: true })
    writeFileSync(this.path(name), typeof content === 'string' ? content : stringify(content, YAML))
    if (String(content).startsWith('#!')) chmodSync(this.path(name), 0o755)
    return this.path(name)
  }

  read(name: string) {
    return readFileSync(this.path(name), { encoding: 'utf8', flag: 'a+' })
  }

  /** `body` is the source of its `pre` and `post`. In it, `note(text)` adds a line to the file `notes`. Only `ts` needs a compiler. */
  module(version: string, body = '', extension: 'mjs' | 'ts' = 'mjs') {
    if (extension === 'mjs' && !existsSync(this.path('node_modules'))) {
      mkdirSync(this.path('node_modules'))
      symlinkSync(ROOT, this.path('node_modules/shipstep'))
    }
    this.write(
      `upgrades/v${version.replaceAll('.', '_')}.${extension}`,
      `import { appendFileSync, existsSync } from 'node:fs'
       import { ApiError, defineUpgrade } from 'shipstep'
       const namespace = '${this.namespace}'
       const note = (text) => appendFileSync('notes', text + '\\n')
       const forever = () => new Promise(() => {})
       export default defineUpgrade({ version: '${version}', description: 'test', ${body} })`,
    )
  }

  notes() {
    return this.read('notes').split('\n').filter(Boolean)
  }

  chart(name: string, templates, crds = []) {
    const documents = (objects) =>
      objects.map((object) => (typeof object === 'string' ? object : JSON.stringify(object))).join('\n---\n')
    this.write(`${name}/Chart.yaml`, { apiVersion: 'v2', name, version: '1.0.0' })
    this.write(`${name}/templates/all.yaml`, documents(templates))
    if (crds.length > 0) this.write(`${name}/crds/all.yaml`, documents(crds))
  }

  /** A helmfile hook that changes a chart after the plan, and just before Helm reads it. */
  chartAfterPlan(name: string, templates) {
    this.chart(`late/${name}`, templates)
    const paths = [`late/${name}/templates/all.yaml`, `${name}/templates/all.yaml`].map((it) => this.path(it))
    return [{ events: ['presync'], command: 'cp', args: paths }]
  }

  /** Each release takes the chart of its name. */
  helmfile(releases, rest = {}, file = 'helmfile.yaml') {
    const full = releases.map((release) => ({
      namespace: this.namespace,
      chart: this.path(release.name),
      // Such a chart has no dependencies, and helmfile would start Helm twice to find that out.
      ...(!release.chart && { skipDeps: true }),
      ...release,
    }))
    this.write(file, { ...rest, releases: full })
    // Without this folder, each command would compile the built-in modules.
    mkdirSync(this.path('upgrades'), { recursive: true })
  }

  /** A project with one empty module, 1.0.0, and one release, `app`. */
  project(templates, settings = {}, crds = []) {
    this.module('1.0.0')
    this.chart('app', templates, crds)
    this.helmfile([{ name: 'app', ...settings }])
  }

  helm(binary: 'helm' | 'helm3', args: string) {
    return this.#onceServed(binary, [...args.split(' '), '-n', this.namespace])
  }

  /** `helmfile sync`, without shipstep. */
  plainSync(...flags: string[]) {
    return this.#onceServed('helmfile', ['sync', ...flags])
  }

  /** Helm waits until a CRD of `crds/` is established, but a busy server lists its kind a little later. Helm has then stored nothing. */
  async #onceServed(name: string, args: string[]) {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.program(name, args)
      } catch (error) {
        if (attempt === 5 || !error.stderr?.includes('ensure CRDs are installed first')) throw error
      }
    }
  }

  /** A kubeconfig file that is the administrator's, but for these changes. */
  kubeconfig(name: string, { user, cluster } = {}) {
    const config = JSON.parse(readFileSync(this.cluster.kubeconfig, 'utf8'))
    if (user) config.users[0].user = user
    Object.assign(config.clusters[0].cluster, cluster)
    return this.write(name, config)
  }

  /** The API server's certificate and key, with which any server on loopback is trusted as it is. */
  loopbackTls() {
    const read = (type) => readFileSync(join(dirname(this.cluster.kubeconfig), `apiserver.${type}`))
    return { cert: read('crt'), key: read('key') }
  }

  /** The token of a new ServiceAccount that may do this and no more. */
  async userWith(name: string, { everywhere = [], here = [] }) {
    const subjects = [{ kind: 'ServiceAccount', name, namespace: this.namespace }]
    const apiVersion = 'rbac.authorization.k8s.io/v1'
    const metadata = { name: `${this.namespace}-${name}` }
    const grant = (kind, rules) => [
      { apiVersion, kind, metadata, rules },
      {
        apiVersion,
        kind: `${kind}Binding`,
        metadata,
        subjects,
        roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, ...metadata },
      },
    ]
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } }
    await this.applyServerSide([account, ...grant('ClusterRole', everywhere), ...grant('Role', here)], 'test')
    return this.kubectl(`create token ${name}`)
  }
}

export const fixAll = (scene, flags = '') => `fix -n ${scene.namespace} --threshold 0 ${flags}`.trim()

/** Equal before a repair and after its undoing. */
export const withoutVersion = ({ metadata: { resourceVersion, ...metadata }, ...rest }) => ({
  ...rest,
  metadata,
})

export const lastApplied = (object) => object.metadata.annotations?.[LAST_APPLIED]

export const managers = (object) =>
  object.metadata.managedFields
    .filter(({ subresource }) => !subresource)
    .map(({ manager, operation }) => `${manager}/${operation}`)
    .sort()

/** Like `expect.poll`, which does not work in concurrent tests. */
export const eventually = (probe) => {
  const matcher = (name) => (expected) =>
    vi.waitFor(async () => expect(await probe())[name](expected), { timeout: 90_000, interval: 200 })
  return new Proxy({}, { get: (_, name) => matcher(name) })
}

/** Runs the command that a finding's fix ends with. */
export const paste = (scene, { fix }) => scene.program('sh', ['-c', fix.split('\n').at(-1)])
