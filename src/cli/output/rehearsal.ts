import type { RehearsalReport } from '../../commands/rehearse/rehearse.ts'
import { shellCommand } from '../../util/text.ts'
import { indented } from './notes.ts'
import { type Paint, printable } from './text.ts'

const STYLES = { passed: 'green', failed: 'red', inconclusive: 'yellow' } as const

/** Formats a rehearsal's verdict. It replaces the run's own last line, which would speak of a deployed version. */
export function rehearsalLines(
  { outcome, reasons, notExercised, kept }: RehearsalReport,
  failure: string | undefined,
  paint: Paint,
): string[] {
  return [
    ...notExercised.map((line) => `Not exercised: ${printable(line)}`),
    ...(failure ? [`${paint('red', 'Stopped:')} ${printable(failure)}`] : []),
    ...(kept
      ? [
          'The copy is still running. To reach it, and to end it:',
          `  export ${shellCommand([`KUBECONFIG=${kept.kubeconfig}`])}`,
          `  kill ${kept.pid}`,
        ]
      : []),
    `${paint(STYLES[outcome], `The rehearsal ${outcome === 'inconclusive' ? 'is inconclusive' : outcome}.`)} No live cluster was written to.`,
    ...reasons.flatMap((reason) => indented(`- ${reason}`)),
  ]
}
