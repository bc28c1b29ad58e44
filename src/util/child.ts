import type { ChildProcess } from 'node:child_process'
import { existsSync } from 'node:fs'
import { resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { ShipstepError } from './errors.ts'
import { signalProcess, stopAfterLockLoss } from './signal-process.ts'
import { poll } from './time.ts'
import { watchGroup } from './watchdog/watchdog.ts'

const MAX_OUTPUT_BYTES = 100e6
const PIPES_MS = 1000

export interface ChildOptions {
  /** The name by which error messages refer to this run of the program. The default is the program's own name. */
  subject?: string
  env: NodeJS.ProcessEnv
  signal: AbortSignal | undefined
  input?: string
  cwd?: string
  onLine?: (line: string) => void
  /**
   * Which processes get the SIGINT. helmfile passes it on by itself, and a second one would cut Helm's clean-up short.
   */
  interrupt: 'leader' | 'group'
  /** How long the process group may take to exit after the SIGINT, before it is killed. */
  graceMs: number
  /**
   * Confines a program that nobody vouches for. It is killed after `ms`, whatever it has started ends with it, and only
   * its last `characters` are kept, of both streams together, as `stdout`.
   */
  confinedTo?: { ms: number; characters: number }
}

export interface ChildResult {
  /** The exit code, or undefined if a signal ended the program. */
  exitCode: number | undefined
  stdout: string
  stderr: string
  hasTimedOut?: boolean
}

/**
 * Runs a program in a process group of its own, out of reach of the terminal's Ctrl-C. When `signal` is
 * aborted, this keeps reading until the whole group has ended, and only then throws the signal's reason.
 */
export async function runChild(program: string, args: string[], options: ChildOptions): Promise<ChildResult> {
  const { env, cwd, signal, input = '', onLine, interrupt, graceMs, confinedTo } = options
  const { execa } = await import('execa')
  signal?.throwIfAborted()
  const child = execa(program, args, {
    env,
    cwd,
    extendEnv: false,
    input,
    detached: true,
    reject: false,
    maxBuffer: MAX_OUTPUT_BYTES,
    buffer: !confinedTo,
  })
  const watch = child.pid ? watchGroup(child.pid) : undefined
  const confined = confinedTo && confine(child, confinedTo)
  if (onLine) for (const stream of [child.stdout, child.stderr]) createInterface(stream).on('line', onLine)

  let stopped: Promise<void> | undefined
  const stop = (): void => {
    if (child.pid) stopped = stopGroup(child.pid, watch?.isLockOver() ? 'cut-off' : interrupt, graceMs)
  }
  signal?.addEventListener('abort', stop, { once: true })
  const { exitCode, stdout = '', stderr = '', code, isMaxBuffer } = await child
  signal?.removeEventListener('abort', stop)
  await stopped
  signal?.throwIfAborted()
  const stoppage = exitCode !== 0 && watch?.stopReason()
  if (stoppage) throw stoppage

  if (isMaxBuffer) {
    throw new ShipstepError(
      `${options.subject ?? program} printed more than ${MAX_OUTPUT_BYTES / 1e6} MB, which is the most that shipstep reads`,
      'Split the chart, or have the program write to a file.',
    )
  }
  if (code) throw notStarted(program, code, cwd)
  return { exitCode, stdout, stderr, ...confined }
}

/** Returns the part of the result that it fills in while the program runs. */
function confine(
  child: ChildProcess,
  { ms, characters }: { ms: number; characters: number },
): Partial<ChildResult> {
  const result = { stdout: '', hasTimedOut: false }
  for (const stream of [child.stdout, child.stderr])
    stream?.setEncoding('utf8').on('data', (text: string) => {
      result.stdout = `${result.stdout}${text}`.slice(-characters)
    })
  const killGroup = (): unknown => child.pid && signalProcess(-child.pid, 'SIGKILL')
  const timer = setTimeout(() => {
    result.hasTimedOut = true
    killGroup()
  }, ms).unref()
  child.once('exit', () => {
    clearTimeout(timer)
    killGroup()
    // A process that has left the group may hold the pipes open for ever.
    setTimeout(() => [child.stdout?.destroy(), child.stderr?.destroy()], PIPES_MS).unref()
  })
  return result
}

/** Explains the system's error code for a program that could not be started. */
function notStarted(program: string, code: string, cwd = '.'): ShipstepError {
  if (code === 'ENOENT' && program.includes('/') && existsSync(resolve(cwd, program)))
    return new ShipstepError(
      `${program} could not be started, since the interpreter in its first line is missing`,
      'Check that line, and that the file has no Windows line ends.',
    )
  return code === 'ENOENT'
    ? new ShipstepError(`${program} is not installed`, 'Install it, or put it on PATH.')
    : new ShipstepError(`${program} could not be started (${code})`, 'Check that it is executable.')
}

export function describeExit({ exitCode }: ChildResult): string {
  return exitCode === undefined ? 'was killed by a signal' : `failed with exit code ${exitCode}`
}

async function stopGroup(
  leader: number,
  interrupt: ChildOptions['interrupt'] | 'cut-off',
  graceMs: number,
): Promise<void> {
  // After a lost lock, SIGINT is not safe: it would start an atomic rollback and helmfile's postsync hooks.
  if (interrupt === 'cut-off') stopAfterLockLoss(leader)
  else signalProcess(interrupt === 'leader' ? leader : -leader, 'SIGINT')
  const hasEnded = await poll(() => !signalProcess(-leader, 0), { timeoutMs: graceMs })
  if (!hasEnded) signalProcess(-leader, 'SIGKILL')
}
