import type { CheckResult, Problem } from '../../../commands/check/result.ts'
import { subjectOf } from '../notes.ts'
import { printable } from '../text.ts'
import { adviceOn, levelOf, summaryOf, UNCHECKED } from './wording.ts'

/** Workflow commands, which GitHub Actions shows as annotations on the lines of a pull request. */
export function githubReport(result: CheckResult): string {
  return [
    ...result.problems.map((problem) => annotation('error', UNCHECKED, problem)),
    ...result.findings.map((finding) => {
      const message = `${[subjectOf(finding), finding.message].filter(Boolean).join(': ')}\nFix: ${adviceOn(finding)}`
      return annotation(levelOf(finding), finding.rule, { ...finding, message })
    }),
    summaryOf(result),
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
