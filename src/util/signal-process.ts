import type { ChildProcess } from 'node:child_process'
import { errorCode } from './errors.ts'

// Every signal of the source and the tests is sent from this file.

/** Signals a child process unless it has ended, since another process may have its id by now. */
export function signalChild(
  { pid, exitCode, signalCode }: Pick<ChildProcess, 'pid' | 'exitCode' | 'signalCode'>,
  signal: NodeJS.Signals,
): void {
  if (pid !== undefined && exitCode === null && signalCode === null) signalProcess(pid, signal)
}

/**
 * Sends a signal and returns whether the process exists. A negative number names a process group. The ids 0, 1 and -1
 * are refused: an empty pid file gives 0, which means our own group, and -1 means every process.
 */
export function signalProcess(target: number | 'own-group', signal: NodeJS.Signals | 0): boolean {
  if (target !== 'own-group' && !(Number.isInteger(target) && Math.abs(target) > 1))
    throw new RangeError(`${target} is not the id of a process that shipstep may signal`)
  try {
    return process.kill(target === 'own-group' ? 0 : target, signal)
  } catch (error) {
    return errorCode(error) !== 'ESRCH'
  }
}

/**
 * Stops a process group after the lock was lost. The leader (helmfile) is suspended, so that it starts no further
 * hook. Killing it would close the pipes of a Helm that still has to record its failure.
 */
export function stopAfterLockLoss(group: number): void {
  signalProcess(group, 'SIGSTOP')
  signalProcess(-group, 'SIGTERM')
}
