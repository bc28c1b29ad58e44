import { describeObject, type ObjectId } from '../../objects/object.ts'
import type { FindingSummary } from '../../plan/model/finding.ts'
import type { CopySummary } from '../../state/copies.ts'
import { type Paint, printable } from './text.ts'

const NAMES_SHOWN = 3

/** Joins blocks of lines, with an empty line between those that have any. */
export function sections(...blocks: string[][]): string {
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n')
}

export function indented(text: string, depth = 2): string[] {
  return printable(text)
    .split('\n')
    .map((line) => `${' '.repeat(depth)}${line}`)
}

/** Lists each note once, under the objects that it is about, since a thousand objects often share one. */
export function notesOn<T extends Omit<ObjectId, 'group'>>(
  label: string,
  objects: T[],
  notesOf: (object: T) => string[],
): string[] {
  const names = new Map<string, string[]>()
  for (const object of objects) {
    for (const note of notesOf(object)) {
      const list = names.get(note) ?? []
      list.push(describeObject(object))
      names.set(note, list)
    }
  }
  return [...names].flatMap(([note, list]) => {
    const more = list.length > NAMES_SHOWN ? ` and ${list.length - NAMES_SHOWN} more` : ''
    return [`${label} ${oneLine(list.slice(0, NAMES_SHOWN).join(', '))}${more}`, ...indented(note)]
  })
}

export function gapLines(gaps: string[], paint: Paint): string[] {
  return gaps.map((gap) => `${paint('red', 'Incomplete:')} ${printable(gap)}`)
}

/** Formats a finding's fix, which is a sentence followed by any lines to paste. */
export function fixLines(fix: string): string[] {
  const [advice, ...toPaste] = fix.split('\n')
  return [...indented(`Fix: ${advice}`), ...toPaste.flatMap((line) => indented(line, 4))]
}

export function describeSubject({
  kind,
  namespace,
  name,
}: Pick<FindingSummary, 'kind' | 'namespace' | 'name'>): string {
  return kind === null || name === null ? '' : describeObject({ kind, namespace: namespace ?? '', name })
}

/** Escapes line breaks, since a CI runner could take a line that a name has started for a command. */
export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', '\\n')
}

export function findingLines(
  label: string,
  style: Parameters<Paint>[0],
  findings: FindingSummary[],
  paint: Paint,
): string[] {
  // A fix that several findings in a row share is printed once, after the last.
  const hasOwnFix = ({ fix, coveredBy }: FindingSummary, index: number): boolean =>
    !coveredBy && fix !== findings[index + 1]?.fix
  return findings.flatMap((finding, index) => [
    `${paint(style, `${label} [${finding.rule}]`)} ${oneLine(describeSubject(finding))}`.trimEnd(),
    ...indented(finding.message),
    ...(hasOwnFix(finding, index) ? fixLines(finding.fix) : []),
  ])
}

export function copyLine({ namespace, name, of }: CopySummary): string {
  return `Secret ${namespace}/${name} has the old values of ${describeObject({ ...of, namespace })}`
}
