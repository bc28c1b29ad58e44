import type { CheckResult, Problem } from '../../../commands/check/result.ts'
import { describeSubject } from '../notes.ts'
import { printable } from '../text.ts'
import { checkSummary, describeFix, levelOf, UNCHECKED } from './wording.ts'

/** Formats a check as workflow commands, which GitHub Actions shows as annotations on the lines of a pull request. */
export function githubReport(result: CheckResult): string {
  return [
    ...result.problems.map((problem) => annotation('error', UNCHECKED, problem)),
    ...result.findings.map((finding) => {
      const message = `${[describeSubject(finding), finding.message].filter(Boolean).join(': ')}\nFix: ${describeFix(finding)}`
      return annotation(levelOf(finding), finding.rule, { ...finding, message })
    }),
    checkSummary(result),
  ].join('\n')
}

function annotation(level: string, title: string, { file, line, message }: Problem): string {
  const properties = Object.entries({ file, line, title })
    .filter(([, value]) => value !== null)
    .map(([key, value]) => `${key}=${encode(String(value), /[%\n:,]/g)}`)
  return `::${level} ${properties.join(',')}::${encode(message, /[%\n]/g)}`
}

function encode(text: string, special: RegExp): string {
  return printable(text).replace(special, encodeURIComponent)
}
