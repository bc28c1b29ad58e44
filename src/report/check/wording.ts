import type { CheckResult, Finding, Problem } from '../../check/result.ts'
import { nameOf } from '../../objects/object.ts'
import { count, printable } from '../text.ts'

/** Stands where a rule's id would, for input that could not be checked. */
export const UNCHECKED = 'unchecked'

export function placeOf({ file, line }: Pick<Problem, 'file' | 'line'>): string {
  return [file, line].filter((part) => part !== null).join(':')
}

export function objectOf({ kind, namespace, name }: Pick<Finding, 'kind' | 'namespace' | 'name'>): string {
  return kind === null || name === null ? '' : nameOf({ kind, namespace: namespace ?? '', name })
}

/** A line break in a name must not start a line of its own, which a CI runner could take for a command. */
export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', '\\n')
}

export function summaryOf(result: CheckResult): string {
  const { applier, objects, findings, problems, skippedFiles, skippedFindings } = result
  const errors = findings.filter(({ severity }) => severity === 'error').length
  return [
    `Checked ${count(objects.length, 'object')} for ${applier}: ${count(errors, 'error')}, ${count(findings.length - errors, 'warning')}.`,
    skippedFindings > 0 && `Skipped ${count(skippedFindings, 'finding')} as asked.`,
    skippedFiles > 0 && `Skipped ${count(skippedFiles, 'file')} with no manifest.`,
    problems.length > 0 && `The check is incomplete: ${count(problems.length, 'problem')} with the input.`,
  ]
    .filter(Boolean)
    .join(' ')
}
