import { namespacedName } from '../objects/object.ts'
import { assertUnblocked } from '../plan/model/finding.ts'
import { crdsOf } from '../plan/model/unit.ts'
import { type NoPlan, type Plan, requirePlan } from '../plan/plan.ts'
import { handOverToHelm } from '../plan/sources/helm/hand-over.ts'
import type { DeployTask, Task } from '../plan/tasks/task.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { withInventoryRelease } from '../state/ledger/inventories.ts'
import { messageWithHint } from '../util/errors.ts'
import { type TimeLimit, withTimeLimit } from '../util/signal-scope.ts'
import { childApplicationTargets, healthTargetsOfChanges } from './health-targets.ts'
import { readActualChanges } from './helm/actual-changes.ts'
import { applyCrds } from './helm/crds.ts'
import { type Execution, GatedHelm } from './helm/gated-helm.ts'
import { runHelmfile } from './helm/helmfile.ts'
import { amendRecords, returnAdoptedObjects, rollBackRelease } from './helm/rollback.ts'
import { withPlanRecorded } from './helm/rollback-facts.ts'
import { replaceStuckPods } from './helm/stuck-pods.ts'
import { type AfterTask, TaskLoop } from './loop.ts'
import { assertRepaired } from './repairs.ts'
import type { ReportBuilder } from './report/builder.ts'
import type { TaskOutcome } from './report/recorder.ts'
import type { RunContext } from './run.ts'

/** Throws at any blocker. Otherwise it records what a rollback must know, and hands the objects' fields over to Helm. */
export async function prepareToDeploy(
  { session, store, report, health, announcePlan }: RunContext,
  plan: Plan,
): Promise<void> {
  assertUnblocked(plan.findings)
  if (session.access.mode === 'dry-run') return
  if (plan === report.plan) announcePlan()
  await health.recordBaselineOfPlan(plan)
  if (plan.deployer?.kind === 'helmfile')
    await store.update(session.kube, (ledger) => withPlanRecorded(ledger, plan))
  const repairs = await handOverToHelm(session, plan, plan.changes)
  report.addRepairs(repairs)
  assertRepaired(repairs)
}

/** Makes a plan that was made under the lock the report's own. If there is none, it throws the blockers. */
export function adoptPlan(report: ReportBuilder, result: Plan | NoPlan): Plan {
  report.plan = result.depth === 'full' ? result : undefined
  return requirePlan(result)
}

/** Carries out a plan's tasks. Then reports what has really changed, whether or not they succeeded. */
export async function deploy(
  run: RunContext,
  plan: Plan,
  ofCommand: AfterTask = (ledger) => ledger,
): Promise<void> {
  const { session, report, recorder, health } = run
  if (session.access.mode === 'dry-run') return
  const afterTask: AfterTask = (ledger, task, wasSkipped) =>
    ofCommand(withInventory(ledger, plan, task), task, wasSkipped)
  const gatedHelm = new GatedHelm(run, plan)
  const loop = new TaskLoop(
    recorder,
    plan.tasks,
    (task) => perform(execution, task).then(() => taskOutcome(task, plan)),
    afterTask,
  )
  const execution: Execution = { run, plan, gatedHelm, loop, afterTask }
  const reportChanges = async (): Promise<void> => {
    const changes = await readActualChanges(session, plan, gatedHelm.gateLog).catch((error: unknown) => {
      report.hasUnlistedChange = true
      throw error
    })
    report.addChanges(changes)
    health.follow(healthTargetsOfChanges(changes, [...gatedHelm.gateLog.written.values()].flat()))
  }
  try {
    await loop.run()
  } catch (error) {
    await reportChanges().catch((cause: unknown) => {
      report.addChanges(gatedHelm.gateLog.passed)
      if (!session.signal().aborted)
        session.log.warn(`What else has changed could not be read. ${messageWithHint(cause)}`)
    })
    throw error
  }
  await reportChanges()
  // Verify the skipped releases too, since a deploy may break them. An object that was already absent is drift, and is
  // left out.
  health.follow(
    healthTargetsOfChanges(
      plan.drift.filter(({ before }) => before),
      [],
    ),
  )
  health.follow(childApplicationTargets(plan.followed.changes))
}

async function perform(execution: Execution, task: DeployTask): Promise<void> {
  const { run, plan, gatedHelm } = execution
  const { session, stepLimit, syncLimit } = run
  const withSyncLimit = (limit: TimeLimit, work: () => Promise<void>): Promise<void> =>
    withTimeLimit(session.signal(), limit, work)
  switch (task.kind) {
    case 'remedy':
      if (task.release) await gatedHelm.touch(task.release)
      return withSyncLimit(task.release ? syncLimit : stepLimit, () =>
        task.remedy.remedy.carryOut(task.remedy.subject, run),
      )
    case 'crds':
      return withSyncLimit(stepLimit, () => applyCrds(session, plan))
    case 'helmfile':
      await withSyncLimit(syncLimit, () => runHelmfile(execution, task))
      return gatedHelm.settleSpared()
    case 'release':
      // `runHelmfile` carries this task out when helmfile calls Helm. Only the uninstall of an absent release gets no
      // such call.
      return
    case 'records':
      await gatedHelm.touch(task.release)
      return amendRecords(session, plan, task)
    case 'revision':
      return rollBackRelease(execution, task)
    case 'pods':
      return replaceStuckPods(run, task.sets)
    case 'hand-back':
      return returnAdoptedObjects(session, task.point)
    case 'spared':
      return gatedHelm.settleSpared()
    default:
      return task satisfies never
  }
}

function withInventory(ledger: Ledger, { deployer }: Plan, task: Task): Ledger {
  if (task.kind !== 'release' || deployer?.kind !== 'helmfile') return ledger
  const label = namespacedName(task.release)
  const gone = [...deployer.gone, ...(task.release.action === 'uninstall' ? [label] : [])]
  return { ...ledger, helmfiles: withInventoryRelease(ledger.helmfiles, deployer.inventory, label, gone) }
}

function taskOutcome({ kind }: DeployTask, plan: Plan): TaskOutcome {
  return kind === 'crds' && crdsOf(plan).length === 0
    ? { status: 'skipped', note: 'There are no crds/ to apply' }
    : undefined
}
