import { AsyncLocalStorage } from 'node:async_hooks'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { ShipstepError } from '../errors.ts'
import { packageFile } from '../package.ts'
import type { Order } from './protocol.ts'

const PROGRAM = packageFile('dist/watchdog.js')
const ORDER_EVERY_MS = 500

const scope = new AsyncLocalStorage<Watchdog>()

/** No program that `work` starts outlives it, or runs on once `remainingMs` has run out: not even if this process dies. */
export async function underWatchdog<T>(remainingMs: () => number, work: () => Promise<T>): Promise<T> {
  const watchdog = new Watchdog(remainingMs)
  try {
    return await scope.run(watchdog, work)
  } finally {
    await watchdog.dismiss()
  }
}

export interface Watch {
  isLockOver: () => boolean
  /** Undefined unless the watchdog has ended the group. */
  whyStopped: () => ShipstepError | undefined
}

/** Puts a process group under the caller's watchdog. Undefined if it has none. */
export function watchGroup(group: number): Watch | undefined {
  return scope.getStore()?.watch(group)
}

class Watchdog {
  readonly #remainingMs: () => number
  #running: { send: (order: Order) => void; stop: () => Promise<unknown> } | undefined
  #deadline = Infinity
  #lapses = 0

  constructor(remainingMs: () => number) {
    this.#remainingMs = remainingMs
  }

  watch(group: number): Watch {
    this.#running ??= this.#start()
    this.#renew(group)
    const lapses = this.#lapses
    return {
      isLockOver: () => this.#remainingMs() <= 0,
      whyStopped: () => {
        this.#renew()
        return this.#lapses > lapses ? nearlyLostLock() : undefined
      },
    }
  }

  async dismiss(): Promise<void> {
    this.#running?.send({ deadline: 0 })
    await this.#running?.stop()
  }

  #renew(group?: number): void {
    if (Date.now() >= this.#deadline) this.#lapses++
    this.#deadline = Date.now() + this.#remainingMs()
    this.#running?.send({ deadline: this.#deadline, group })
  }

  #start(): { send: (order: Order) => void; stop: () => Promise<unknown> } {
    // In a group of its own, so that whatever kills shipstep's spares it.
    const child = spawn(process.execPath, [PROGRAM], {
      detached: true,
      env: {},
      stdio: ['pipe', 'ignore', 'ignore'],
    })
    const ended = once(child, 'close')
    const timer = setInterval(() => this.#renew(), ORDER_EVERY_MS)
    return {
      send: (order) => void (child.stdin.writable && child.stdin.write(`${JSON.stringify(order)}\n`)),
      stop() {
        clearInterval(timer)
        child.stdin.end()
        return ended
      },
    }
  }
}

/** The lock was renewed just after the watchdog last heard of it. A lock that is lost reports itself. */
function nearlyLostLock(): ShipstepError {
  return new ShipstepError(
    'A program was stopped because this run nearly lost its lock: the process was suspended, or the API server was slow to answer',
    'Run this again.',
  )
}
