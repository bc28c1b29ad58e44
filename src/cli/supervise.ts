import { constants } from 'node:os'
import { addAbortSignal } from 'node:stream'
import { setFlagsFromString } from 'node:v8'
import { errorMessage, InterruptedError, ShipstepError } from '../util/errors.ts'
import { applyEnvironment } from './flags/environment.ts'
import type { ParsedCommand } from './program.ts'
import { reserveStdout } from './stdout.ts'
import { Terminal } from './terminal.ts'

const DEPLOYING = ['plan', 'apply', 'sync', 'up', 'run', 'rollback']

/** Runs a command, and ends the process with an exit code that is 0 only if all went well. */
export async function supervise(choice: ParsedCommand | Error): Promise<never> {
  if (!(choice instanceof Error)) limitHeapGrowth(choice.command.name())
  const terminal = new Terminal()
  const signal = stopSignal(terminal)
  reserveStdout()
  // A module that calls process.exit(0) must not pass for a finished run.
  const onEarlyExit = (): void => {
    terminal.fail(
      new ShipstepError('The process ended before its work did', 'A step must return or throw, not exit.'),
    )
    process.exitCode = 1
  }
  process.on('exit', onEarlyExit)

  let exitCode: number
  try {
    if (choice instanceof Error) throw choice
    exitCode = await run(choice, terminal, signal)
    await terminal.assertDelivered()
    // An interrupt that came too late to stop anything is no failure.
    if (exitCode !== 0 || !(signal.reason instanceof InterruptedError)) signal.throwIfAborted()
  } catch (thrown) {
    const error: unknown = signal.reason instanceof InterruptedError ? signal.reason : thrown
    terminal.fail(error)
    exitCode = error instanceof ShipstepError ? error.exitCode : 1
  }
  await terminal.flush()
  process.off('exit', onEarlyExit)
  // A step that ran out of time may have left timers or sockets behind.
  process.exit(exitCode)
}

function limitHeapGrowth(command: string): void {
  // On a large machine, V8 otherwise lets the heap grow to four times what is in use.
  setFlagsFromString('--heap-growing-percent=20')
  // A deploy keeps most of what it parses, so a young generation of 48 MiB would not make it quicker.
  if (DEPLOYING.includes(command)) setFlagsFromString('--semi-space-growth-factor=1')
}

async function run(
  { definition, command }: ParsedCommand,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<number> {
  // Copy the environment, since the process's own is pinned to the run's cluster while steps run.
  const env = { ...process.env }
  for (const level of [command.parent, command]) if (level) applyEnvironment(level, env)
  const flags = command.optsWithGlobals<{ output: string; debug?: boolean }>()
  terminal.format = flags.output
  terminal.isDebugging = flags.debug ?? false
  const stdin = (): NodeJS.ReadableStream => addAbortSignal(signal, process.stdin)
  return definition.run({ terminal, env, signal, stdin }, command)
}

/**
 * Returns a signal that is aborted by an interrupt or an unhandled error. The run still gets to clean up, record its
 * state and unlock.
 */
function stopSignal(terminal: Terminal): AbortSignal {
  const stop = new AbortController()
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      const again = 'Still stopping. Killing this process now may leave a Helm release stuck.'
      terminal.warn(stop.signal.aborted ? again : `Stopping on ${name}, once the work under way has ended.`)
      stop.abort(new InterruptedError(name, 128 + constants.signals[name]))
    })
  }
  const onStrayError = (cause: unknown): void =>
    stop.abort(
      new ShipstepError(`Nothing handled this error: ${errorMessage(cause)}`, 'Await every call in a step.', {
        cause,
      }),
    )
  process.on('unhandledRejection', onStrayError).on('uncaughtException', onStrayError)
  return stop.signal
}
