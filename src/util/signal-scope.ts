import { AsyncLocalStorage } from 'node:async_hooks'
import { ShipstepError } from './errors.ts'
import { formatDuration } from './units.ts'

// A step and its clean-ups share one `kube`. After an interrupt the step must stop and the clean-ups must
// not, so the signal goes with the caller rather than with the client.
const scope = new AsyncLocalStorage<AbortSignal>()

export function scopedSignal(): AbortSignal | undefined {
  return scope.getStore()
}

/** Runs `work` so that its requests to the cluster stop on this signal, and on no other. */
export function withSignal<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  return scope.run(signal, work)
}

export interface TimeLimit {
  /** The limit in milliseconds, or 0 for none. */
  ms: number
  flag: string
  /** When the time began to run, by `performance.now()`, if that was before the work. */
  startedAt?: number
}

/**
 * Runs `work` with a signal that is also aborted at the time limit. Once `work` has ended, it is aborted with
 * `endedReason`, which stops any leftover request.
 */
export async function withTimeLimit<T>(
  outer: AbortSignal,
  { ms, flag, startedAt = performance.now() }: TimeLimit,
  work: (signal: AbortSignal) => Promise<T>,
  endedReason: Error = new ShipstepError('The work has ended'),
): Promise<T> {
  const own = new AbortController()
  const expire = (): void =>
    own.abort(
      new ShipstepError(`It took longer than ${formatDuration(ms)}`, `Find out why, or raise ${flag}.`),
    )
  const timer = ms > 0 ? setTimeout(expire, Math.max(0, startedAt + ms - performance.now())) : undefined
  const signal = AbortSignal.any([outer, own.signal])
  try {
    return await withSignal(signal, () => work(signal))
  } finally {
    clearTimeout(timer)
    own.abort(endedReason)
  }
}
