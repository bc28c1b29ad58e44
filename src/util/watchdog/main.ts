// The watchdog's own process. It outlives a shipstep that is killed or suspended.

import { createInterface } from 'node:readline'
import { signalProcess, stopAfterLockLoss } from '../signal-process.ts'
import type { WatchdogMessage } from './watchdog.ts'

/** How long a group may take to stop before it is killed. */
const KILL_AFTER_MS = Number(process.argv[2])

/** The watched process groups, each with the time at which it was told to stop. */
const groups = new Map<number, number | undefined>()
let deadline = 0
let isParentAlive = true

function stopOverdueGroups(): void {
  const now = Date.now()
  for (const [group, toldAt] of groups) {
    const isOverdue = toldAt !== undefined && now >= toldAt + KILL_AFTER_MS
    if (!signalProcess(-group, isOverdue ? 'SIGKILL' : 0) || isOverdue) groups.delete(group)
    else if (toldAt === undefined && now >= deadline) {
      groups.set(group, now)
      stopAfterLockLoss(group)
    }
  }
  if (!isParentAlive && groups.size === 0) process.exit()
}

setInterval(stopOverdueGroups, 100)
createInterface(process.stdin)
  .on('line', (line) => {
    const order = JSON.parse(line) as WatchdogMessage
    deadline = order.deadline
    if (order.group) groups.set(order.group, undefined)
  })
  .on('close', () => {
    isParentAlive = false
    stopOverdueGroups()
  })
