import { mkdirSync } from 'node:fs'
import { freePort, startDaemon } from '../../../src/commands/sandbox/daemon.ts'
import { configMap } from '../objects.ts'
import { trusting } from './setup.ts'

/** The real application controller and repo-server from one `argocd` binary, with the `redis-server` on PATH. */
export async function startRealController(scene, binary: string) {
  const metadata = { labels: { 'app.kubernetes.io/part-of': 'argocd' } }
  const everything = {
    sourceRepos: ['*'],
    sourceNamespaces: ['*'],
    destinations: [{ server: '*', namespace: '*' }],
    clusterResourceWhitelist: [{ group: '*', kind: '*' }],
  }
  await scene.applyServerSide(
    [
      configMap('argocd-cm', {}, metadata),
      {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name: 'argocd-secret', ...metadata },
        stringData: { 'server.secretkey': 'test' },
      },
      {
        apiVersion: 'argoproj.io/v1alpha1',
        kind: 'AppProject',
        metadata: { name: 'default' },
        spec: everything,
      },
    ],
    'test',
  )

  const [redis, repo, repoMetrics, metrics] = await Promise.all([1, 2, 3, 4].map(freePort))
  mkdirSync(scene.path('tmp'))
  const env = {
    ...trusting(scene),
    HOME: scene.folder,
    TMPDIR: scene.path('tmp'),
    ARGOCD_FAKE_IN_CLUSTER: 'true',
    ARGOCD_GPG_ENABLED: 'false',
    ARGOCD_PLUGINSOCKFILEPATH: scene.path('tmp'),
  }
  const argocd = (name, flags) =>
    startDaemon(binary, `--redis=127.0.0.1:${redis} ${flags}`.split(' '), {
      ...env,
      ARGOCD_BINARY_NAME: `argocd-${name}`,
    })
  const answers = (port) => () =>
    fetch(`http://127.0.0.1:${port}/healthz`).then(
      ({ ok }) => ok,
      () => false,
    )

  const daemons = [
    startDaemon('redis-server', ['--bind', '127.0.0.1', '--port', String(redis), '--save', '']),
    argocd(
      'repo-server',
      `--address=127.0.0.1 --port=${repo} --metrics-address=127.0.0.1 --metrics-port=${repoMetrics}`,
    ),
    argocd(
      'application-controller',
      `--namespace=${scene.namespace} --application-namespaces=* --repo-server=127.0.0.1:${repo} --metrics-port=${metrics}`,
    ),
    // Argo CD deletes in the foreground, and waits for the object to go.
    startDaemon(
      'kube-controller-manager',
      [
        `--kubeconfig=${scene.cluster.kubeconfig}`,
        '--secure-port=0',
        '--leader-elect=false',
        '--controllers=garbagecollector,pvc-protection',
      ],
      env,
    ),
  ]
  await daemons[1].ready(answers(repoMetrics))
  await daemons[2].ready(answers(metrics))
  return () => Promise.all(daemons.map((daemon) => daemon.stop()))
}
