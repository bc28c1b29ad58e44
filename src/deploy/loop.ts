import type { Task } from '../plan/tasks/task.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { Recorder, TaskOutcome } from './report/recorder.ts'

/** Updates the ledger for a finished task. */
export type AfterTask = (ledger: Ledger, task: Task, wasSkipped: boolean) => Ledger

/** Carries out tasks: each once, and after all that it comes after. A failure stops whatever waits for it. */
export class TaskLoop<T extends Task> {
  readonly #tasks: Map<string, T>
  readonly #attempts = new Map<string, Promise<unknown>>()
  readonly #perform: (task: T) => Promise<unknown>

  constructor(
    recorder: Recorder,
    tasks: T[],
    perform: (task: T) => Promise<TaskOutcome>,
    afterTask: AfterTask,
  ) {
    this.#tasks = new Map(tasks.map((task) => [task.key, task]))
    this.#perform = (task) =>
      task.isRecorded
        ? recorder.step(
            task.key,
            () => perform(task),
            (ledger, wasSkipped) => afterTask(ledger, task, wasSkipped),
          )
        : perform(task)
  }

  /** Runs the tasks in order, skipping those already run. */
  async run(): Promise<void> {
    for (const key of this.#tasks.keys()) await this.#complete(key)
  }

  /** Runs `work` for a task once its dependencies are done. This is for a task whose turn another program decides. */
  attempt<Result>(task: T, work: () => Promise<Result>): Promise<Result> {
    const attempt = (async () => {
      for (const key of task.after) await this.#complete(key)
      return work()
    })()
    this.#attempts.set(task.key, attempt)
    return attempt
  }

  async #complete(key: string): Promise<void> {
    const task = this.#tasks.get(key)
    if (task) await (this.#attempts.get(key) ?? this.attempt(task, () => this.#perform(task)))
  }
}
