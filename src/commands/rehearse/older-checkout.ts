import { HelmfileError, runHelmfile } from '../../clients/helmfile/cli.ts'
import { findOlderHelmfile, loadProject } from '../../clients/helmfile/project.ts'
import { assertHooksMayRun } from '../../deploy/helm/helmfile.ts'
import { assertUnblocked } from '../../plan/model/finding.ts'
import { otherClusters } from '../../plan/sources/helm/helmfile/source.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'

/** Fills an empty sandbox by running plain `helmfile sync` on the project in `folder`. */
export async function syncOlderCheckout(session: Session, folder: string): Promise<void> {
  const { kube, env, log, signal, helmfile: options, rehearsal } = session
  const older = { ...options, file: findOlderHelmfile(options, env, folder), selectors: [] }
  const project = await loadProject(older, kube.context, env, signal())
  assertUnblocked(otherClusters(session, project))
  assertHooksMayRun(
    rehearsal,
    project.releases.flatMap(({ hooks }) => hooks).filter(({ event }) => event.endsWith('sync')),
  )
  log.info(`Syncing ${project.invocation.file} into the empty control plane`)
  await runHelmfile(project.invocation, ['sync', '--concurrency=1'], { signal: signal() }).catch(
    (error: unknown) => {
      if (!(error instanceof HelmfileError)) throw error
      throw new ShipstepError(
        `The older checkout in ${folder} could not be synced: ${error.message}`,
        error.hint,
        { cause: error },
      )
    },
  )
}
