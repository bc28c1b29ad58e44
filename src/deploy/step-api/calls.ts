import { setImmediate } from 'node:timers/promises'
import { ShipstepError } from '../../util/errors.ts'
import { scopedSignal, withSignal } from '../../util/signal-scope.ts'

/** A call was made, or was still waiting, after its step had returned. That step has not done all its work. */
export class OutlivedError extends ShipstepError {
  readonly stepKey: string

  constructor(stepKey: string) {
    super(`A call outlived step ${stepKey}`, 'Await every call in the step.')
    this.stepKey = stepKey
  }
}

/** The calls that one step makes to its context. The step is not over while any of them is under way. */
export class Calls {
  readonly #stepKey: string
  readonly #pending = new Set<Promise<unknown>>()
  #returned = new AbortController()

  constructor(stepKey: string) {
    this.#stepKey = stepKey
  }

  /** Each method of the tool, tracked. The caller gets a promise of its own, so a failure that it ignores is noticed. */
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

  /** A wait may never end, as when it has lost a race. So it fails as soon as the step returns. */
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
      // Lets a call that nobody awaited fail the run, or start the next.
      await setImmediate()
    } while (this.#pending.size > 0 && !signal.aborted)
    // The clean-ups may wait again.
    this.#returned = new AbortController()
  }

  outlived(): OutlivedError {
    return new OutlivedError(this.#stepKey)
  }
}
