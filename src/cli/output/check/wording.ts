import type { CheckFinding, CheckResult, Problem } from '../../../commands/check/result.ts'
import type { Severity } from '../../../plan/model/finding.ts'
import { count } from '../text.ts'

/** The label of input that could not be checked. It stands where a rule's id would. */
export const UNCHECKED = 'unchecked'

export function fileAndLine({ file, line }: Pick<Problem, 'file' | 'line'>): string {
  return [file, line].filter((part) => part !== null).join(':')
}

export function checkSummary(result: CheckResult): string {
  const { applier, objects, findings, problems, skippedFiles, skippedFindings, skippedBlockers = [] } = result
  const errors = findings.filter(({ severity, coveredBy }) => severity === 'error' && !coveredBy).length
  const covered = findings.filter(({ coveredBy }) => coveredBy).length
  return [
    `Checked ${count(objects.length, 'object')} for ${applier}: ${count(errors, 'error')}, ${count(findings.length - errors - covered, 'warning')}.`,
    covered > 0 && `The remedies and steps cover ${count(covered, 'more finding')}.`,
    skippedFindings > 0 && `Skipped ${count(skippedFindings, 'finding')} as asked.`,
    skippedBlockers.length > 0 &&
      `\`up\` will still stop on ${skippedBlockers.join(', ')}, since skipping a rule counts only for \`check\`.`,
    skippedFiles > 0 && `Skipped ${count(skippedFiles, 'file')} with no manifest to apply.`,
    problems.length > 0 && `The check is incomplete: ${count(problems.length, 'problem')} with the input.`,
  ]
    .filter(Boolean)
    .join(' ')
}

/** Returns a finding's severity, or `notice` if a module covers it, since it then fails nothing. */
export function levelOf({ severity, coveredBy }: CheckFinding): Severity | 'notice' {
  return coveredBy ? 'notice' : severity
}

export function describeFix({ fix, coveredBy }: CheckFinding): string {
  return coveredBy ? `Nothing, as ${coveredBy} covers it.` : fix
}
