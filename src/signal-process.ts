import { codeOf } from './errors.ts'

/** Whether there was a process to receive it. A negative number names a process group. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal)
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
