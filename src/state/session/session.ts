import { LOCAL_CLUSTER } from '../../clients/argocd/application.ts'
import type { ArgoCdInstallation } from '../../clients/argocd/installation.ts'
import type { HelmfileOptions } from '../../clients/helmfile/options.ts'
import { KubeClient } from '../../clients/kube/client.ts'
import { pinContext } from '../../clients/kube/pin.ts'
import { Transport } from '../../clients/kube/transport.ts'
import type { AtRiskPolicy } from '../../objects/fields/at-risk.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Log } from '../../util/log.ts'
import type { BackupWriter } from '../backups.ts'
import type { Rehearsal } from './rehearsal.ts'
import { scopedSignal } from './signals.ts'

export const DEFAULT_CONCURRENCY = 8

/** Only a session that holds the lock may write. */
export type Access = { mode: 'dry-run' } | { mode: 'write'; runId: string; backups: BackupWriter }

export const DRY_RUN: Access = { mode: 'dry-run' }

export interface SessionOptions {
  kubeconfig?: string
  context?: string
  stateNamespace: string
  /** shipstep's own command line, if that names no context. */
  unpinnedCommand?: string[]
  requestTimeoutMs: number
  argocd: { context?: string; namespaces: string[]; destinations: string[]; ownApplication?: string }
  helmfile: HelmfileOptions
  /** The user's clones of the Git repositories that Applications name. */
  clones: { url: string; folder: string }[]
  /** What the command line gave, which beats a module's own values. */
  overrides: { threshold?: number; concurrency?: number; atRisk?: AtRiskPolicy; manager?: string }
}

export interface Surroundings {
  log: Log
  secrets: Secrets
  env: NodeJS.ProcessEnv
  signal: AbortSignal
  /** Who is running this, and where. */
  operator: string
  /** Set if the cluster is a throwaway copy. */
  rehearsal?: Rehearsal
}

/** One command's hold on one cluster. Its clients cannot write until it has the lock. */
export interface Session
  extends Omit<Surroundings, 'signal'>,
    Pick<SessionOptions, 'stateNamespace' | 'helmfile' | 'clones' | 'overrides' | 'unpinnedCommand'> {
  kube: KubeClient
  argocd: ArgoCdInstallation
  serverVersion: string
  /** The start of a kubectl command that reaches this cluster, for people to paste. */
  kubectl: string[]
  concurrency: number
  /** For a warning that many objects give rise to. */
  warnOnce: (message: string) => void
  /** The Applications that this command has switched to server-side apply. */
  nowServerSide: Set<string>
  /** The signal that applies to the caller. */
  signal: () => AbortSignal
  access: Access
}

export async function openSession(options: SessionOptions, surroundings: Surroundings): Promise<Session> {
  const { kubeconfig, argocd, stateNamespace, helmfile, clones, overrides, unpinnedCommand } = options
  const { log, env, rehearsal } = surroundings
  const signal = (): AbortSignal => scopedSignal() ?? surroundings.signal
  const connect = async (context: string | undefined, role: string): Promise<KubeClient> => {
    const pinned = await pinContext({ kubeconfig, context }, env)
    log.info(`${role}: ${pinned.name} (${pinned.cluster.server})`)
    return new KubeClient(new Transport(pinned, env, options.requestTimeoutMs)).withGuard({ signal })
  }
  const kube = await connect(options.context, rehearsal ? 'Sandbox' : 'Context')
  if (!options.context) assertNoOtherChoice(kube.context.name, env)
  const argoKube = argocd.context ? await connect(argocd.context, 'Argo CD context') : kube

  surroundings.secrets.exempt(kube.context.name, helmfile.environment ?? '')
  const warned = new Set<string>()
  const { server } = kube.context.cluster
  const defaultDestinations =
    argoKube.context.cluster.server === server ? [...LOCAL_CLUSTER, server] : [server]
  return {
    ...surroundings,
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
    serverVersion: await kube.readServerVersion(),
    kubectl: rehearsal?.liveKubectl ?? [
      'kubectl',
      ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
      `--context=${kube.context.name}`,
    ],
    concurrency: overrides.concurrency ?? DEFAULT_CONCURRENCY,
    stateNamespace,
    helmfile,
    clones,
    overrides,
    unpinnedCommand,
  }
}

/** A pipeline that picks its cluster in Helm's way must not be upgraded on whichever context is current. */
function assertNoOtherChoice(current: string, env: NodeJS.ProcessEnv): void {
  const variable = ['HELMFILE_KUBE_CONTEXT', 'HELM_KUBECONTEXT'].find(
    (name) => env[name] && env[name] !== current,
  )
  if (!variable) return
  throw new ShipstepError(
    `${variable} names context "${env[variable]}", but the current one is "${current}"`,
    'Say which is meant with --context.',
  )
}
