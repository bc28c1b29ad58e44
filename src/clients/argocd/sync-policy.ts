import { ShipstepError } from '../../util/errors.ts'
import { poll } from '../../util/time.ts'
import type { KubeClient } from '../kube/client.ts'
import type { Address } from '../kube/resource.ts'
import {
  APPLICATIONS,
  type Application,
  applicationName,
  autoSyncOf,
  hasServerSideApply,
  SERVER_SIDE,
  type ServerSideResult,
  syncOptionsOf,
} from './application.ts'
import type { ArgoCdInstallation } from './installation.ts'
import { readRevertingParent } from './parents.ts'
import { patchUnlessChanged } from './sync.ts'

const EDIT_LIMIT_MS = 30_000

/** An auto-sync policy that has been taken off an Application and has to go back. */
export interface PausedAutoSync {
  /** The server of Argo CD's cluster, so that the policy is never restored to a namesake in another cluster. */
  server: string
  namespace: string
  name: string
  automated: Record<string, unknown>
}

/**
 * Adds ServerSideApply=true to an Application. If an ApplicationSet or an app of apps would revert that, it returns
 * the change to make in Git instead. A dry run returns the same and writes nothing.
 */
export async function enableServerSideApply(
  installation: ArgoCdInstallation,
  application: Application,
  dryRun: boolean,
): Promise<ServerSideResult> {
  if (hasServerSideApply(application)) return { enabled: true }
  const parent = await readRevertingParent(installation, application, 'syncOptions')
  if (parent) return { enabled: false, gitChange: `Add "- ${SERVER_SIDE}" to ${parent.place}.` }
  if (dryRun) return { enabled: true }
  await editPolicy(installation.kube, application.metadata, (current) => ({
    syncOptions: [
      ...syncOptionsOf(current).filter((option) => !option.startsWith('ServerSideApply=')),
      SERVER_SIDE,
    ],
  }))
  return { enabled: true }
}

/**
 * Returns the auto-sync policy to pause, or undefined if there is none. The caller records it before it calls
 * `disableAutoSync`.
 */
export async function readAutoSyncToPause(
  installation: ArgoCdInstallation,
  application: Application,
): Promise<PausedAutoSync | undefined> {
  const automated = autoSyncOf(application)
  if (!automated) return undefined
  const parent = await readRevertingParent(installation, application, 'automated')
  if (parent?.revertsAtOnce) {
    throw new ShipstepError(
      `Application ${applicationName(application)} cannot be paused: its parent would turn auto-sync on again at once`,
      `Pause the parent first, or have it ignore ${parent.place}.`,
    )
  }
  const { namespace = '', name } = application.metadata
  return { server: installation.kube.context.cluster.server, namespace, name, automated }
}

export function disableAutoSync(kube: KubeClient, paused: PausedAutoSync): Promise<void> {
  return editPolicy(kube, paused, () => ({ automated: null }))
}

/** Restores a paused auto-sync policy, unless somebody has set another in the meantime. */
export async function restoreAutoSync(kube: KubeClient, paused: PausedAutoSync): Promise<void> {
  if (paused.server !== kube.context.cluster.server) {
    throw new ShipstepError(
      `An earlier run left auto-sync of ${paused.namespace}/${paused.name} paused in the Argo CD at ${paused.server}`,
      'Pass the --argocd-context of that server, so that it can be resumed.',
    )
  }
  await editPolicy(kube, paused, ({ spec }) => ({
    automated: spec.syncPolicy?.automated ?? paused.automated,
  }))
}

async function editPolicy(
  kube: KubeClient,
  address: Address,
  edit: (current: Application) => object,
): Promise<void> {
  const attempt = async (): Promise<boolean> => {
    const current = await kube.get<Application>(APPLICATIONS, address)
    return !current || patchUnlessChanged(kube, current, { spec: { syncPolicy: edit(current) } })
  }
  if (await poll(attempt, { timeoutMs: EDIT_LIMIT_MS, signal: kube.signal })) return
  throw new ShipstepError(
    `Application ${address.namespace}/${address.name} keeps changing under the edit`,
    'Run this again.',
  )
}
