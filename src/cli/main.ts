#!/usr/bin/env node
import { constants } from 'node:os'
import { addAbortSignal } from 'node:stream'
import { InterruptedError, messageOf, ShipstepError } from '../errors.ts'
import { runProgram } from './program.ts'
import { Terminal } from './terminal.ts'

const terminal = new Terminal()
const stop = new AbortController()

for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(name, () => {
    const again = 'Still stopping. Killing this process now may leave a Helm release stuck.'
    terminal.warn(stop.signal.aborted ? again : `Stopping on ${name}, once the work under way has ended.`)
    stop.abort(new InterruptedError(name, 128 + constants.signals[name]))
  })
}

// Such as a call that a step did not await. The run still gets to clean up, record its state and unlock.
let strayError: ShipstepError | undefined
const onStrayError = (cause: unknown): void => {
  strayError ??= new ShipstepError(
    `Nothing handled this error: ${messageOf(cause)}`,
    'Await every call in a step.',
    { cause },
  )
  stop.abort(strayError)
}
process.on('unhandledRejection', onStrayError).on('uncaughtException', onStrayError)

// A module that calls process.exit(0) must not pass for a finished run.
const onEarlyExit = (): void => {
  terminal.fail(
    new ShipstepError('The process ended before its work did', 'A step must return or throw, not exit.'),
  )
  process.exitCode = 1
}
process.on('exit', onEarlyExit)

const stdin = (): NodeJS.ReadableStream => addAbortSignal(stop.signal, process.stdin)

let exitCode: number
try {
  exitCode = await runProgram(process.argv, { terminal, env: process.env, signal: stop.signal, stdin })
  if (exitCode !== 0 || strayError) stop.signal.throwIfAborted()
} catch (thrown) {
  const error: unknown = stop.signal.reason instanceof InterruptedError ? stop.signal.reason : thrown
  terminal.fail(error)
  exitCode = error instanceof ShipstepError ? error.exitCode : 1
}
await terminal.flush()
process.off('exit', onEarlyExit)
// A step that ran out of time may have left timers or sockets behind.
process.exit(exitCode)
