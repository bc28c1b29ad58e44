import { generateKeyPairSync, randomUUID } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { pinContext } from '../../clients/kube/pin.ts'
import { Transport } from '../../clients/kube/transport.ts'
import { connectToSandbox } from './client.ts'
import { type Daemon, freePort, startDaemon } from './daemon.ts'
import { ETCD_URL, Etcd, etcdArgs } from './etcd.ts'

export interface ControlPlaneOptions {
  /** The folder of etcd, kube-apiserver and, if it is wanted, kube-controller-manager. */
  binaries: string
  /** A private folder, which is the programs' working directory. */
  folder: string
  contextName?: string
  /** The namespace of the kubeconfig's context. */
  namespace?: string
  /** Fills etcd before the API server starts, and returns more flags for that server. */
  prepare?: (etcd: Etcd) => Promise<string[]>
  signal?: AbortSignal
}

export interface ControlPlane {
  kubeconfig: string
  etcd: Etcd
  /**
   * The kubeconfig of the stand-ins and the controllers. Its own user lets the audit log tell their writes from a
   * run's.
   */
  systemKubeconfig: string
  stopApiServer(): Promise<void>
  startApiServer(): Promise<void>
  startControllers(flags?: string[]): Promise<void>
  daemons(): Daemon[]
  stop(): Promise<void>
}

export const ADMINISTRATOR = 'admin'
// The controllers by their old names: Kubernetes 1.27 knows no others, and later versions keep them as aliases.
const CONTROLLERS = [
  'garbagecollector',
  'namespace',
  'serviceaccount',
  'root-ca-cert-publisher',
  'clusterrole-aggregation',
  'resourcequota',
  'pvc-protection',
  'pv-protection',
  'deployment',
  'replicaset',
  'statefulset',
  'daemonset',
  'job',
]

/** Starts etcd and kube-apiserver. Only the API server has a port, on loopback, and it lets in only its two tokens. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  const { binaries, folder, prepare, signal } = options
  const port = await freePort()
  const { kubeconfig, systemKubeconfig } = await writeCredentials(options, port)
  const etcd = new Etcd(folder)
  const start = (program: string, args: string[]): Daemon =>
    startDaemon(join(binaries, program), args, undefined, folder)
  const passes = (probe: () => Promise<unknown>) => async (): Promise<boolean> => {
    signal?.throwIfAborted()
    return (await Promise.allSettled([probe()]))[0].status === 'fulfilled'
  }
  const isReady = passes(async () =>
    new Transport(await pinContext({ kubeconfig }, {}), {}, 5000).send(
      { method: 'GET', path: '/readyz' },
      () => {},
    ),
  )

  const store = start('etcd', etcdArgs())
  let [apiServer, controllers]: (Daemon | undefined)[] = []
  let extraFlags: string[] = []
  const plane: ControlPlane = {
    kubeconfig,
    systemKubeconfig,
    etcd,
    async startApiServer() {
      apiServer = start('kube-apiserver', apiServerArgs(port, extraFlags))
      await apiServer.ready(isReady)
    },
    stopApiServer: async () => apiServer?.stop(),
    async startControllers(flags = []) {
      controllers = start('kube-controller-manager', [
        `--kubeconfig=${systemKubeconfig}`,
        `--controllers=${CONTROLLERS.join(',')}`,
        '--secure-port=0',
        '--leader-elect=false',
        '--kube-api-qps=200',
        '--kube-api-burst=400',
        ...flags,
      ])
      await controllers.ready(passes(() => awaitControllers(systemKubeconfig)))
    },
    daemons: () => [controllers, apiServer, store].filter((daemon) => daemon !== undefined),
    async stop() {
      for (const daemon of plane.daemons()) await daemon.stop()
    },
  }
  try {
    await store.ready(passes(() => etcd.call('kv/range', { key: btoa('health') })))
    extraFlags = (await prepare?.(etcd)) ?? []
    await plane.startApiServer()
    return plane
  } catch (error) {
    await plane.stop()
    throw error
  }
}

/** Rejects until a controller has given the default namespace its ServiceAccount. */
async function awaitControllers(kubeconfig: string): Promise<void> {
  const path = '/api/v1/namespaces/default/serviceaccounts/default'
  await (await connectToSandbox(kubeconfig)).request({ method: 'GET', path })
}

/** Builds the API server's flags. One in `extra` replaces the default of that name. */
function apiServerArgs(port: number, extra: string[]): string[] {
  const defaults = [
    `--etcd-servers=${ETCD_URL}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    '--cert-dir=.',
    '--token-auth-file=tokens.csv',
    '--authorization-mode=RBAC',
    '--service-account-key-file=service-accounts.key',
    '--service-account-signing-key-file=service-accounts.key',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-cluster-ip-range=10.96.0.0/16',
    '--disable-admission-plugins=ServiceAccount',
    '--allow-privileged',
  ]
  const nameOfFlag = (flag: string): string | undefined => flag.split('=')[0]
  return [...defaults.filter((flag) => !extra.map(nameOfFlag).includes(nameOfFlag(flag))), ...extra]
}

async function writeCredentials(
  { folder, contextName: name = 'throwaway', namespace }: ControlPlaneOptions,
  port: number,
): Promise<Pick<ControlPlane, 'kubeconfig' | 'systemKubeconfig'>> {
  const write = (file: string, content: string | Buffer): Promise<void> =>
    writeFile(join(folder, file), content, { mode: 0o600 })
  const cluster = {
    server: `https://127.0.0.1:${port}`,
    'certificate-authority': join(folder, 'apiserver.crt'),
  }
  const tokens: string[] = []
  for (const [file, user] of [
    ['kubeconfig', ADMINISTRATOR],
    ['system.kubeconfig', 'sandbox'],
  ] as const) {
    const token = randomUUID()
    tokens.push(`${token},${user},${user},system:masters\n`)
    const contexts = [{ name, context: { cluster: name, user, namespace } }]
    const entries = { contexts, clusters: [{ name, cluster }], users: [{ name: user, user: { token } }] }
    await write(
      file,
      JSON.stringify({ apiVersion: 'v1', kind: 'Config', 'current-context': name, ...entries }),
    )
  }
  await write('tokens.csv', tokens.join(''))
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  await write('service-accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }))
  return { kubeconfig: join(folder, 'kubeconfig'), systemKubeconfig: join(folder, 'system.kubeconfig') }
}
