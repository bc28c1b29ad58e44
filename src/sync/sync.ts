import pLimit from 'p-limit'
import type { Change, Forecast } from '../changes/change.ts'
import { PREVIEW_SKIPPED } from '../changes/forecast.ts'
import { isNewToItsRelease } from '../changes/pair.ts'
import type { DesiredObject, ReleaseTarget, Target } from '../changes/target.ts'
import { crdsOf } from '../changes/target.ts'
import { ShipstepError } from '../errors.ts'
import type { Flag } from '../helmfile/flags.ts'
import type { HelmArgs } from '../helmfile/helm-args.ts'
import { defaultNamespaceOf } from '../helmfile/project.ts'
import { readHistory, recordStorage } from '../helmfile/records.ts'
import type { Release } from '../helmfile/state.ts'
import { labelOf } from '../helmfile/state.ts'
import type { SyncSupervisor } from '../helmfile/sync.ts'
import { runSync } from '../helmfile/sync.ts'
import { isMarkedFor, ownerNote } from '../objects/helm-marks.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import { assertUnblocked } from '../rules/finding.ts'
import type { Rehearsal } from '../session/rehearsal.ts'
import type { Session } from '../session/session.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { withRollbackPoint } from '../state/ledger-format.ts'
import type { RollbackPoint } from '../state/rollback-point.ts'
import { withAdopted } from '../state/rollback-point.ts'
import { applyCrds, crdsToApply } from './crds.ts'
import { createNamespaces } from './namespaces.ts'
import type { SyncPlan } from './plan.ts'
import type { SyncSetting } from './writes.ts'
import { helmManner, PlannedWrites } from './writes.ts'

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
    await applyCrds(this.#setting.session, forecast.target.discovery, crdsToApply(forecast))
    return crdsOf(forecast.target).length > 0 ? undefined : 'There are no crds/ to apply'
  }

  async runHelmfile(options: {
    onSynced?: (ledger: Ledger, release: string) => Ledger
    allowsUnplanned: boolean
  }): Promise<void> {
    const { session } = this.#setting
    const { kube, log, signal } = session
    const { rendering, helm, namespaces, forecast } = this.#plan
    const { target } = forecast
    const planned = (release: Release | undefined): ReleaseTarget | undefined =>
      target.releases.find((it) => release && labelOf(it) === labelOf(release))

    const around: SyncSupervisor['around'] = (release, call, runHelm) => {
      kube.assertMayWrite()
      const releaseTarget = planned(release)
      if (!releaseTarget) return this.#unplanned(call, runHelm, options.allowsUnplanned)
      const work = async (): Promise<number> => {
        await this.#writes.remediesBefore(releaseTarget)
        await applyCrds(session, target.discovery, crdsDeletedBefore(forecast, releaseTarget))
        return runHelm()
      }
      // A reinstall's uninstall is not yet its sync.
      const isComplete = (call.verb === 'upgrade') === (releaseTarget.action !== 'uninstall')
      const onSuccess = (ledger: Ledger): Ledger =>
        (isComplete && options.onSynced?.(ledger, labelOf(releaseTarget))) || ledger
      return this.#writes.aroundHelm(helmManner(releaseTarget), work, onSuccess)
    }

    assertHooksMayRun(
      session.rehearsal,
      target.releases.flatMap(({ settings }) => settings.helmfileHooks),
    )
    if (helm.major < 4) log.info(`Helm ${helm.version} has no server-side apply: this sync is client-side.`)
    for (const release of target.releases)
      if (release.action === 'uninstall') log.warn(`This sync uninstalls ${labelOf(release)}.`)
    await this.#writes.observing(async () => {
      await createNamespaces(session, target, namespaces ?? [])
      kube.assertMayWrite()
      await runSync(rendering.project, {
        log,
        signal: signal(),
        namespacesExist: namespaces !== undefined,
        flagsFor: (release) => workAlreadyDone(this.#plan, planned(release)),
        around,
      })
      await assertDeployed(session, target)
    })
  }

  /** A helmfile's templates can run programs, and so list other releases each time. */
  #unplanned(call: HelmArgs, runHelm: () => Promise<number>, isAllowed: boolean): Promise<number> {
    const { kube, log, env } = this.#setting.session
    const release = { name: call.release, namespace: call.namespace || defaultNamespaceOf(kube.context, env) }
    const message = `helmfile has come to release ${labelOf(release)}, which it did not list for the plan`
    const context = call.flags.includes('--kube-context')
      ? call.flags[call.flags.indexOf('--kube-context') + 1]
      : undefined
    if (!isAllowed || (context && context !== kube.context.name))
      throw new ShipstepError(message, 'Plan again.')
    log.warn(`${message}. No rule has looked at it.`)
    return this.#writes.aroundHelm({ ...release, runsHooks: true, waits: false, timeout: undefined }, runHelm)
  }
}

/** The flags that keep Helm from repeating what shipstep or the API server has done for a release. */
function workAlreadyDone({ rendering, forecast }: SyncPlan, release: ReleaseTarget | undefined): Flag[] {
  // Helm 4 would apply `crds/` over what is there.
  const hasCrds = rendering.project.options.skipCrds || !release?.unrendered
  const isJudged = ({ desired, isUnjudged, doubt }: Change): boolean =>
    desired?.release !== release || (!isUnjudged && doubt !== PREVIEW_SKIPPED)
  // Helm's validation costs a quarter of its time, and a server-side apply refuses all that it would.
  const isValidated = release?.settings.serverSide && !release.unrendered && forecast.changes.every(isJudged)
  return [
    ...(hasCrds ? [{ name: '--skip-crds' }] : []),
    ...(isValidated ? [{ name: '--disable-openapi-validation' }] : []),
  ]
}

/** helmfile cannot leave out its sync hooks alone, so a rehearsal that may not run them ends here. */
export function assertHooksMayRun(rehearsal: Rehearsal | undefined, hooks: Release['hooks']): void {
  if (!rehearsal || rehearsal.allowsCommands || hooks.length === 0) return
  rehearsal.withheld.push(...hooks.map(({ event, command }) => `the ${event} hook ${command}`))
  throw new ShipstepError(
    'The rehearsal stops before the sync, since helmfile would run its hooks',
    'Pass --allow-commands if they are harmless.',
  )
}

/** Helm installs a missing `crds/` CRD itself, but has been told to skip them. */
function crdsDeletedBefore({ changes }: Forecast, release: ReleaseTarget): DesiredObject[] {
  return changes.flatMap(({ action, desired }) =>
    action === 'recreate' && desired?.origin === 'crds' && desired.release === release ? [desired] : [],
  )
}

const OVERWRITTEN_NAMED = 50

function withPlanNoted(point: RollbackPoint, { forecast, remedies }: SyncPlan): RollbackPoint {
  const touched = point.releases.map(labelOf)
  const adopted = forecast.changes.filter(isNewToItsRelease).flatMap(({ id, before, desired }) => {
    if (!before || !desired) return []
    // An earlier attempt has created it.
    if (touched.includes(labelOf(desired.release)) && isMarkedFor(before.metadata, desired.release)) return []
    return [[keyOf(id), ownerNote(before.metadata)] as const]
  })
  const recreated = remedies
    .filter((remedy) => remedy.do === 'recreate')
    .map(({ subject }) => keyOf(subject.id))
  const overwritten = [
    ...remedies.filter((remedy) => remedy.do === 'overwrite').map(({ subject }) => nameOf(subject.id)),
    ...forecast.target.releases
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

/** helmfile's exit code says that Helm was content, not that it deployed here. */
export async function assertDeployed(
  { kube, env, concurrency }: Session,
  { releases }: Pick<Target, 'releases'>,
): Promise<void> {
  await pLimit(concurrency).map(releases, async (release) => {
    const { latest } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const isNew = latest?.status === 'deployed' && latest.record.uid !== release.history?.latest.record.uid
    if (release.action === 'uninstall' ? !latest : isNew) return
    const state = release.action === 'uninstall' ? 'is still installed' : 'has no newly deployed revision'
    throw new ShipstepError(
      `Helm reported success, but release ${labelOf(release)} ${state} in this cluster`,
      "See `helm history`, and check the helmfile's hooks and Helm arguments.",
    )
  })
}
