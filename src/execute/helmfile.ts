import type { Change } from '../changes/change.ts'
import { isNewToItsUnit } from '../changes/pair.ts'
import type { DesiredObject } from '../changes/unit.ts'
import { crdsOf } from '../changes/unit.ts'
import { ShipstepError } from '../errors.ts'
import type { HelmArgs } from '../helm/args.ts'
import { exactVersion } from '../helm/args.ts'
import type { Flag } from '../helm/flags.ts'
import { unlistedRelease } from '../helmfile/project.ts'
import type { DeclaredRelease } from '../helmfile/state.ts'
import type { SyncSupervisor } from '../helmfile/sync-command.ts'
import { completes, runSync } from '../helmfile/sync-command.ts'
import { isMarkedFor, ownerNote } from '../objects/helm-marks.ts'
import { keyOf, labelOf, nameOf } from '../objects/object.ts'
import type { SyncPlan } from '../plan/plan.ts'
import { createNamespaces } from '../releases/namespaces.ts'
import type { Release } from '../releases/release.ts'
import { releasesIn } from '../releases/release.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { assertUnblocked } from '../rules/finding.ts'
import type { Rehearsal } from '../session/rehearsal.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { withRollbackPoint } from '../state/ledger-format.ts'
import type { RollbackPoint } from '../state/rollback-point.ts'
import { withAdopted } from '../state/rollback-point.ts'
import { applyCrds, crdsToApply } from './crds.ts'
import { assertDeployed } from './deployed.ts'
import type { SyncSetting } from './release.ts'
import { PlannedWrites } from './release.ts'

/** Carries out a plan, in three parts that a run records one by one. */
export class Sync {
  readonly #setting: SyncSetting
  readonly #plan: SyncPlan
  readonly #writes: PlannedWrites

  constructor(setting: SyncSetting, plan: SyncPlan) {
    this.#setting = setting
    this.#plan = plan
    this.#writes = new PlannedWrites(setting, plan)
  }

  /** Stops at any blocker. Then notes what a rollback must know, and hands the objects over to Helm. */
  async prepare(): Promise<void> {
    const { session, store } = this.#setting
    assertUnblocked(this.#plan.findings)
    await store.update(session.kube, (ledger) =>
      withRollbackPoint(ledger, (point) => withPlanNoted(point, this.#plan)),
    )
    await this.#writes.handOver()
  }

  /** Gives the reason if there was nothing to do. */
  async applyCrds(): Promise<string | undefined> {
    const { forecast } = this.#plan
    await this.#writes.remediesBefore(undefined)
    await applyCrds(this.#setting.session, forecast.discovery, crdsToApply(forecast))
    return crdsOf(forecast).length > 0 ? undefined : 'There are no crds/ to apply'
  }

  async runHelmfile(onSynced?: (ledger: Ledger, release: string) => Ledger): Promise<void> {
    const { session } = this.#setting
    const { kube, log, signal } = session
    const { rendering, helm, namespaces, forecast } = this.#plan
    const target = forecast
    const planned = (release: DeclaredRelease, call: HelmArgs): Release => {
      const found = releasesIn(target).find(({ declaration }) => declaration === release)
      if (found) return found
      throw unlistedRelease(call)
    }

    const around: SyncSupervisor['around'] = (declaration, call, runHelm) => {
      kube.assertMayWrite()
      const release = planned(declaration, call)
      const work: typeof runHelm = async (passage) => {
        await this.#writes.remediesBefore(release)
        await applyCrds(session, target.discovery, crdsDeletedBefore(forecast, release))
        kube.assertMayWrite()
        return runHelm(passage)
      }
      const onSuccess = (ledger: Ledger): Ledger =>
        (completes(call, declaration) && onSynced?.(ledger, labelOf(release))) || ledger
      return this.#writes.aroundHelm(release, call.verb, work, onSuccess)
    }

    assertHooksMayRun(
      session.rehearsal,
      releasesIn(target).flatMap(({ settings }) => settings.helmfileHooks),
    )
    if (helm.major < 4) log.info(`Helm ${helm.version} has no server-side apply: this sync is client-side.`)
    for (const release of releasesIn(target))
      if (release.action === 'uninstall') log.warn(`This sync uninstalls ${labelOf(release)}.`)
    await this.#writes.observing(async () => {
      await createNamespaces(session, target, namespaces ?? [])
      kube.assertMayWrite()
      await runSync(rendering.project, {
        log,
        signal: signal(),
        namespacesExist: namespaces !== undefined,
        flagsFor: (release, call) => [
          ...workAlreadyDone(this.#plan, planned(release, call)),
          ...plannedVersion(planned(release, call), call),
        ],
        around,
      })
      await assertDeployed(session, releasesIn(target))
    })
  }
}

/** The flags that keep Helm from repeating what shipstep or the API server has done for a release. */
function workAlreadyDone({ rendering, forecast }: SyncPlan, release: Release): Flag[] {
  // Helm 4 would apply `crds/` over what is there.
  const hasCrds = rendering.project.options.skipCrds || !release.unrendered
  const isJudged = ({ desired, isUnjudged, isPreviewSkipped }: Change): boolean =>
    desired?.unit !== release || (!isUnjudged && !isPreviewSkipped)
  // Helm's validation costs a quarter of its time, and a server-side apply refuses all that it would.
  const isValidated = release.settings.serverSide && !release.unrendered && forecast.changes.every(isJudged)
  return [
    ...(hasCrds ? [{ name: '--skip-crds' }] : []),
    ...(isValidated ? [{ name: '--disable-openapi-validation' }] : []),
  ]
}

/** A range may by now find a newer chart in its repository than the one that was judged, and whose `crds/` were applied. */
function plannedVersion({ chartVersion }: Release, { chart, flags }: HelmArgs): Flag[] {
  return chartVersion && !chart.includes('://') && !exactVersion(flags)
    ? [{ name: '--version', value: chartVersion }]
    : []
}

/** helmfile cannot leave out its sync hooks alone, so a rehearsal that may not run them ends here. */
export function assertHooksMayRun(rehearsal: Rehearsal | undefined, hooks: DeclaredRelease['hooks']): void {
  if (!rehearsal || rehearsal.allowsCommands || hooks.length === 0) return
  rehearsal.withheld.push(...hooks.map(({ event, command }) => `the ${event} hook ${command}`))
  throw new ShipstepError(
    'The rehearsal stops before the sync, since helmfile would run its hooks',
    'Pass --allow-commands if they are harmless.',
  )
}

/** Helm installs a missing `crds/` CRD itself, but has been told to skip them. */
function crdsDeletedBefore({ changes }: ChangeSet, release: Release): DesiredObject[] {
  return changes.flatMap(({ action, desired }) =>
    action === 'recreate' && desired?.origin === 'crds' && desired.unit === release ? [desired] : [],
  )
}

const OVERWRITTEN_NAMED = 50

function withPlanNoted(point: RollbackPoint, { forecast, remedies }: SyncPlan): RollbackPoint {
  const touched = point.releases.map(labelOf)
  const adopted = forecast.changes.filter(isNewToItsUnit).flatMap(({ id, before, desired }) => {
    if (!before || !desired) return []
    // An earlier attempt has created it.
    if (touched.includes(labelOf(desired.unit)) && isMarkedFor(before.metadata, desired.unit)) return []
    return [[keyOf(id), ownerNote(before.metadata)] as const]
  })
  const recreated = remedies
    .filter((remedy) => remedy.do === 'recreate')
    .map(({ subject }) => keyOf(subject.id))
  const overwritten = [
    ...remedies.filter((remedy) => remedy.do === 'overwrite').map(({ subject }) => nameOf(subject.id)),
    ...releasesIn(forecast)
      .filter(({ settings }) => settings.forcesConflicts)
      .map((release) => `release ${labelOf(release)}`),
  ]
  const crds = forecast.changes.filter(
    ({ action, desired }) => action !== 'none' && desired?.origin === 'crds',
  ).length
  return withAdopted(
    {
      ...point,
      recreated: [...new Set([...point.recreated, ...recreated])],
      overwritten: [...new Set([...point.overwritten, ...overwritten])].slice(0, OVERWRITTEN_NAMED),
      crds: Math.max(point.crds, crds),
    },
    Object.fromEntries(adopted),
  )
}
