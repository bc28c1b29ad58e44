/** A failure that people can act on. The message names the object and the cause; the hint, what to do. */
export class ShipstepError extends Error {
  readonly hint: string | undefined
  readonly exitCode: number = 1

  constructor(message: string, hint?: string, options?: ErrorOptions) {
    super(message, options)
    this.name = new.target.name
    this.hint = hint
  }
}

export class InterruptedError extends ShipstepError {
  override readonly exitCode: number

  constructor(signal: string, exitCode: number) {
    super(`Interrupted by ${signal}`, 'Run the same command to go on.')
    this.exitCode = exitCode
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

/** The message and the hint as one text, for a report that lists many failures. */
export function explain(error: unknown): string {
  const hint = error instanceof ShipstepError ? error.hint : undefined
  return hint ? `${messageOf(error).replace(/\.$/, '')}. ${hint}` : messageOf(error)
}

/** The `code` that Node puts on system errors, such as ENOENT. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined
}
