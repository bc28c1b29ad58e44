import pLimit from 'p-limit'

const FEWEST_AT_ONCE = 4
const UNTHROTTLED_FROM = 64

/** Limits the reads that are under way once the server has answered 429, and lifts the limit as they succeed again. */
export class Throttle {
  readonly #limit = pLimit(Infinity)

  /** A read keeps its place while it waits to be repeated, so that no other takes over its share of the load. */
  run<T>(read: () => Promise<T>): Promise<T> {
    return this.#limit(read)
  }

  slowDown(): void {
    const { concurrency, activeCount } = this.#limit
    this.#limit.concurrency = Math.max(FEWEST_AT_ONCE, Math.floor(Math.min(concurrency, activeCount) / 2))
  }

  speedUp(): void {
    const { concurrency } = this.#limit
    if (concurrency < Infinity)
      this.#limit.concurrency = concurrency < UNTHROTTLED_FROM ? concurrency + 1 : Infinity
  }
}
