import { isDeepStrictEqual } from 'node:util'
import { formatPath, locateField } from '../../objects/fields/field-path.ts'
import { isCrd } from '../../objects/kinds.ts'
import { isRecord } from '../../objects/object.ts'
import { couldBeMaskOf, MASKED, type Secrets } from '../../objects/secrets/secrets.ts'
import type { Change } from './change.ts'
import type { Difference } from './compare.ts'

/** A field's two values, as they may be shown. */
export interface Concealed extends Pick<Difference, 'before' | 'after'> {
  /** The new value has a part that is hidden only because a secret stands there in another state of the object. */
  isAfterHiddenByPlace: boolean
}

/**
 * Masks the secrets in a field by their values, and by their place: where one state of the object has a secret, so has
 * every other. That hides a value which nobody has told shipstep of, such as one that was rotated by hand.
 */
export function conceal({ id, previous, desired }: Change, field: Difference, secrets: Secrets): Concealed {
  // A schema has no place for a secret, and is large.
  const mask = (value: unknown): unknown =>
    isCrd(id) ? secrets.mask(value) : secrets.maskField(value, formatPath(field.path))
  const [before, after] = [mask(field.before), mask(field.after)]
  const isSimple = isCrd(id) || (field.before === undefined && !previous)
  const manifests = isSimple
    ? []
    : [previous, desired?.manifest].map((it) => mask(locateField(it, field.path)?.value))
  const states = isSimple ? [] : [before, after, ...manifests].map(linesIn)
  if (!states.flat().some((line) => line.includes(MASKED)))
    return { before, after, isAfterHiddenByPlace: false }

  // What no manifest has, somebody has typed, and may have put the secret in any form.
  const rendered = new Set(manifests.flatMap(linesIn))
  const isTyped = (line: string): boolean => desired !== undefined && !rendered.has(line)
  const hiddenAfter = mapLines(after, placeTakerIn(after, states))
  const takesPlace = placeTakerIn(before, states)
  return {
    before: mapLines(before, (line) => takesPlace(line) || isTyped(line)),
    after: hiddenAfter,
    isAfterHiddenByPlace: !isDeepStrictEqual(hiddenAfter, after),
  }
}

/** Whether a line of this value stands where another state has a secret that the value lacks. */
function placeTakerIn(value: unknown, states: string[][]): (line: string) => boolean {
  const own = linesIn(value)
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

/** Each with the key that it stands under. */
function linesIn(value: unknown): string[] {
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
