import childProcess from 'node:child_process'
import { syncBuiltinESMExports } from 'node:module'
import { isRecord } from '../objects/object.ts'

const { stdout, stderr } = process

/** Writes to the real stdout, even after `reserveStdout`. */
export const writeResult: (text: string, done?: () => void) => void = stdout.write.bind(stdout)

/** Sends to stderr whatever a module or its child processes print, so that stdout holds the result alone. */
export function reserveStdout(): void {
  stdout.write = stderr.write.bind(stderr)
  for (const name of ['spawn', 'spawnSync', 'execSync', 'execFileSync', 'fork'] as const) {
    const start = childProcess[name] as (...args: unknown[]) => unknown
    Object.assign(childProcess, { [name]: (...args: unknown[]) => start(...args.map(withoutOurStdout)) })
  }
  syncBuiltinESMExports()
}

function withoutOurStdout(options: unknown): unknown {
  if (!isRecord(options)) return options
  const stdio = options.stdio === 'inherit' ? ['inherit', 'inherit', 'inherit'] : options.stdio
  if (!Array.isArray(stdio) || !['inherit', 1, stdout].includes(stdio[1])) return options
  return { ...options, stdio: stdio.with(1, stderr.fd) }
}
