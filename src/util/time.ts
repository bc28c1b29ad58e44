import { once } from 'node:events'
import { setTimeout } from 'node:timers/promises'

/** Waits, or throws the signal's own reason as soon as it is aborted. */
export async function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(milliseconds, undefined, { signal }).catch(() => signal?.throwIfAborted())
}

/** Calls `probe` until it gives something truthy. Gives undefined if the time runs out first. */
export async function poll<T>(
  probe: () => T | Promise<T>,
  { timeoutMs, signal }: { timeoutMs: number; signal?: AbortSignal },
): Promise<Exclude<NonNullable<T>, false> | undefined> {
  const deadline = performance.now() + timeoutMs
  for (let pause = 100; ; pause = Math.min(pause * 1.5, 2000)) {
    const result = await probe()
    if (result) return result as Exclude<NonNullable<T>, false>
    const left = deadline - performance.now()
    if (left <= 0) return undefined
    await sleep(Math.min(pause, left), signal)
  }
}

/** Awaits `work`, but throws the signal's reason as soon as it is aborted. The work itself is not cancelled. */
export async function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  signal?.throwIfAborted()
  if (signal) await Promise.race([work, once(signal, 'abort')])
  signal?.throwIfAborted()
  return work
}

/** Like `Promise.all`, but a failure waits for the rest, so that no work is left running. */
export async function awaitAll<T extends unknown[]>(
  work: [...T],
): Promise<{ [Index in keyof T]: Awaited<T[Index]> }> {
  await Promise.allSettled(work)
  return Promise.all(work)
}
