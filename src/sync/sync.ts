import { ShipstepError } from '../errors.ts'
import { labelOf } from '../helmfile/state.ts'
import { runSync, syncCommands } from '../helmfile/sync.ts'
import type { Repairs } from '../repair/fix.ts'
import { repairBlockers } from '../repair/outcomes.ts'
import { assertUnblocked, type Blocker } from '../rules/finding.ts'
import type { Session } from '../session/session.ts'
import { crdsOf, rivalCrds } from './crds.ts'
import { handOverToHelm } from './hand-over.ts'
import { createNamespaces, planNamespaces } from './namespaces.ts'
import { type Preview, preview } from './preview.ts'
import { adoptionBlockers, atomicAdoptions, type ReleaseAction, releaseActions } from './releases.ts'
import { inspect, readHistories, type Survey } from './survey.ts'

/** What a sync will do, as it is shown to people. */
export interface SyncPlan extends Omit<Preview, 'blockers'> {
  helmVersion: string
  serverSide: boolean
  commands: string[]
  releases: ReleaseAction[]
  /** From the charts' `crds/`. */
  crds: string[]
}

export interface Preparation {
  survey: Survey
  plan: SyncPlan
  /** The namespaces to create, if Helm must not. */
  namespaces: string[] | undefined
  blockers: Blocker[]
}

export interface PrepareOptions {
  skipPreview: boolean
  onRepairs: (repairs: Repairs) => void
}

/** Hands objects over to `helm`, and previews the apply. Without the lock it only plans the hand-over. */
export async function prepareSync(
  session: Session,
  survey: Survey,
  options: PrepareOptions,
): Promise<Preparation> {
  const { project } = survey
  const inspection = await inspect(session, survey)
  const blockers = [...rivalCrds(survey), ...atomicAdoptions(inspection)]
  for (const object of inspection.objects) blockers.push(...(await adoptionBlockers(object)))
  // Nothing is handed to a Helm that will not take it. A dry run goes on, to show all that it can.
  if (session.backups) assertUnblocked(blockers)

  const repairs = await handOverToHelm(session, inspection)
  options.onRepairs(repairs)
  blockers.push(...repairBlockers(repairs))
  const { blockers: refusals, ...previewed } = options.skipPreview
    ? { blockers: [], previewed: 0, notPreviewed: [] }
    : await preview(session, inspection, repairs)

  const namespaces = await planNamespaces(session, survey)
  const plan = {
    helmVersion: project.helm.version,
    serverSide: project.helm.major >= 4,
    commands: syncCommands(project, namespaces !== undefined).map(({ display }) => display),
    releases: releaseActions(survey),
    crds: crdsOf(survey).map(({ id }) => id.name),
    ...previewed,
  }
  return { survey, plan, namespaces, blockers: [...blockers, ...refusals] }
}

export async function sync(session: Session, { survey, plan, namespaces }: Preparation): Promise<void> {
  const { kube, log, signal } = session
  if (!plan.serverSide)
    log.info(`Helm ${plan.helmVersion} has no server-side apply: this sync is client-side.`)
  for (const { release, action } of plan.releases)
    if (action === 'uninstall') log.warn(`This sync uninstalls ${release}.`)
  await createNamespaces(session, survey, namespaces ?? [])
  kube.assertMayWrite()
  await runSync(syncCommands(survey.project, namespaces !== undefined), log, signal())

  // helmfile's exit code says that Helm was content, not that it deployed here.
  for (const [release, history] of await readHistories(session, survey.project)) {
    const isNew = history?.latest.record.uid !== survey.histories.get(release)?.latest.record.uid
    if (release.installed && !(isNew && history?.latest.status === 'deployed')) {
      throw new ShipstepError(
        `helmfile reported success, but release ${labelOf(release)} has no newly deployed revision in this cluster`,
        "See `helm history`, and check the helmfile's hooks and Helm arguments.",
      )
    }
  }
}
