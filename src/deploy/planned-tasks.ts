import { hasHooks } from '../clients/helmfile/project.ts'
import { crdsOf } from '../plan/model/unit.ts'
import type { Plan } from '../plan/plan.ts'
import type { DeployTask, TaskOutcome } from '../plan/tasks/task.ts'
import { messageWithHint } from '../util/errors.ts'
import { withTimeLimit } from '../util/signal-scope.ts'
import { childApplicationTargets, healthTargetsOfChanges } from './health-targets.ts'
import { readActualChanges } from './helm/actual-changes.ts'
import { applyCrds } from './helm/crds.ts'
import type { Execution } from './helm/gated-helm.ts'
import { runHelmfile } from './helm/helmfile.ts'
import { amendRecords, returnAdoptedObjects, rollBackRelease } from './helm/rollback.ts'
import { replaceStuckPods } from './helm/stuck-pods.ts'
import { saveWayBack } from './helm/way-back.ts'

/** Performs one of a plan's own tasks. */
export async function performPlanned(execution: Execution, task: DeployTask): Promise<TaskOutcome> {
  const { run, plan, gatedHelm, startedAt } = execution
  const { session, stepLimit } = run
  const isOnReleases = task.kind === 'remedy' ? task.release !== undefined : task.kind !== 'crds'
  // All the work on releases shares one limit.
  const limit = isOnReleases ? { ...run.syncLimit, startedAt } : stepLimit
  await withTimeLimit(session.signal(), limit, () => perform(execution, task))
  if (task.kind === 'helmfile' || task.kind === 'spared') await gatedHelm.settleSpared()
  return task.kind === 'crds' && crdsOf(plan).length === 0
    ? { status: 'skipped', note: 'There are no crds/ to apply' }
    : undefined
}

async function perform(execution: Execution, task: DeployTask): Promise<void> {
  const { run, plan } = execution
  const { session } = run
  switch (task.kind) {
    case 'remedy':
      return task.remedy.remedy.carryOut(task.remedy.subject, run)
    case 'crds':
      return applyCrds(session, plan)
    case 'helmfile':
      return runHelmfile(execution, task)
    // `runHelmfile` carries a release out when helmfile calls Helm, which it does not for one that is already uninstalled.
    case 'release':
    case 'spared':
      return
    case 'save-record':
      return saveWayBack(run, task.release)
    case 'records':
      return amendRecords(session, plan, task)
    case 'revision':
      return rollBackRelease(execution, task)
    case 'pods':
      return replaceStuckPods(run, task.sets)
    case 'hand-back':
      return returnAdoptedObjects(session, task.deploy)
    default:
      return task satisfies never
  }
}

/** Reports what a plan's tasks have really changed, and has the verification follow that. */
export async function reportChanges({ run, plan, gatedHelm }: Execution): Promise<undefined> {
  const { session, journal, health } = run
  const { gateLog } = gatedHelm
  const discovering =
    plan.changes.length + gatedHelm.calls.size > 0 ? session.kube.discover() : Promise.resolve(plan.discovery)
  const reading = discovering.then(async (discovery) => ({
    discovery,
    changes: await readActualChanges(session, { ...plan, discovery }, gateLog),
  }))
  const [entries] = await Promise.all([gatedHelm.cacheEntries(), Promise.allSettled([reading])])
  journal.note({ type: 'renders-cached', entries })
  const { discovery, changes } = await reading.catch((error: unknown) => {
    journal.note({ type: 'wrote', by: 'other' })
    journal.note({ type: 'changed', changes: gateLog.passed })
    throw error
  })
  journal.note({ type: 'changed', changes })
  health.noteDeployed(discovery, endsWithHelm(plan) ? gatedHelm.busyUntil : undefined)
  health.follow([
    ...healthTargetsOfChanges(changes, [...gateLog.written.values()].flat()),
    ...childApplicationTargets(plan.followed.changes),
  ])
}

/** Whether nothing of the plan writes after its last call of Helm. */
function endsWithHelm({ deployer, changes }: Plan): boolean {
  return (
    !(deployer?.kind === 'helmfile' && hasHooks(deployer.project)) &&
    !changes.some(({ removal }) => removal?.cause === 'spared')
  )
}

/** Does the same after a failure, which it must not hide. */
export async function reportChangesOfFailure(execution: Execution): Promise<void> {
  const { signal, log } = execution.run.session
  await reportChanges(execution).catch(
    (error: unknown) =>
      signal().aborted || log.warn(`What else has changed could not be read. ${messageWithHint(error)}`),
  )
}
