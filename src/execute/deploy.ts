import { crdsOf } from '../changes/unit.ts'
import { explain } from '../errors.ts'
import type { Plan } from '../plan/plan.ts'
import { assertRepaired } from '../plan/repairs.ts'
import type { DeployTask } from '../plan/task.ts'
import { handOverToHelm } from '../releases/hand-over.ts'
import { assertUnblocked } from '../rules/finding.ts'
import { withinLimit } from '../session/signals.ts'
import { withRollbackPoint } from '../state/ledger-format.ts'
import { applyCrds, crdsToApply } from './crds.ts'
import { GatedHelm } from './gated-helm.ts'
import { runHelmfile } from './helmfile.ts'
import type { AfterTask } from './loop.ts'
import { TaskLoop } from './loop.ts'
import { observe } from './observe.ts'
import { withPlanNoted } from './plan-note.ts'
import type { Outcome } from './recorder.ts'
import { amendRecords, goBack, handBack } from './revision.ts'
import type { RunContext } from './run.ts'

/** One plan, while it is carried out. */
export interface Deployment {
  run: RunContext
  plan: Plan
  helm: GatedHelm
  loop: TaskLoop<DeployTask>
  afterTask: AfterTask
}

/** Stops at any blocker. Then notes what a rollback must know, and hands the objects over to Helm. */
export async function prepareToDeploy({ session, store, report }: RunContext, plan: Plan): Promise<void> {
  assertUnblocked(plan.findings)
  if (session.access.mode === 'dry-run') return
  if (plan.deployer?.kind === 'helmfile')
    await store.update(session.kube, (ledger) =>
      withRollbackPoint(ledger, (point) => withPlanNoted(point, plan)),
    )
  const repairs = await handOverToHelm(session, plan, plan.changes)
  report.addRepairs(repairs)
  assertRepaired(repairs)
}

/** Carries out a plan's tasks. Then reports what has really changed, whether or not they succeeded. */
export async function deploy(
  run: RunContext,
  plan: Plan,
  afterTask: AfterTask = (ledger) => ledger,
): Promise<void> {
  const { session, report, recorder } = run
  if (session.access.mode === 'dry-run') return
  const helm = new GatedHelm(run, plan)
  const loop = new TaskLoop(recorder, plan.tasks, (task) => perform(deployment, task), afterTask)
  const deployment: Deployment = { run, plan, helm, loop, afterTask }
  const reportChanges = async (): Promise<void> =>
    report.addChanges(await observe(session, plan, helm.witnessed))
  try {
    await loop.run()
  } catch (error) {
    await reportChanges().catch((cause: unknown) => {
      report.addChanges(helm.witnessed.passed)
      if (!session.signal().aborted)
        session.log.warn(`What else has changed could not be read. ${explain(cause)}`)
    })
    throw error
  }
  await reportChanges()
}

async function perform(deployment: Deployment, task: DeployTask): Promise<Outcome> {
  const { run, plan, helm } = deployment
  const { session, stepLimit, syncLimit } = run
  switch (task.kind) {
    case 'remedy': {
      const { remedy, subject } = task.remedy
      if (task.release) await helm.touch(task.release)
      return void (await withinLimit(session.signal(), task.release ? syncLimit : stepLimit, () =>
        remedy.carryOut(subject, run),
      ))
    }
    case 'crds':
      if (crdsOf(plan).length === 0) return { status: 'skipped', note: 'There are no crds/ to apply' }
      return void (await withinLimit(session.signal(), stepLimit, () =>
        applyCrds(session, plan.discovery, crdsToApply(plan)),
      ))
    case 'helmfile':
      return void (await withinLimit(session.signal(), syncLimit, () => runHelmfile(deployment, task)))
    // Only one that helmfile has passed over comes here: a release to uninstall that is already gone.
    case 'release':
      return undefined
    case 'records':
      await helm.touch(task.release)
      return void (await amendRecords(session, plan, task))
    case 'revision':
      return void (await goBack(deployment, task))
    case 'hand-back':
      return void (await handBack(session, task.point))
    case 'spared':
      return void (await helm.settleSpared())
  }
}
