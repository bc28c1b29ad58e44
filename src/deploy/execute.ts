import { assertUnblocked } from '../plan/model/finding.ts'
import { type Plan, requirePlan } from '../plan/plan.ts'
import { buildRun, buildSync } from '../plan/tasks/run.ts'
import type { DeployTask, Task, TaskOf } from '../plan/tasks/task.ts'
import { withTimeLimit } from '../util/signal-scope.ts'
import { beginBeforeSteps, prepareToDeploy } from './begin.ts'
import type { RunContext } from './context.ts'
import { type Execution, GatedHelm, type TaskTurns } from './helm/gated-helm.ts'
import { restoreCopies } from './helm/restore-copies.ts'
import { asListedStep, type TaskOutcome } from './listed-step.ts'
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

/** Runs each task once, and after all that it comes after. The first failure ends the loop. */
class Executor implements TaskTurns {
  readonly #run: RunContext
  readonly #build: (planned?: DeployTask[]) => Task[]
  readonly #plan: () => Promise<Plan>
  readonly #attempts = new Map<string, Promise<unknown>>()
  #tasks: Task[]
  /** The plan whose tasks are under way. */
  #execution: Execution | undefined

  constructor(run: RunContext, build: (planned?: DeployTask[]) => Task[], plan: () => Promise<Plan>) {
    this.#run = run
    this.#build = build
    this.#plan = plan
    this.#tasks = build()
  }

  async run(): Promise<void> {
    try {
      // The list grows behind the `prepare` task, so it is read anew each time.
      for (let index = 0; index < this.#tasks.length; index++) await this.#complete(this.#tasks[index])
    } catch (error) {
      if (this.#execution) await reportChangesOfFailure(this.#execution)
      throw error
    }
  }

  attempt<Result>(task: Task, work: () => Promise<Result>): Promise<Result> {
    const attempt = (async () => {
      for (const key of task.after)
        await (this.#attempts.get(key) ?? this.#complete(this.#tasks.find((it) => it.key === key)))
      return work()
    })()
    this.#attempts.set(task.key, attempt)
    return attempt
  }

  async #complete(task: Task | undefined): Promise<void> {
    if (!task) return
    const perform = (): Promise<TaskOutcome> => this.#perform(task)
    await (this.#attempts.get(task.key) ??
      this.attempt(task, task.isRecorded ? () => asListedStep(this.#run, task, perform) : perform))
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
      case 'prepare':
        return withTimeLimit(run.session.signal(), run.stepLimit, () => this.#prepare(task))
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

  async #prepare({ isRecorded }: TaskOf<'prepare'>): Promise<undefined> {
    const run = this.#run
    const plan = await this.#plan()
    assertUnblocked(plan.findings)
    if (run.session.access.mode === 'dry-run') return
    if (isRecorded) run.announcePlan()
    await prepareToDeploy(run, plan)
    this.#execution = {
      run,
      plan,
      gatedHelm: new GatedHelm(run, plan),
      turns: this,
      startedAt: performance.now(),
    }
    this.#tasks = this.#build(plan.tasks)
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
