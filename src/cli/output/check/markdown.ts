import type { CheckResult } from '../../../commands/check/result.ts'
import { comment, fenced } from '../markdown.ts'
import { plain } from '../text.ts'
import { describeFinding, describeProblem } from './text.ts'
import { checkSummary, levelOf } from './wording.ts'

/** Formats a check as a pull request comment. Errors come first, since what does not fit is left out from the end. */
export function markdownReport(result: CheckResult): string {
  const section = (title: string, blocks: string[][]): string[] =>
    blocks.map((lines, index) => `${index === 0 ? `#### ${title}\n\n` : ''}${fenced(lines)}`)
  const described = (areErrors: boolean): string[][] =>
    result.findings
      .filter((it) => (levelOf(it) === 'error') === areErrors)
      .map((it) => describeFinding(it, plain))
  return comment(
    [
      `### shipstep check\n\n${checkSummary(result)}`,
      ...section(
        'Not checked',
        result.problems.map((problem) => describeProblem(problem, plain)),
      ),
      ...section('Errors', described(true)),
      ...section('Warnings', described(false)),
    ],
    'check',
  )
}
