import type { Project } from '../helmfile/project.ts'
import { syncCommands } from '../helmfile/sync.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import type { Step } from '../modules/define.ts'
import type { Blocker } from '../rules/finding.ts'
import { settingBlockers } from '../rules/project/helm-settings.ts'
import type { Session } from '../session/session.ts'
import { rivalCrds } from './crds.ts'
import { syncNeeds } from './helm-permissions.ts'
import { permissionBlockers, releaseNeeds, stateNeeds, stepNeeds } from './permissions.ts'
import { atomicAdoptions, stuckReleases } from './releases.ts'
import { inspect, readHistories, type Survey, survey } from './survey.ts'

export interface Preflight {
  blockers: Blocker[]
  /** Undefined if there is no sync, or if the blockers rule out a closer look at it. */
  survey?: Survey
}

/** Finds, without writing, all that is sure to stop these steps and this sync, whatever the steps do. */
export async function preflight(
  session: Session,
  steps: Step[],
  project: Project | undefined,
  mayRender = true,
): Promise<Preflight> {
  const { kube, kubectl } = session
  const needs = [...(await stateNeeds(session)), ...stepNeeds(steps, await kube.discover())]
  if (!project) return { blockers: await permissionBlockers(session, needs) }

  const settings = settingBlockers(project.releases, {
    helmMajor: project.helm.major,
    context: kube.context.name,
  })
  // Such a helmfile is not even rendered, since Helm might ask the wrong cluster.
  if (settings.length > 0) return { blockers: [...settings, ...(await permissionBlockers(session, needs))] }
  // Throws now, rather than after the first steps, if there can be no such command.
  syncCommands(project, false)

  // The permissions below name whatever is forbidden here, along with all else that is missing.
  const histories = (await unlessForbidden(readHistories(session, project))) ?? new Map()
  const surveyed = mayRender ? await survey(session, project, histories) : undefined
  const inspection = surveyed && (await unlessForbidden(inspect(session, surveyed)))
  needs.push(...releaseNeeds(session, project.releases))
  if (surveyed) needs.push(...(await syncNeeds(session, surveyed, inspection)))
  const missing = await permissionBlockers(session, needs)
  const stuck = stuckReleases(histories, kubectl, Date.now())
  if (missing.length > 0 || !surveyed) return { blockers: [...missing, ...stuck] }
  const adoptions = atomicAdoptions(inspection ?? (await inspect(session, surveyed)))
  return { blockers: [...stuck, ...adoptions, ...rivalCrds(surveyed)], survey: surveyed }
}
