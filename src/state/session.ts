import type { ArgoCdInstallation } from '../clients/argocd/installation.ts'
import type { HelmfileOptions } from '../clients/helmfile/options.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { AtRiskPolicy } from '../objects/fields/at-risk.ts'
import type { Secrets } from '../objects/secrets/secrets.ts'
import type { Log } from '../util/log.ts'
import type { BackupWriter } from './backups.ts'
import type { LockTiming } from './lock/lease.ts'

export const DEFAULT_CONCURRENCY = 8
// Reads and dry runs wait for round trips, and not for the server.
export const DEFAULT_READ_CONCURRENCY = 32

/** Only a session that holds the lock may write. */
export type Access = { mode: 'dry-run' } | { mode: 'write'; runId: string; backups: BackupWriter }

export const DRY_RUN: Access = { mode: 'dry-run' }

/** Everything that a session is opened from. */
export interface SessionConfig extends SessionRuntime {
  kubeconfig?: string
  context?: string
  stateNamespace: string
  /** shipstep's own command line, if it names no context. A message repeats it with --context added. */
  unpinnedCommand?: string[]
  requestTimeoutMs: number
  lockTiming: LockTiming
  argocd: { context?: string; namespaces: string[]; destinations: string[]; ownApplication?: string }
  helmfile: HelmfileOptions
  /** The user's clones of the Git repositories that Applications name. */
  clones: { url: string; folder: string }[]
  /** The repair settings from the command line, which override a module's own. */
  overrides: { threshold?: number; concurrency?: number; atRisk?: AtRiskPolicy; manager?: string }
}

/** What a command may use of its process, even without a cluster. */
export interface SessionRuntime {
  log: Log
  secrets: Secrets
  env: NodeJS.ProcessEnv
  signal: AbortSignal
  /** Who is running this, and where. */
  operator: string
  /** This is set if the cluster is a sandbox copy. */
  rehearsal?: Rehearsal
}

/** One command's connection to one cluster, with its settings. Its clients cannot write until it has the lock. */
export interface Session
  extends Omit<SessionRuntime, 'signal'>,
    Pick<
      SessionConfig,
      'stateNamespace' | 'helmfile' | 'clones' | 'overrides' | 'unpinnedCommand' | 'lockTiming'
    > {
  kube: KubeClient
  argocd: ArgoCdInstallation
  serverVersion: string
  /** The start of a kubectl command that reaches this cluster, for people to paste. */
  kubectl: string[]
  /** How many writes, and how many reads or dry runs, one stage of a command has under way. */
  concurrency: number
  readConcurrency: number
  /** Logs a warning, unless the same one has been logged before. */
  warnOnce: (message: string) => void
  /** The Applications that this command has switched to server-side apply. */
  nowServerSide: Set<string>
  /** Returns the abort signal of the calling task. */
  signal: () => AbortSignal
  access: Access
}

/** The longest wait in a rehearsal. A sandbox is quick and has no operators, so a longer wait would never end. */
export const REHEARSAL_WAIT_MS = 20_000

/** The settings and the findings of a run on a sandbox copy of the cluster. */
export interface Rehearsal {
  allowsCommands: boolean
  hasControllers: boolean
  /** The start of a kubectl command for the real cluster, since users read the fixes after the sandbox has gone. */
  liveKubectl?: string[]
  /** The commands that were not run, since they could touch the outside world. */
  withheld: string[]
  /** The kinds that could not be listed, so that their deletions would go unnoticed. */
  uncompared: string[]
  /** The keys of the steps that were skipped because their Application is not in the sandbox. */
  lackingApplication: string[]
}
