import { generateKeyPairSync, randomUUID } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { execa } from 'execa'
import { type Daemon, freePort, startDaemon } from './daemon.ts'

export interface ControlPlane {
  kubeconfig: string
  etcdUrl: string
  stopApiServer(): Promise<void>
  startApiServer(): Promise<void>
  stop(): Promise<void>
}

/** Starts etcd and kube-apiserver on free loopback ports, with all their files in `folder`. */
export async function startControlPlane(
  tools: string,
  folder: string,
  apiServerFlags: string[] = [],
): Promise<ControlPlane> {
  const [etcdPort, peerPort, port] = await Promise.all([freePort(), freePort(), freePort()])
  const etcdUrl = `http://127.0.0.1:${etcdPort}`
  const { kubeconfig, tokens, signingKey } = await writeCredentials(folder, port)

  const etcd = startDaemon(join(tools, 'etcd'), [
    `--data-dir=${join(folder, 'etcd')}`,
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
    '--unsafe-no-fsync',
  ])
  let apiServer: Daemon | undefined

  const answers = (url: string): Promise<boolean> =>
    fetch(url).then(
      ({ ok }) => ok,
      () => false,
    )
  const isReady = async (): Promise<boolean> => {
    const args = [`--kubeconfig=${kubeconfig}`, 'get', '--raw=/readyz']
    return !(await execa(join(tools, 'kubectl'), args, { reject: false })).failed
  }
  const startApiServer = async (): Promise<void> => {
    apiServer = startDaemon(join(tools, 'kube-apiserver'), [
      `--etcd-servers=${etcdUrl}`,
      '--bind-address=127.0.0.1',
      '--advertise-address=127.0.0.1',
      '--endpoint-reconciler-type=none',
      `--secure-port=${port}`,
      `--cert-dir=${folder}`,
      `--token-auth-file=${tokens}`,
      '--authorization-mode=RBAC',
      `--service-account-key-file=${signingKey}`,
      `--service-account-signing-key-file=${signingKey}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      '--service-cluster-ip-range=10.96.0.0/16',
      '--disable-admission-plugins=ServiceAccount',
      ...apiServerFlags,
    ])
    await apiServer.ready(isReady)
  }
  const stopApiServer = async (): Promise<void> => apiServer?.stop()
  const stop = async (): Promise<void> => {
    await stopApiServer()
    await etcd.stop()
  }

  try {
    await etcd.ready(() => answers(`${etcdUrl}/health`))
    await startApiServer()
  } catch (error) {
    await stop()
    throw error
  }
  return { kubeconfig, etcdUrl, startApiServer, stopApiServer, stop }
}

async function writeCredentials(
  folder: string,
  port: number,
): Promise<Record<'kubeconfig' | 'tokens' | 'signingKey', string>> {
  const files = {
    kubeconfig: join(folder, 'kubeconfig'),
    tokens: join(folder, 'tokens.csv'),
    signingKey: join(folder, 'service-accounts.key'),
  }
  const token = randomUUID()
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' })
  const cluster = {
    server: `https://127.0.0.1:${port}`,
    'certificate-authority': join(folder, 'apiserver.crt'),
  }
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'throwaway',
    contexts: [{ name: 'throwaway', context: { cluster: 'throwaway', user: 'admin' } }],
    clusters: [{ name: 'throwaway', cluster }],
    users: [{ name: 'admin', user: { token } }],
  }
  await writeFile(files.kubeconfig, JSON.stringify(kubeconfig), { mode: 0o600 })
  await writeFile(files.tokens, `${token},admin,admin,system:masters\n`)
  await writeFile(files.signingKey, privateKey.export({ type: 'sec1', format: 'pem' }))
  return files
}
