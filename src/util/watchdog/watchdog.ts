import { AsyncLocalStorage } from 'node:async_hooks'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { ShipstepError } from '../errors.ts'
import { packageFile } from '../package.ts'

const PROGRAM = packageFile('dist/watchdog.js')
const HEARTBEAT_MS = 500

/** After this long without a heartbeat, shipstep counts as suspended, and its programs are ended instead of paused. */
const SILENCE_MS = 2000

const scope = new AsyncLocalStorage<Watchdog>()

interface LockClock {
  /** How much longer the lock is certainly held, or undefined if it is lost. */
  remainingMs: () => number | undefined
  /** How long a program may take to stop after that, before it is killed. */
  killAfterMs: number
}

/** Runs `work` so that no program that it starts outlives it or the lock, not even if this process is killed. */
export async function withWatchdog<T>(clock: LockClock, work: () => Promise<T>): Promise<T> {
  const watchdog = new Watchdog(clock)
  try {
    return await scope.run(watchdog, work)
  } finally {
    await watchdog.stop()
  }
}

export interface Watch {
  isLockOver: () => boolean
  /** Returns the error to report if the watchdog has stopped the group. */
  stopReason: () => ShipstepError | undefined
}

/** Puts a process group under the watchdog of the surrounding `withWatchdog` call, if there is one. */
export function watchGroup(group: number): Watch | undefined {
  return scope.getStore()?.watch(group)
}

class Watchdog {
  readonly #clock: LockClock
  #running: { send: (order: WatchdogMessage) => void; stop: () => Promise<unknown> } | undefined
  #deadline = Infinity
  #heartbeat = 0
  #lapses = 0
  constructor(clock: LockClock) {
    this.#clock = clock
  }

  watch(group: number): Watch {
    this.#running ??= this.#start()
    this.#renew(group)
    const lapses = this.#lapses
    return {
      isLockOver: () => !this.#clock.remainingMs(),
      stopReason: () => {
        this.#renew()
        return this.#lapses > lapses ? nearlyLostLock() : undefined
      },
    }
  }

  async stop(): Promise<void> {
    this.#running?.send({ deadline: 0 })
    await this.#running?.stop()
  }

  #renew(group?: number): void {
    const [now, remainingMs] = [Date.now(), this.#clock.remainingMs()]
    if (now >= this.#deadline && now - this.#heartbeat >= SILENCE_MS) this.#lapses++
    this.#heartbeat = now
    this.#deadline = remainingMs === undefined ? 0 : now + remainingMs
    this.#running?.send({ deadline: this.#deadline, group })
  }

  #start(): { send: (order: WatchdogMessage) => void; stop: () => Promise<unknown> } {
    // The watchdog gets its own process group, so that it survives a kill of shipstep's group.
    const child = spawn(process.execPath, [PROGRAM, String(this.#clock.killAfterMs), String(SILENCE_MS)], {
      detached: true,
      env: {},
      stdio: ['pipe', 'ignore', 'ignore'],
    })
    const ended = once(child, 'close')
    const timer = setInterval(() => this.#renew(), HEARTBEAT_MS)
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

/**
 * The error for a lock that was renewed too late for the watchdog to hear of it. A lock that is really lost has its
 * own error.
 */
function nearlyLostLock(): ShipstepError {
  return new ShipstepError(
    'A program was stopped because this run nearly lost its lock: the process was suspended',
    'Run this again.',
  )
}

/** What shipstep tells its watchdog, as one line of JSON a message. */
export interface WatchdogMessage {
  /** The time, by this machine's clock, until which the lock is certainly held. It is 0 once the lock is gone for good. */
  deadline: number
  /** A process group to pause or end at the deadline. */
  group?: number
}
