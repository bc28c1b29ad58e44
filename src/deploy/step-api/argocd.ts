import { type Application, applicationName, hasServerSideApply } from '../../clients/argocd/application.ts'
import { isOwnApplication, readApplication } from '../../clients/argocd/installation.ts'
import { ApplicationSyncer } from '../../clients/argocd/sync.ts'
import {
  disableAutoSync,
  enableServerSideApply,
  type PausedAutoSync,
  readAutoSyncToPause,
  restoreAutoSync,
} from '../../clients/argocd/sync-policy.ts'
import type { Manifest } from '../../objects/object.ts'
import type { ArgoCd } from '../../plan/modules/step-context.ts'
import type { RemedyRun } from '../../plan/remedies/remedy.ts'
import { handOverToArgoCd } from '../../repair/hand-over.ts'
import type { Repairs } from '../../repair/results.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { assertRepaired } from '../repairs.ts'
import { timeoutOf } from './wait.ts'

export function argoCdTool(
  session: Session,
  onRepairs: (repairs: Repairs) => void,
  manifests?: Manifest[],
): Omit<ArgoCd, 'pauseAutoSync'> {
  const { argocd, log } = session
  const dryRun = session.access.mode === 'dry-run'
  const protect = async (application: Application): Promise<void> => {
    const repairs = await handOverToArgoCd(session, application, manifests)
    onRepairs(repairs)
    assertRepaired(repairs)
  }
  return {
    async enableServerSideApply(reference) {
      const application = await requireApplication(session, reference)
      await protect(application)
      const result = await enableServerSideApply(argocd, application, dryRun)
      if (result.enabled && !dryRun) session.nowServerSide.add(applicationName(application))
      if (!result.enabled) log.warn(`Application ${reference} has to be changed in Git. ${result.gitChange}`)
      else log.info(`Application ${reference} ${dryRun ? 'would have' : 'has'} ServerSideApply=true`)
      return result
    },
    async sync(reference, options) {
      const application = await requireApplication(session, reference)
      if (isOwnApplication(argocd, application)) {
        throw new ShipstepError(
          `Application ${applicationName(application)} runs this hook, and cannot sync again until the hook has ended`,
          'Leave its sync to Argo CD.',
        )
      }
      const { checkSyncWindows } = await import('../../clients/argocd/sync-windows.ts')
      await checkSyncWindows(argocd, application, log)
      if (hasServerSideApply(application)) await protect(application)
      if (dryRun) return log.info(`Would sync Application ${applicationName(application)}`)
      log.info(`Syncing Application ${applicationName(application)}`)
      const follower = new ApplicationSyncer(argocd.kube, application, timeoutOf(session, options))
      await follower.sync(options?.prune ?? false)
      await follower.waitUntilHealthy()
    },
    async wait(reference, options) {
      const application = await requireApplication(session, reference)
      const name = applicationName(application)
      if (isOwnApplication(argocd, application))
        return log.info(`Not waiting for ${name}, which runs this hook`)
      // A dry run cannot wait, since asking Argo CD for a fresh status is a write.
      if (dryRun) return log.info(`Would wait for Application ${name}`)
      log.info(`Waiting for Application ${name} to be Synced and Healthy`)
      await new ApplicationSyncer(argocd.kube, application, timeoutOf(session, options)).waitUntilHealthy()
    },
  }
}

/** Pauses an Application's auto-sync. The policy goes into the ledger first, so that no kill can lose it. */
export async function pauseAutoSync(
  run: RemedyRun,
  reference: string,
  defer: (cleanUp: () => Promise<void>) => void,
): Promise<void> {
  const { session, journal } = run
  const { argocd, log } = session
  const paused = await readAutoSyncToPause(argocd, await requireApplication(session, reference))
  if (!paused) return
  await argocd.kube.untilMayWrite()
  await journal.record({ type: 'auto-sync', paused, isPaused: true })
  defer(() => resumeAutoSync(run, paused))
  await disableAutoSync(argocd.kube, paused)
  log.info(`Paused auto-sync of Application ${paused.namespace}/${paused.name}`)
}

export async function resumeAutoSync(
  { session: { argocd, log }, journal }: RemedyRun,
  paused: PausedAutoSync,
): Promise<void> {
  await restoreAutoSync(argocd.kube, paused)
  await journal.record({ type: 'auto-sync', paused, isPaused: false })
  log.info(`Resumed auto-sync of Application ${paused.namespace}/${paused.name}`)
}

async function requireApplication({ argocd }: Session, reference: string): Promise<Application> {
  const application = await readApplication(argocd, reference)
  if (application) return application
  throw new ShipstepError(
    `There is no Application ${reference}`,
    'Check its name and --argocd-context. A step with `application` is skipped in this case.',
  )
}
