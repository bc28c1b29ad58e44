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
import type { Installation } from './installation.ts'
import { revertingParent } from './parents.ts'
import { patchUnlessChanged } from './sync.ts'

const EDIT_LIMIT_MS = 30_000

/** An auto-sync policy that has been taken off an Application and has to go back. */
export interface Pause {
  /** Argo CD's cluster, so that the policy never goes to a namesake in another. */
  server: string
  namespace: string
  name: string
  automated: Record<string, unknown>
}

export async function enableServerSideApply(
  installation: Installation,
  application: Application,
  dryRun: boolean,
): Promise<ServerSideResult> {
  if (hasServerSideApply(application)) return { enabled: true }
  const parent = await revertingParent(installation, application, 'syncOptions')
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

/** Undefined if there is no auto-sync to pause. The caller records the pause before it carries it out. */
export async function planPause(
  installation: Installation,
  application: Application,
): Promise<Pause | undefined> {
  const automated = autoSyncOf(application)
  if (!automated) return undefined
  const parent = await revertingParent(installation, application, 'automated')
  if (parent?.revertsAtOnce) {
    throw new ShipstepError(
      `Application ${applicationName(application)} cannot be paused: its parent would turn auto-sync on again at once`,
      `Pause the parent first, or have it ignore ${parent.place}.`,
    )
  }
  const { namespace = '', name } = application.metadata
  return { server: installation.kube.context.cluster.server, namespace, name, automated }
}

export function pause(kube: KubeClient, paused: Pause): Promise<void> {
  return editPolicy(kube, paused, () => ({ automated: null }))
}

/** A policy that somebody has set in the meantime stays. */
export async function resume(kube: KubeClient, paused: Pause): Promise<void> {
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
