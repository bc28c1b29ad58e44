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

/** A wait of shipstep's own has run out. */
export class TimedOutError extends ShipstepError {}

/** What a run has deployed does not work. */
export class UnhealthyError extends ShipstepError {}

/** A program has failed. Its own words are kept apart from shipstep's, and private, since they may hold secrets. */
export class ProgramError extends ShipstepError {
  readonly #output: string

  constructor(message: string, hint?: string, { output = '' } = {}) {
    super(message, hint)
    this.#output = output
  }

  says(words: RegExp): boolean {
    return words.test(this.#output)
  }
}

export class InterruptedError extends ShipstepError {
  override readonly exitCode: number

  constructor(signal: string, exitCode: number) {
    super(`Interrupted by ${signal}`, 'Run the same command to resume.')
    this.exitCode = exitCode
  }
}

/** A module may throw anything. Of an object only the message is shown, since the rest may hold a request. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0)
    return error.errors.map(messageOf).join('; ')
  if (typeof error !== 'object' || error === null) return String(error)
  if ('message' in error && typeof error.message === 'string') return error.message
  const keys = Object.keys(error).join(', ')
  return `An object without a message was thrown${keys && `, with the keys ${keys}`}`
}

/** The error, and all that led to it. */
export function causesOf(error: unknown): unknown[] {
  return error instanceof Error && error.cause ? [error, ...causesOf(error.cause)] : [error]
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
