import { codeOf } from './errors.ts'

/** Whether there was a process to receive it. A negative number names a process group. */
export function signalProcess(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal)
  } catch (error) {
    return codeOf(error) !== 'ESRCH'
  }
}
