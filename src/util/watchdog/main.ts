// The watchdog's own process. It outlives a shipstep that is killed or suspended.

import { createInterface } from 'node:readline'
import { signalProcess, stopAfterLockLoss } from '../signal-process.ts'
import type { WatchdogMessage } from './watchdog.ts'

/** How long a group may take to end before it is killed, and how long shipstep may be silent. */
const [KILL_AFTER_MS = 0, SILENCE_MS = 0] = process.argv.slice(2).map(Number)

/** A process group runs, is paused, or was told to end at that time. */
type GroupState = 'running' | 'paused' | number

const groups = new Map<number, GroupState>()
let deadline = 0
let heartbeat = 0
let isParentAlive = true

/** Signals a group as the lock demands, and returns its new state, or undefined once it is killed. */
function govern(group: number, state: GroupState, now: number): GroupState | undefined {
  const isLockGone = !isParentAlive || deadline === 0
  // A paused group never runs again without the lock, since another run may have it by now.
  if (typeof state === 'number' ? now >= state + KILL_AFTER_MS : state === 'paused' && isLockGone)
    return void signalProcess(-group, 'SIGKILL')
  if (typeof state === 'number') return state
  if (now < deadline) {
    if (state === 'paused') signalProcess(-group, 'SIGCONT')
    return 'running'
  }
  if (state === 'running' && (isLockGone || now - heartbeat >= SILENCE_MS)) {
    stopAfterLockLoss(group)
    return now
  }
  signalProcess(-group, 'SIGSTOP')
  return 'paused'
}

function governAll(): void {
  for (const [group, state] of groups) {
    const next = signalProcess(-group, 0) ? govern(group, state, Date.now()) : undefined
    if (next === undefined) groups.delete(group)
    else groups.set(group, next)
  }
  if (!isParentAlive && groups.size === 0) process.exit()
}

setInterval(governAll, 100)
createInterface(process.stdin)
  .on('line', (line) => {
    const order = JSON.parse(line) as WatchdogMessage
    deadline = order.deadline
    heartbeat = Date.now()
    if (order.group) groups.set(order.group, 'running')
  })
  .on('close', () => {
    isParentAlive = false
    governAll()
  })
