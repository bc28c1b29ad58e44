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

/** One of shipstep's own waits has timed out. */
export class TimedOutError extends ShipstepError {}

/** The deployed objects failed their health verification. */
export class UnhealthyError extends ShipstepError {}

/** An external program has failed. Its output may hold secrets, so callers can search it but not read it. */
export class ProgramError extends ShipstepError {
  readonly #output: string

  constructor(message: string, hint?: string, { output = '' } = {}) {
    super(message, hint)
    this.#output = output
  }

  outputMatches(words: RegExp): boolean {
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

/** Returns the message of any thrown value. An object's other properties are not shown, since they may hold a request. */
export function errorMessage(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0)
    return error.errors.map(errorMessage).join('; ')
  if (typeof error !== 'object' || error === null) return String(error)
  if ('message' in error && typeof error.message === 'string') return error.message
  const keys = Object.keys(error).join(', ')
  return `An object without a message was thrown${keys && `, with the keys ${keys}`}`
}

/** Returns the error, followed by its chain of causes. */
export function causeChain(error: unknown): unknown[] {
  return error instanceof Error && error.cause ? [error, ...causeChain(error.cause)] : [error]
}

/** Joins an error's message and hint into one text, for a report that lists many failures. */
export function messageWithHint(error: unknown): string {
  const hint = error instanceof ShipstepError ? error.hint : undefined
  return hint ? `${errorMessage(error).replace(/\.$/, '')}. ${hint}` : errorMessage(error)
}

/** The `code` that Node puts on system errors, such as ENOENT. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined
}

/** A call was made, or was still waiting, after its step had returned. That step has not done all its work. */
export class OutlivedError extends ShipstepError {
  readonly stepKey: string

  constructor(stepKey: string) {
    super(`A call outlived step ${stepKey}`, 'Await every call in the step.')
    this.stepKey = stepKey
  }
}
