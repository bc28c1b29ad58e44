import type { Task } from '../plan/tasks/task.ts'

/** Runs each task once, and after all that it comes after. The first failure ends the loop. */
export class TaskLoop {
  /** The list may be replaced by a longer one while the loop runs. */
  tasks: Task[]
  readonly #perform: (task: Task) => Promise<unknown>
  readonly #attempts = new Map<string, Promise<unknown>>()

  constructor(tasks: Task[], perform: (task: Task) => Promise<unknown>) {
    this.tasks = tasks
    this.#perform = perform
  }

  async run(): Promise<void> {
    for (let index = 0; index < this.tasks.length; index++) await this.complete(this.tasks[index]?.key)
  }

  /** Runs `work` for a task once its dependencies are done. This is for a task whose turn another program decides. */
  attempt<Result>(task: Task, work: () => Promise<Result>): Promise<Result> {
    const attempt = (async () => {
      for (const key of task.after) await this.complete(key)
      return work()
    })()
    this.#attempts.set(task.key, attempt)
    return attempt
  }

  /** Runs a task now, unless it has had its turn. */
  async complete(key = ''): Promise<void> {
    const task = this.#attempts.has(key) ? undefined : this.tasks.find((it) => it.key === key)
    await (task ? this.attempt(task, () => this.#perform(task)) : this.#attempts.get(key))
  }
}
