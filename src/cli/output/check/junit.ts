import type { CheckFinding, CheckResult, Problem } from '../../../commands/check/result.ts'
import { describeSubject } from '../notes.ts'
import { printable } from '../text.ts'
import { describeFix, fileAndLine, levelOf, UNCHECKED } from './wording.ts'

/**
 * Formats a check as JUnit, with a test case for each problem, each finding and each clean object. A warning passes,
 * and shows as output.
 */
export function junitReport({ objects, findings, problems }: CheckResult): string {
  const keyOf = (about: CheckFinding | CheckResult['objects'][number]): string =>
    `${about.file}/${describeSubject(about)}`
  const faulted = new Set(findings.map(keyOf))
  const cases = [
    ...problems.map((problem) => {
      const error = element('error', { type: UNCHECKED, message: problem.message }, xml(problem.message))
      return testCase(problem, UNCHECKED, error)
    }),
    ...findings.map(findingCase),
    ...objects
      .filter((object) => !faulted.has(keyOf(object)))
      .map((object) => testCase(object, describeSubject(object), '')),
  ]
  const failures = findings.filter((finding) => levelOf(finding) === 'error').length
  const totals = { name: 'shipstep check', tests: cases.length, failures, errors: problems.length }
  const suite = element('testsuite', totals, `${cases.map((line) => `\n    ${line}`).join('')}\n  `)
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element('testsuites', totals, `\n  ${suite}\n`)}`
}

function findingCase(finding: CheckFinding): string {
  const { rule, message } = finding
  const [severity, fix] = [levelOf(finding), describeFix(finding)]
  const details = xml(`${severity}: ${message}\nFix: ${fix}`)
  const outcome =
    severity === 'error'
      ? element('failure', { type: rule, message }, details)
      : element('system-out', {}, details)
  return testCase(finding, `${rule} ${describeSubject(finding)}`.trimEnd(), outcome)
}

// GitLab shows only one of the cases that share a class and a name, so the class includes the line.
function testCase({ file, line }: Omit<Problem, 'message'>, name: string, outcome: string): string {
  return element(
    'testcase',
    { classname: fileAndLine({ file, line }) || 'project', name, file, line },
    outcome,
  )
}

function element(name: string, attributes: Record<string, string | number | null>, content: string): string {
  const pairs = Object.entries(attributes).map(([key, value]) =>
    value === null ? '' : ` ${key}="${xml(String(value))}"`,
  )
  return `<${name}${pairs.join('')}${content ? `>${content}</${name}>` : '/>'}`
}

function xml(text: string): string {
  return printable(text)
    .replace(/[\p{Surrogate}\uFFFE\uFFFF]/gu, '\uFFFD')
    .replace(/[<>&"\n\t]/g, (character) => `&#${character.charCodeAt(0)};`)
}
