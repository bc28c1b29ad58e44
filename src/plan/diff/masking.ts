import { isDeepStrictEqual } from 'node:util'
import type { Difference } from '../../objects/compare.ts'
import { formatPath, locateField } from '../../objects/fields/field-path.ts'
import { isCrd } from '../../objects/kinds.ts'
import { isRecord } from '../../objects/object.ts'
import { couldBeMaskOf, MASKED, type Secrets } from '../../objects/secrets/secrets.ts'
import type { Change } from '../model/change.ts'

/** A field's two values, as they may be shown. */
export interface MaskedDifference extends Pick<Difference, 'before' | 'after'> {
  /** Part of the new value is masked only because another version of the object has a secret at that position. */
  isAfterHiddenByPlace: boolean
}

/**
 * Masks the secrets in a field's old and new value. A line is also masked if another version of the object has a
 * secret at its position, which hides a value that shipstep does not know, such as one rotated by hand.
 */
export function maskDifference(
  { id, previous, desired }: Change,
  field: Difference,
  secrets: Secrets,
): MaskedDifference {
  // A CRD's schema is large and holds no short secrets, so the cheaper mask will do.
  const mask = (value: unknown): unknown =>
    isCrd(id) ? secrets.mask(value) : secrets.maskField(value, formatPath(field.path))
  const [before, after] = [mask(field.before), mask(field.after)]
  const isSimple = isCrd(id) || (field.before === undefined && !previous)
  const manifests = isSimple
    ? []
    : [previous, desired?.manifest].map((it) => mask(locateField(it, field.path)?.value))
  const states = isSimple ? [] : [before, after, ...manifests].map(keyedLines)
  if (!states.flat().some((line) => line.includes(MASKED)))
    return { before, after, isAfterHiddenByPlace: false }

  // A line that is in no manifest was typed by somebody, and may hold the secret in any encoding.
  const rendered = new Set(manifests.flatMap(keyedLines))
  const isTyped = (line: string): boolean => desired !== undefined && !rendered.has(line)
  const hiddenAfter = mapLines(after, secretPositionTest(after, states))
  const takesPlace = secretPositionTest(before, states)
  return {
    before: mapLines(before, (line) => takesPlace(line) || isTyped(line)),
    after: hiddenAfter,
    isAfterHiddenByPlace: !isDeepStrictEqual(hiddenAfter, after),
  }
}

/** Returns a test for the lines of `value` that stand where another version of the object has a masked secret. */
function secretPositionTest(value: unknown, states: string[][]): (line: string) => boolean {
  const own = keyedLines(value)
  const count = (lines: string[], line: string): number => lines.filter((it) => it === line).length
  const vacancies = states.map((lines) => ({
    known: new Set(lines),
    patterns: lines.filter((it) => it.includes(MASKED) && count(own, it) < count(lines, it)),
  }))
  return (line) =>
    vacancies.some(
      ({ known, patterns }) => !known.has(line) && patterns.some((it) => couldBeMaskOf(it, line)),
    )
}

/** Lists the lines of all strings in a value, each prefixed with its key. */
function keyedLines(value: unknown): string[] {
  const lines: string[] = []
  mapLines(value, (line) => void lines.push(line))
  return lines
}

function mapLines(value: unknown, isHidden: (line: string) => boolean | undefined, key = ''): unknown {
  if (value === undefined || value === null) return value
  if (Array.isArray(value)) return value.map((item) => mapLines(item, isHidden, key))
  if (isRecord(value))
    return Object.fromEntries(
      Object.entries(value).map(([name, child]) => [name, mapLines(child, isHidden, name)]),
    )
  const hides = (line: string): boolean | undefined => isHidden(`${key}: ${line.trim()}`)
  if (typeof value !== 'string') return hides(String(value)) ? MASKED : value
  return value.replace(/\S.*/g, (line) => (hides(line) ? MASKED : line))
}
