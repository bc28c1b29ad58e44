import { namespacedName } from '../objects/object.ts'
import { crdsOf } from '../plan/diff/unit.ts'
import type { Plan } from '../plan/plan.ts'
import { assertRepaired } from '../plan/repairs.ts'
import { assertUnblocked } from '../plan/rules/finding.ts'
import { handOverToHelm } from '../plan/sources/helm/hand-over.ts'
import type { DeployTask, Task } from '../plan/task.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { withInventoryRelease } from '../state/ledger/inventories.ts'
import { messageWithHint } from '../util/errors.ts'
import { type TimeLimit, withTimeLimit } from '../util/signal-scope.ts'
import { applyCrds } from './crds.ts'
import { GatedHelm } from './gated-helm.ts'
import { childApplicationTargets, healthTargetsOfChanges } from './health-targets.ts'
import { runHelmfile } from './helmfile.ts'
import { type AfterTask, TaskLoop } from './loop.ts'
import { observe } from './observe.ts'
import { withPlanNoted } from './plan-note.ts'
import type { Outcome } from './recorder.ts'
import { amendRecords, goBack, handBack } from './revision.ts'
import type { RunContext } from './run.ts'
import { replaceStuckPods } from './stuck-pods.ts'

/** One plan, while it is carried out. */
export interface Execution {
  run: RunContext
  plan: Plan
  gatedHelm: GatedHelm
  loop: TaskLoop<DeployTask>
  afterTask: AfterTask
}

/** Stops at any blocker. Then notes what a rollback must know, and hands the objects over to Helm. */
export async function prepareToDeploy(
  { session, store, report, health, announcePlan }: RunContext,
  plan: Plan,
): Promise<void> {
  assertUnblocked(plan.findings)
  if (session.access.mode === 'dry-run') return
  if (plan === report.plan) announcePlan()
  await health.noteBeforePlan(plan)
  if (plan.deployer?.kind === 'helmfile')
    await store.update(session.kube, (ledger) => withPlanNoted(ledger, plan))
  const repairs = await handOverToHelm(session, plan, plan.changes)
  report.addRepairs(repairs)
  assertRepaired(repairs)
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
    ofCommand(withRoster(ledger, plan, task), task, wasSkipped)
  const gatedHelm = new GatedHelm(run, plan)
  const loop = new TaskLoop(
    recorder,
    plan.tasks,
    (task) => perform(execution, task).then(() => endOf(task, plan)),
    afterTask,
  )
  const execution: Execution = { run, plan, gatedHelm, loop, afterTask }
  const reportChanges = async (): Promise<void> => {
    const changes = await observe(session, plan, gatedHelm.witnessed).catch((error: unknown) => {
      report.hasUnlistedChange = true
      throw error
    })
    report.addChanges(changes)
    health.follow(healthTargetsOfChanges(changes, [...gatedHelm.witnessed.written.values()].flat()))
  }
  try {
    await loop.run()
  } catch (error) {
    await reportChanges().catch((cause: unknown) => {
      report.addChanges(gatedHelm.witnessed.passed)
      if (!session.signal().aborted)
        session.log.warn(`What else has changed could not be read. ${messageWithHint(cause)}`)
    })
    throw error
  }
  await reportChanges()
  // A deploy may break a release that it skips. What was absent there already is drift, and no failure.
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
  const limited = (limit: TimeLimit, work: () => Promise<void>): Promise<void> =>
    withTimeLimit(session.signal(), limit, work)
  switch (task.kind) {
    case 'remedy':
      if (task.release) await gatedHelm.touch(task.release)
      return limited(task.release ? syncLimit : stepLimit, () =>
        task.remedy.remedy.carryOut(task.remedy.subject, run),
      )
    case 'crds':
      return limited(stepLimit, () => applyCrds(session, plan))
    case 'helmfile':
      await limited(syncLimit, () => runHelmfile(execution, task))
      return gatedHelm.settleSpared()
    case 'release':
      // `runHelmfile` carries it out when helmfile calls Helm. Only one that is to go, and is gone, gets no such call.
      return
    case 'records':
      await gatedHelm.touch(task.release)
      return amendRecords(session, plan, task)
    case 'revision':
      return goBack(execution, task)
    case 'pods':
      return replaceStuckPods(run, task.sets)
    case 'hand-back':
      return handBack(session, task.point)
    case 'spared':
      return gatedHelm.settleSpared()
    default:
      return task satisfies never
  }
}

function withRoster(ledger: Ledger, { deployer }: Plan, task: Task): Ledger {
  if (task.kind !== 'release' || deployer?.kind !== 'helmfile') return ledger
  const label = namespacedName(task.release)
  const gone = [...deployer.gone, ...(task.release.action === 'uninstall' ? [label] : [])]
  return { ...ledger, helmfiles: withInventoryRelease(ledger.helmfiles, deployer.inventory, label, gone) }
}

function endOf({ kind }: DeployTask, plan: Plan): Outcome {
  return kind === 'crds' && crdsOf(plan).length === 0
    ? { status: 'skipped', note: 'There are no crds/ to apply' }
    : undefined
}
