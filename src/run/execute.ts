import type { Project } from '../helmfile/project.ts'
import { assertUnblocked, BlockedError } from '../rules/finding.ts'
import { type TimeLimit, withinLimit } from '../session/signals.ts'
import { applyCrds } from '../sync/crds.ts'
import { survey } from '../sync/survey.ts'
import { prepareSync, sync } from '../sync/sync.ts'
import { resumeAutoSync } from '../toolkit/argocd.ts'
import type { StepSetting } from '../toolkit/context.ts'
import { type Plan, syncKey, type Task } from './agenda.ts'
import { inStep, type Journal } from './journal.ts'
import { addBlockers, type RunReport, updateStep } from './report.ts'
import { runStep } from './step.ts'

export interface Execution {
  stage: StepSetting
  plan: Plan
  report: RunReport
  /** Undefined if there is no sync. */
  project: Project | undefined
  syncLimit: TimeLimit
}

/** Carries a plan out. The first failure stops it. */
export async function execute(execution: Execution, journal: Journal): Promise<void> {
  const { stage, plan, project } = execution
  const { session, store } = stage
  const runSteps = async (tasks: Task[]): Promise<void> => {
    for (const { key, step } of tasks) await journal.step(key, () => runStep(stage, key, step))
  }
  await journal.begin()
  for (const paused of store.ledger.paused) await resumeAutoSync(session, store, paused)
  await runSteps(plan.pre)
  if (!plan.isUpToDate) await journal.finishPre()
  if (project) await runSync(execution, journal, project)
  await runSteps(plan.post)
  // A call that a step did not await may have failed in the meantime.
  session.signal().throwIfAborted()
  await journal.succeed()
}

async function runSync(
  { stage, plan, report, syncLimit }: Execution,
  journal: Journal,
  project: Project,
): Promise<void> {
  const { session, stepLimit } = stage
  const record = <T>(
    name: Parameters<typeof syncKey>[1],
    limit: TimeLimit,
    work: () => Promise<T>,
  ): Promise<T> =>
    journal.step(syncKey(plan.to, name, session.helmfile.selectors), () =>
      withinLimit(session.signal(), limit, work),
    )

  const preparation = await record('prepare', stepLimit, async () => {
    // Rendered again, since the steps may have changed what the charts look up.
    const prepared = await prepareSync(session, await survey(session, project), stage)
    report.sync = prepared.plan
    assertUnblocked(prepared.blockers)
    return prepared
  })
  await record('crds', stepLimit, async () =>
    preparation.plan.crds.length > 0 ? applyCrds(session, preparation.survey) : 'There are no crds/ to apply',
  )
  await record('helmfile', syncLimit, () => sync(session, preparation))
}

/** Calls the steps that allow it, with clients that cannot write. It goes on past blockers, to find them all. */
export async function rehearse({ stage, plan, report, project }: Execution): Promise<void> {
  const previewSteps = async (tasks: Task[]): Promise<void> => {
    for (const { key, step } of tasks) {
      updateStep(report, { key, status: 'not-previewed' })
      if (!step.previewable) continue
      stage.session.log.info(`Step ${key} (dry run)`)
      try {
        const note = await runStep(stage, key, step)
        updateStep(report, { key, status: note ? 'skipped' : 'previewed', note })
      } catch (error) {
        updateStep(report, { key, status: 'failed' })
        if (!(error instanceof BlockedError)) throw inStep(key, error)
        addBlockers(report, error.blockers)
      }
    }
  }
  await previewSteps(plan.pre)
  const surveyed = project && (await stage.survey?.())
  if (surveyed) {
    const { plan: syncPlan, blockers } = await prepareSync(stage.session, surveyed, stage)
    report.sync = syncPlan
    addBlockers(report, blockers)
    updateStep(report, {
      key: syncKey(plan.to, 'prepare'),
      status: blockers.length > 0 ? 'failed' : 'previewed',
    })
  }
  await previewSteps(plan.post)
}
