import type { ScanResult } from '../../commands/repair/scan.ts'
import { ANNOTATION_LIMIT, describeObject } from '../../objects/object.ts'
import type { Destination } from '../../repair/results.ts'
import { describeStuck } from '../../repair/stuck-applications.ts'
import { gapLines, notesOn, oneLine, sections } from './notes.ts'
import { count, type Paint, shareOfLimit, size, table } from './text.ts'

export function scanText(
  { objects, scanned, threshold, gaps, stuckApplications }: ScanResult,
  paint: Paint,
): string {
  const rows = objects.map((object) => [
    describeObject(object),
    size(object.lastAppliedBytes),
    shareOfLimit(object.annotationBytes),
    size(ANNOTATION_LIMIT - object.annotationBytes),
    ownerText(object) || object.managers.join(', ') || '-',
    object.target ? `hand over to ${object.target}` : 'strip only',
  ])
  const stripped = objects.filter(({ lastAppliedBytes }) => lastAppliedBytes === 0).length
  const found = `${objects.length - stripped || 'none'} with more than ${size(threshold)} of last-applied`
  const halfDone = stripped > 0 ? `, and ${stripped} stripped but still owned client-side` : ''
  return sections(
    table(['OBJECT', '>LAST-APPLIED', '>OF LIMIT', '>ROOM LEFT', 'OWNER', 'FIX WOULD'], rows, paint),
    notesOn(paint('yellow', 'Warning:'), objects, ({ warnings }) => warnings),
    stuckApplications.map((it) => `${paint('red', 'Stuck:')} ${oneLine(describeStuck(it))}`),
    gapLines(gaps, paint),
    [
      `Scanned ${count(scanned, 'object')}${gaps.length > 0 ? ', which is not all' : ''}: ${found}${halfDone}.`,
    ],
  )
}

export function ownerText({ applications, release }: Destination): string {
  const names = applications.map(({ namespace, name, mode }) => `Application ${namespace}/${name} (${mode})`)
  return names.join(', ') || (release ? `release ${release}` : '')
}
