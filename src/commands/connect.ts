import { LOCAL_CLUSTER } from '../clients/argocd/application.ts'
import { loadProject } from '../clients/helmfile/project.ts'
import { KubeClient } from '../clients/kube/client.ts'
import { pinContext } from '../clients/kube/pin.ts'
import { Transport } from '../clients/kube/transport.ts'
import { contextAdvice } from '../plan/sources/helm/helmfile/check-settings.ts'
import {
  DEFAULT_CONCURRENCY,
  DEFAULT_READ_CONCURRENCY,
  DRY_RUN,
  type Session,
  type SessionConfig,
} from '../state/session.ts'
import { ShipstepError } from '../util/errors.ts'
import { scopedSignal } from '../util/signal-scope.ts'
import { refuseConnectionVariables } from './helm-variables.ts'

export function connect(config: SessionConfig): Promise<Session> {
  refuseConnectionVariables(config.env)
  if (config.requestTimeoutMs === 0)
    throw new ShipstepError(
      '--request-timeout cannot be 0',
      'Every request has a time limit. Give a long one.',
    )
  return openSession(config)
}

/** Connects for a command that uses the helmfile. If the current context fails, the error names the one that the helmfile asks for. */
export async function connectForHelmfile(config: SessionConfig): Promise<Session> {
  const { helmfile, env, signal } = config
  // Refuse these outside the `try`, since its `catch` would run helmfile with them.
  refuseConnectionVariables(env)
  try {
    return await connect(config)
  } catch (error) {
    if (config.context || !(error instanceof ShipstepError)) throw error
    // An error in the helmfile is ignored, since the failure to connect comes first.
    const project = await loadProject(helmfile, undefined, env, signal).catch(() => undefined)
    const advice = project && contextAdvice(project.releases, config.unpinnedCommand)
    if (!advice) throw error
    throw new ShipstepError(error.message, [error.hint, advice].filter(Boolean).join('\n'), { cause: error })
  }
}

/** Points a configuration at a sandbox. Argo CD is looked for there too, so that no live cluster is reached. */
export function withSandboxTarget(
  config: SessionConfig,
  kubeconfig: string,
  context: string | undefined,
): SessionConfig {
  return {
    ...config,
    kubeconfig,
    context,
    unpinnedCommand: context ? undefined : config.unpinnedCommand,
    helmfile: { ...config.helmfile, kubeContext: context },
    argocd: { ...config.argocd, context: undefined },
  }
}

async function openSession(config: SessionConfig): Promise<Session> {
  const { kubeconfig, context, requestTimeoutMs, argocd, ...settings } = config
  const { log, env, secrets, rehearsal, helmfile, overrides } = config
  const signal = (): AbortSignal => scopedSignal() ?? config.signal
  const openClient = async (name: string | undefined, role: string): Promise<KubeClient> => {
    const pinned = await pinContext({ kubeconfig, context: name }, env)
    log.info(`${role}: ${pinned.name} (${pinned.cluster.server})`)
    return new KubeClient(new Transport(pinned, env, requestTimeoutMs)).withGuard({ signal })
  }
  const kube = await openClient(context, rehearsal ? 'Sandbox' : 'Context')
  if (!context) assertNoConflictingContext(kube.context.name, env)
  const argoKube = argocd.context ? await openClient(argocd.context, 'Argo CD context') : kube

  secrets.exempt(kube.context.name, helmfile.environment ?? '')
  const warned = new Set<string>()
  const { server } = kube.context.cluster
  const defaultDestinations =
    argoKube.context.cluster.server === server ? [...LOCAL_CLUSTER, server] : [server]
  return {
    ...settings,
    signal,
    access: DRY_RUN,
    nowServerSide: new Set(),
    warnOnce(message) {
      if (!warned.has(message)) log.warn(message)
      warned.add(message)
    },
    kube,
    argocd: {
      kube: argoKube,
      namespaces: argocd.namespaces,
      destinations: argocd.destinations.length > 0 ? argocd.destinations : defaultDestinations,
      ownApplication: argocd.ownApplication,
    },
    serverVersion: (await kube.readVersion()).gitVersion,
    kubectl: rehearsal?.liveKubectl ?? [
      'kubectl',
      ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
      `--context=${kube.context.name}`,
    ],
    concurrency: overrides.concurrency ?? DEFAULT_CONCURRENCY,
    readConcurrency: overrides.concurrency ?? DEFAULT_READ_CONCURRENCY,
  }
}

/**
 * Refuses a Helm variable that names another context than the current one, since the pipeline may have meant that
 * cluster.
 */
function assertNoConflictingContext(current: string, env: NodeJS.ProcessEnv): void {
  const variable = ['HELMFILE_KUBE_CONTEXT', 'HELM_KUBECONTEXT'].find(
    (name) => env[name] && env[name] !== current,
  )
  if (!variable) return
  throw new ShipstepError(
    `${variable} names context "${env[variable]}", but the current one is "${current}"`,
    'Say which is meant with --context.',
  )
}
