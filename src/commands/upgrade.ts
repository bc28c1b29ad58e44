import { ShipstepError } from '../errors.ts'
import { Sync } from '../execute/helmfile.ts'
import type { Operation, RunOptions, Task } from '../execute/operation.ts'
import { limited, stepTask } from '../execute/operation.ts'
import type { ReportBuilder } from '../execute/report-builder.ts'
import { HelmfileError } from '../helmfile/cli.ts'
import type { Project } from '../helmfile/project.ts'
import { readReleases } from '../helmfile/project.ts'
import type { DeclaredRelease } from '../helmfile/state.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import { labelOf } from '../objects/object.ts'
import type { ReviewedPlan } from '../plan/plan-file.ts'
import { otherRun } from '../plan/reviewed-plan.ts'
import { assertUnblocked, isBlocker } from '../rules/finding.ts'
import { isMeantFor } from '../rules/helm-settings.ts'
import type { Session } from '../session/session.ts'
import { readHistories } from '../sources/helmfile/render.ts'
import type { Ledger } from '../state/ledger-format.ts'
import {
  versionInKey,
  withCompleted,
  withModuleBegun,
  withModulesRun,
  withReleaseSynced,
  withRollbackPoint,
  withVersion,
} from '../state/ledger-format.ts'
import { joinedBy, newRollbackPoint } from '../state/rollback-point.ts'
import { remediesIn } from './declarations.ts'
import type { KeyedStep, PendingWork } from './pending-work.ts'
import { preKey, syncKey, withoutStaleSync } from './pending-work.ts'
import { SyncPlanner } from './sync-planner.ts'

export interface UpgradeOptions extends RunOptions {
  /** False with --no-sync, where a helmfile counts only if -f names it. */
  usesHelmfile: boolean
  skipPreview: boolean
  /** Records the version even if releases remain unsynced. */
  recordVersion: boolean
  reviewed?: ReviewedPlan
}

/** `up`, `run` and `sync`: steps around one sync. */
export function upgradeOperation(
  session: Session,
  options: UpgradeOptions,
  agenda: PendingWork,
  ledger: Ledger,
  account: ReportBuilder,
): Operation {
  const { command, from, to, records, pre, post } = agenda
  const { stepLimit, syncLimit, reviewed } = options
  const { selectors } = session.helmfile
  const planner = new SyncPlanner(session, options, agenda, ledger, account)
  const isRecorded = records !== 'nothing'
  const complete = (ledger: Ledger, ...keys: string[]): Ledger =>
    isRecorded ? keys.reduce(withCompleted, ledger) : ledger
  const isWhole = (): boolean => account.remaining.length === 0
  account.neverRan = agenda.neverRan
  if (reviewed) assertUnblocked(otherRun(reviewed, agenda, session.kube.context))

  const moduleTask = ({ key, step }: KeyedStep): Task => ({
    ...stepTask(key, step),
    record(ledger, wasSkipped) {
      const begun = isRecorded ? withModuleBegun(ledger, versionInKey(key)) : ledger
      const noted = wasSkipped
        ? begun
        : withRollbackPoint(begun, (point) => ({ ...point, steps: [...new Set([...point.steps, key])] }))
      return complete(noted, key, ...(key === pre.at(-1)?.key ? [preKey(to)] : []))
    },
  })

  let sync: Sync | undefined
  const syncTasks: Task[] = [
    {
      key: syncKey(to, 'prepare'),
      run: limited(stepLimit, async (setting) => {
        sync = new Sync(setting, await planner.finalPlan(setting.session))
        return void (await sync.prepare())
      }),
      preview: async () => ({
        status: (await planner.firstPlan()).findings.some(isBlocker) ? 'failed' : 'previewed',
      }),
    },
    { key: syncKey(to, 'crds'), run: limited(stepLimit, async () => sync?.applyCrds()) },
    {
      key: syncKey(to, 'helmfile', selectors),
      run: limited(
        syncLimit,
        async () => void (await sync?.runHelmfile(isRecorded ? withReleaseSynced : undefined)),
      ),
      record: (ledger) => (isWhole() ? complete(ledger, syncKey(to, 'helmfile')) : ledger),
    },
  ]

  let remainingNow: string[] = []
  return {
    ...agenda,
    tasks: [
      ...pre.map(moduleTask),
      ...(agenda.sync ? syncTasks : []),
      ...post.map((step) => ({ ...moduleTask(step), isDue: isWhole })),
    ],
    forSteps: {
      from,
      to: to ?? '',
      rendered: planner.claims(),
      planOptions: planner.options,
      onWrite: planner.onStepWrite,
    },

    async preflight() {
      const canPreview = await planner.preflight()
      const { project } = planner
      if (canPreview && project && agenda.sync && isRecorded) {
        const synced = withoutStaleSync(ledger, agenda).partial?.synced ?? []
        remainingNow = (await releasesToSync(session, project, options.recordVersion)).filter(
          (it) => !synced.includes(it),
        )
        account.remaining = remainingNow.filter((release) => !planner.selected().includes(release))
      }
      if (options.usesHelmfile === false || records === 'pre') warnOfIdleRemedies(session, agenda)
      if (!isRecorded && options.command !== 'new') noteLostRollback(session, ledger)
      return canPreview
    },

    begin(current, runId) {
      if (agenda.isUpToDate) return current
      // The first `up` also records its --from, so that the next needs none.
      const ledger = isRecorded
        ? withModulesRun({ ...withoutStaleSync(current, agenda), version: from }, [])
        : current
      const partial =
        isRecorded && agenda.sync && to
          ? { to, synced: ledger.partial?.synced ?? [], remaining: remainingNow }
          : ledger.partial
      const fresh = newRollbackPoint(from, command === 'up' ? to : from, ledger.newestModule)
      return complete(
        { ...ledger, partial, rollback: joinedBy(ledger.rollback, fresh, runId) },
        ...(pre.length === 0 ? [preKey(to)] : []),
      )
    },

    end(ledger) {
      if (agenda.isUpToDate || !isWhole() || records === 'pre') return ledger
      const versions = agenda.upgrades.map(({ version }) => version)
      const noted = withModulesRun(ledger, versions)
      const recorded = isRecorded && to ? withVersion(versions.reduce(withModuleBegun, noted), to) : noted
      // A `run` or a `sync` in the midst of an upgrade does not finish that upgrade.
      return withRollbackPoint(recorded, (point) =>
        isRecorded || point.to === recorded.version ? { ...point, state: 'finished' } : point,
      )
    },
  }
}

function noteLostRollback({ log }: Session, { rollback: point }: Ledger): void {
  if (point?.state === 'finished' && point.from !== point.to)
    log.info(`After this run, the upgrade from ${point.from} to ${point.to} can no longer be rolled back.`)
}

/** All the releases that are meant for this cluster, selected or not. One that is to be absent, and is, is done. */
async function releasesToSync(session: Session, project: Project, onlySelected: boolean): Promise<string[]> {
  const { invocation, userFlags } = project
  const readAll = (): Promise<DeclaredRelease[]> =>
    readReleases({ ...invocation, selectors: [] }, userFlags, session.signal()).catch((error: unknown) => {
      if (!(error instanceof HelmfileError)) throw error
      const message = `The releases outside the selection cannot be listed, so it is unknown whether the upgrade will be complete: ${error.message}`
      throw new ShipstepError(
        message,
        'Fix that, or pass --record-version if the selected releases are all that this cluster needs.',
      )
    })
  const all = invocation.selectors.length === 0 || onlySelected ? project.releases : await readAll()
  const here = all.filter((release) => isMeantFor(release, session.kube.context.name))
  const histories = await unlessForbidden(
    readHistories(
      session,
      here.filter(({ installed }) => !installed),
    ),
  )
  return here.filter((release) => release.installed || !histories || histories.get(release)).map(labelOf)
}

function warnOfIdleRemedies({ log }: Session, { upgrades }: PendingWork): void {
  for (const version of new Set(remediesIn(upgrades).map((remedy) => remedy.version)))
    log.warn(`The remedies of module ${version} are not carried out, since shipstep does not run the sync.`)
}
