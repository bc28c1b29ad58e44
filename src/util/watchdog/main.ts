// The watchdog's own process. It outlives a shipstep that is killed or suspended.

import { createInterface } from 'node:readline'
import { cutOff, signalProcess } from '../signal-process.ts'
import type { Order } from './protocol.ts'

// Helm records an interrupt at once. Nobody can take the lock until five seconds after the deadline.
const KILL_AFTER_MS = 3000

/** Each group, with the time at which it was told to end. */
const groups = new Map<number, number | undefined>()
let deadline = 0
let hasMaster = true

function patrol(): void {
  const now = Date.now()
  for (const [group, toldAt] of groups) {
    const isOverdue = toldAt !== undefined && now >= toldAt + KILL_AFTER_MS
    if (!signalProcess(-group, isOverdue ? 'SIGKILL' : 0) || isOverdue) groups.delete(group)
    else if (toldAt === undefined && now >= deadline) {
      groups.set(group, now)
      cutOff(group)
    }
  }
  if (!hasMaster && groups.size === 0) process.exit()
}

setInterval(patrol, 100)
createInterface(process.stdin)
  .on('line', (line) => {
    const order = JSON.parse(line) as Order
    deadline = order.deadline
    if (order.group) groups.set(order.group, undefined)
  })
  .on('close', () => {
    hasMaster = false
    patrol()
  })
