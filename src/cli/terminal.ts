import { setImmediate } from 'node:timers/promises'
import { styleText } from 'node:util'
import { Secrets } from '../objects/secrets/secrets.ts'
import { BlockedError, blockersOf, isBlocker, maskFinding, summarizeFinding } from '../plan/model/finding.ts'
import { errorCode, errorMessage, ShipstepError } from '../util/errors.ts'
import type { Log } from '../util/log.ts'
import { findingLines } from './output/notes.ts'
import { json, type Paint, printable } from './output/text.ts'
import { writeResult } from './stdout.ts'

const { stdout, stderr } = process
const PROGRESS_EVERY_MS = stderr.isTTY ? 100 : 5000
const CLEAR_LINE = '\r\x1b[2K'

const painter =
  (stream: NodeJS.WriteStream): Paint =>
  (style, text) =>
    styleText(style, text, { stream })

/**
 * Prints results to stdout and all else to stderr. Progress is one changing line on a terminal, and plain lines
 * elsewhere.
 */
export class Terminal implements Log {
  format = 'text'
  isDebugging = false
  readonly secrets = new Secrets()
  readonly paint = painter(stdout)
  readonly #paintLog = painter(stderr)
  #hasResult = false
  #outputFailure: Error | undefined
  #showsProgress = false
  #lastProgress = performance.now()

  info(message: string): void {
    this.#write(stderr, this.#shown(message))
  }

  warn(message: string): void {
    this.#write(stderr, `${this.#paintLog('yellow', 'Warning:')} ${this.#shown(message)}`)
  }

  debug(message: string): void {
    if (this.isDebugging) this.info(message)
  }

  progress(message: string): void {
    if (performance.now() - this.#lastProgress < PROGRESS_EVERY_MS) return
    this.#lastProgress = performance.now()
    if (stderr.isTTY && process.env.TERM !== 'dumb') {
      stderr.write(`${CLEAR_LINE}${this.#shown(message).slice(0, (stderr.columns || 80) - 1)}`)
      this.#showsProgress = true
    } else this.info(message)
  }

  /** Prints a command's one result, as JSON or as text. */
  result(document: object, text: (paint: Paint) => string): void {
    this.print(this.format === 'json' ? json(document) : text(this.paint))
  }

  print(result: string): void {
    this.#hasResult = true
    stdout.once('error', (error: Error) => {
      if (errorCode(error) !== 'EPIPE') this.#outputFailure = error
    })
    this.#write(stdout, result)
  }

  fail(error: unknown): void {
    const found =
      error instanceof BlockedError
        ? error.findings.map((it) => maskFinding(it, this.secrets.mask))
        : undefined
    const [blockers, findings] = [found && blockersOf(found), found?.map(summarizeFinding)]
    const { message, hint } = this.describe(error)
    if (this.format === 'json' && !this.#hasResult)
      this.print(json({ error: { message, hint }, blockers, findings }))
    const lines = [
      ...findingLines('Blocker', 'red', found?.filter(isBlocker).map(summarizeFinding) ?? [], this.#paintLog),
      `${this.#paintLog('red', 'Error:')} ${printable(message)}`,
      ...(hint ? [printable(hint)] : []),
      ...(this.isDebugging ? stacksOf(error).map((stack) => this.#shown(stack)) : []),
    ]
    this.#write(stderr, lines.join('\n'))
  }

  describe(error: unknown): { message: string; hint: string | null } {
    const hint = error instanceof ShipstepError ? error.hint : 'Run it again with --debug to see where.'
    return { message: this.secrets.maskOutput(errorMessage(error)), hint: this.secrets.mask(hint ?? null) }
  }

  /**
   * Throws if the result could not be written, since a full disk must not leave half a report behind an exit code of
   * 0.
   */
  async assertDelivered(): Promise<void> {
    await this.flush()
    await setImmediate()
    if (this.#outputFailure)
      throw new ShipstepError(
        `The result could not be written: ${this.#outputFailure.message}`,
        'Check where stdout goes.',
      )
  }

  async flush(): Promise<void> {
    await new Promise<void>((resolve) => writeResult('', resolve))
    await new Promise((resolve) => stderr.write('', resolve))
  }

  #shown(message: string): string {
    return printable(this.secrets.maskOutput(message))
  }

  #write(stream: NodeJS.WriteStream, text: string): void {
    if (this.#showsProgress) stderr.write(CLEAR_LINE)
    this.#showsProgress = false
    if (stream === stdout) writeResult(`${text}\n`)
    else stream.write(`${text}\n`)
  }
}

/**
 * Returns the stacks of an error and its causes, and nothing else, since its other properties may hold a whole
 * request.
 */
function stacksOf(error: unknown): string[] {
  if (!(error instanceof Error)) return []
  return [error.stack ?? '', ...stacksOf(error.cause)]
}
