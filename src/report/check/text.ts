import type { CheckedObject, CheckResult, Finding, Problem } from '../../check/result.ts'
import { type Paint, printable, shareOfLimit, table } from '../text.ts'
import { objectOf, oneLine, placeOf, summaryOf, UNCHECKED } from './wording.ts'

const LARGEST_SHOWN = 5

export function textReport(result: CheckResult, paint: Paint): string {
  return [
    largestObjects(result.objects, paint),
    ...result.findings.map((finding) => describeFinding(finding, paint)),
    ...result.problems.map((problem) => describe(problem, paint('red', `error [${UNCHECKED}]`), paint)),
    [summaryOf(result)],
  ]
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n')
}

function largestObjects(objects: CheckedObject[], paint: Paint): string[] {
  if (objects.length === 0) return []
  const rows = objects
    .toSorted((a, b) => b.annotationBytes - a.annotationBytes)
    .slice(0, LARGEST_SHOWN)
    .map((object) => [
      oneLine(objectOf(object)),
      object.mode,
      object.annotationBytes.toLocaleString('en-US'),
      shareOfLimit(object.annotationBytes),
      object.headroom.toLocaleString('en-US'),
    ])
  return table(['LARGEST OBJECTS', 'APPLY', '>CLIENT-SIDE BYTES', '>OF LIMIT', '>HEADROOM'], rows, paint)
}

function describeFinding(finding: Finding, paint: Paint): string[] {
  const label = paint(
    finding.severity === 'error' ? 'red' : 'yellow',
    `${finding.severity} [${finding.rule}]`,
  )
  const [advice, ...toPaste] = printable(finding.fix).split('\n')
  return [
    ...describe(finding, `${label} ${oneLine(objectOf(finding))}`.trimEnd(), paint),
    `  Fix: ${advice}`,
    ...toPaste.map((line) => `    ${line}`),
  ]
}

function describe(problem: Problem, label: string, paint: Paint): string[] {
  const place = oneLine(placeOf(problem))
  const body = printable(problem.message).split('\n')
  return [place ? `${paint('bold', place)}: ${label}` : label, ...body.map((line) => `  ${line}`)]
}
