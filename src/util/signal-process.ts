import type { ChildProcess } from 'node:child_process'
import { codeOf } from './errors.ts'

// Every signal of the source and the tests is sent from this file.

/** A child that has ended is left alone, since another process may have its id by now. */
export function signalChild(
  { pid, exitCode, signalCode }: Pick<ChildProcess, 'pid' | 'exitCode' | 'signalCode'>,
  signal: NodeJS.Signals,
): void {
  if (pid !== undefined && exitCode === null && signalCode === null) signalProcess(pid, signal)
}

/**
 * Whether there was a process to receive it. A negative number names a process group. An id that was read from an empty
 * file is 0, which means the caller's own group, and -1 means every process of the machine. So those are refused.
 */
export function signalProcess(target: number | 'own-group', signal: NodeJS.Signals | 0): boolean {
  if (target !== 'own-group' && !(Number.isInteger(target) && Math.abs(target) > 1))
    throw new RangeError(`${target} is not the id of a process that shipstep may signal`)
  try {
    return process.kill(target === 'own-group' ? 0 : target, signal)
  } catch (error) {
    return codeOf(error) !== 'ESRCH'
  }
}

/**
 * Tells a group that its lock is over. The leader is frozen, so that helmfile starts no further hook. Killed, it would
 * close the pipes of a Helm that has yet to record its failure.
 */
export function cutOff(group: number): void {
  signalProcess(group, 'SIGSTOP')
  signalProcess(-group, 'SIGTERM')
}
