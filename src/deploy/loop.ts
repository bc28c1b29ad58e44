import type { Task } from '../plan/task.ts'
import type { Ledger } from '../state/ledger/format.ts'
import type { Outcome, Recorder } from './recorder.ts'

/** What the ledger says once a task is done. */
export type AfterTask = (ledger: Ledger, task: Task, wasSkipped: boolean) => Ledger

/** Carries out tasks: each once, and after all that it comes after. A failure stops whatever waits for it. */
export class TaskLoop<T extends Task> {
  readonly #tasks: Map<string, T>
  readonly #attempts = new Map<string, Promise<unknown>>()
  readonly #perform: (task: T) => Promise<unknown>

  constructor(recorder: Recorder, tasks: T[], perform: (task: T) => Promise<Outcome>, afterTask: AfterTask) {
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

  /** In the order of the list, but for those that have had their turn before that. */
  async run(): Promise<void> {
    for (const key of this.#tasks.keys()) await this.#complete(key)
  }

  /** For a task whose turn another program decides. It is held until it is ready, and then `work` carries it out. */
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
