import { setImmediate } from 'node:timers/promises'
import { OutlivedError } from '../../util/errors.ts'
import { scopedSignal, withSignal } from '../../util/signal-scope.ts'

/** The calls that one step makes to its context. The step is not over while any of them is under way. */
export class Calls {
  readonly #stepKey: string
  readonly #pending = new Set<Promise<unknown>>()
  #returned = new AbortController()

  constructor(stepKey: string) {
    this.#stepKey = stepKey
  }

  /**
   * Wraps each method of a tool so that its calls are tracked. The caller gets a promise of its own, so a failure that
   * it ignores is noticed.
   */
  trackAll<Tool extends object>(tool: Tool): Tool {
    const methods = Object.entries(tool) as [string, (...args: unknown[]) => Promise<unknown>][]
    return Object.fromEntries(methods.map(([name, method]) => [name, this.track(method)])) as Tool
  }

  track<Args extends unknown[], T>(call: (...args: Args) => Promise<T>): (...args: Args) => Promise<T> {
    return (...args) => {
      const pending = call(...args)
      this.#pending.add(pending)
      return pending.finally(() => this.#pending.delete(pending))
    }
  }

  /** Tracks a wait, and aborts it as soon as the step returns, since one that has lost a `Promise.race` may never end. */
  trackWait<Args extends unknown[], T>(wait: (...args: Args) => Promise<T>): (...args: Args) => Promise<T> {
    return this.track((...args: Args) => {
      const signals = [this.#returned.signal, scopedSignal()].filter((signal) => signal !== undefined)
      return withSignal(AbortSignal.any(signals), () => wait(...args))
    })
  }

  trackItems<T>(items: AsyncIterable<T>): AsyncIterable<T> {
    const iterator = items[Symbol.asyncIterator]()
    const tracked: AsyncIterableIterator<T> = {
      next: this.track(() => iterator.next()),
      return: async () => (await iterator.return?.()) ?? { done: true, value: undefined },
      [Symbol.asyncIterator]: () => tracked,
    }
    return tracked
  }

  /** Waits for the calls that were not awaited, and for those that they lead to. */
  async finish(signal: AbortSignal): Promise<void> {
    this.#returned.abort(this.outlived())
    do {
      await Promise.allSettled(this.#pending)
      // Yield once, so that a call that nobody awaited can fail the run or start the next call.
      await setImmediate()
    } while (this.#pending.size > 0 && !signal.aborted)
    // Reset the signal, since the step's clean-ups may wait again.
    this.#returned = new AbortController()
  }

  outlived(): OutlivedError {
    return new OutlivedError(this.#stepKey)
  }
}
