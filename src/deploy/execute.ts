import { assertUnblocked } from '../plan/model/finding.ts'
import { type Plan, requirePlan } from '../plan/plan.ts'
import { buildRun, buildSync } from '../plan/tasks/run.ts'
import type { DeployTask, Task, TaskOf, TaskOutcome } from '../plan/tasks/task.ts'
import { withTimeLimit } from '../util/signal-scope.ts'
import { beginBeforeSteps, prepareToDeploy } from './begin.ts'
import type { RunContext } from './context.ts'
import { type Execution, GatedHelm } from './helm/gated-helm.ts'
import { restoreCopies } from './helm/restore-copies.ts'
import { asListedStep } from './listed-step.ts'
import { TaskLoop } from './loop.ts'
import { performPlanned, reportChanges, reportChangesOfFailure } from './planned-tasks.ts'
import { recover } from './recover.ts'
import { runOrPreview } from './run-step.ts'

/** Carries out a run's tasks, whatever its command. */
export function execute(run: RunContext): Promise<void> {
  const { work, isPartial, journal } = run
  return new Executor(
    run,
    (planned) => buildRun(work, { planned, isPartial }),
    async () => {
      const plan = await run.planAgain()
      journal.note({ type: 'planned', plan: plan.depth === 'full' ? plan : undefined })
      return requirePlan(plan)
    },
  ).run()
}

/** Carries out a plan that a step has made. */
export function executePlan(run: RunContext, plan: Plan): Promise<void> {
  return new Executor(run, buildSync, async () => plan).run()
}

/** Performs the tasks of one list, which `build` gives anew once its plan is made. */
class Executor {
  readonly #run: RunContext
  readonly #build: (planned?: DeployTask[]) => Task[]
  readonly #plan: () => Promise<Plan>
  readonly #loop: TaskLoop
  /** The plan whose tasks are under way. */
  #execution: Execution | undefined

  constructor(run: RunContext, build: (planned?: DeployTask[]) => Task[], plan: () => Promise<Plan>) {
    this.#run = run
    this.#build = build
    this.#plan = plan
    this.#loop = new TaskLoop(build(), (task) =>
      task.isRecorded ? asListedStep(run, task, () => this.#perform(task)) : this.#perform(task),
    )
  }

  run(): Promise<void> {
    return this.#loop.run().catch(async (error: unknown) => {
      if (this.#execution) await reportChangesOfFailure(this.#execution)
      throw error
    })
  }

  async #perform(task: Task): Promise<TaskOutcome> {
    const run = this.#run
    switch (task.kind) {
      case 'recover':
        return recover(run)
      case 'begin':
        return beginBeforeSteps(run)
      case 'step':
        return runOrPreview(run, task)
      case 'copies':
        return withTimeLimit(run.session.signal(), run.stepLimit, () => restoreCopies(run, task))
      case 'prepare': {
        const planned = await withTimeLimit(run.session.signal(), run.stepLimit, () => this.#prepare(task))
        if (task.leadsTo.length === 0) for (const { key } of planned) await this.#loop.complete(key)
        return undefined
      }
      case 'verify':
        return run.health.conclude(run)
      case 'finish':
        return finish(run, task)
      case 'changes': {
        const execution = this.#execution
        this.#execution = undefined
        return execution && reportChanges(execution)
      }
      default:
        return this.#execution && performPlanned(this.#execution, task)
    }
  }

  async #prepare({ isRecorded }: TaskOf<'prepare'>): Promise<DeployTask[]> {
    const run = this.#run
    const plan = await this.#plan()
    assertUnblocked(plan.findings)
    if (run.session.access.mode === 'dry-run') return []
    if (isRecorded) run.announcePlan()
    await prepareToDeploy(run, plan)
    this.#execution = {
      run,
      plan,
      gatedHelm: new GatedHelm(run, plan),
      loop: this.#loop,
      startedAt: performance.now(),
    }
    this.#loop.tasks = this.#build(plan.tasks)
    return plan.tasks
  }
}

function finish({ session, journal, work }: RunContext, { records }: TaskOf<'finish'>): undefined {
  // A call that a step did not await may have failed in the meantime.
  session.signal().throwIfAborted()
  journal.note(
    work.undoes
      ? { type: 'rollback-done', failedRun: work.failedRun }
      : { type: 'work-done', records, modules: work.modules },
  )
}
