import { isDeepStrictEqual } from 'node:util'
import { distance } from 'fastest-levenshtein'
import { ancestorsOf } from '../../objects/fields/field-set.ts'
import { isRecord } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import type { HelmRecord } from './record-format.ts'

export type Key = readonly string[]

/** What a release's record tells of the values that its chart takes. */
export interface ChartValues {
  /** With those of the enabled subcharts that Chart.yaml declares. */
  defaults: unknown
  /** The keys that the top chart's templates spell out, with dots. */
  named: Set<string>
  /** The subcharts that Chart.yaml declares, with the keys that turn each on. */
  switches: Map<string, Key[]>
  /** What it has rendered. */
  manifest: string
}

export interface IgnoredValue {
  key: string
  nearest?: string
  /** A render without it has shown that. */
  isConfirmed: boolean
}

export function chartValuesOf({ chart, manifest }: HelmRecord): ChartValues {
  const templates = listAt(chart, ['templates'])
    .filter((file) => !textAt(file, ['name'])?.endsWith('NOTES.txt'))
    .map((file) => Buffer.from(textAt(file, ['data']) ?? '', 'base64').toString())
  const switches = listAt(chart, ['metadata', 'dependencies']).map((it): [string, Key[]] => [
    textAt(it, ['alias']) ?? textAt(it, ['name']) ?? '',
    [
      ...(textAt(it, ['condition'])?.split(',') ?? []).map((key) => key.trim().split('.')),
      ...listAt(it, ['tags']).map((tag) => ['tags', String(tag)]),
    ],
  ])
  return {
    defaults: chart.values,
    named: new Set(templates.flatMap((text) => text.match(/(?<=\.Values\.)\w+(\.\w+)*/g) ?? [])),
    switches: new Map(switches),
    manifest,
  }
}

/** The given keys that the old chart knew, and of which the new one shows no sign. Only a render can say more. */
export function suspectKeys(given: unknown, old: ChartValues, next: ChartValues): Key[] {
  const isOff = (key: Key): boolean => valueAt(given, key) === false
  // Of what is turned off, only the switch itself matters.
  const isIdle = (key: Key): boolean =>
    (key.at(-1) !== 'enabled' && ancestorsOf(key).some((it) => isOff([...it, 'enabled']))) ||
    (old.switches.get(key[0] ?? '')?.some((it) => isOff(it) && it.join() !== key.join()) ?? false)
  const wasKnown = (key: Key): boolean =>
    knows(old, key) ||
    ancestorsOf(key).some(
      (it) => old.named.has(it.join('.')) && !has(next.defaults, it) && !next.named.has(it.join('.')),
    ) ||
    leftItsSubchart(key, valueAt(given, key), old, next)
  // Many people copy a chart's whole values.yaml. A default of the old chart matters only if its successor has another.
  const isMereCopy = (key: Key): boolean => {
    if (!isDeepStrictEqual(valueAt(given, key), valueAt(old.defaults, key))) return false
    const successor = nearestKey(key, old, next)
    return !successor || isDeepStrictEqual(valueAt(given, key), valueAt(next.defaults, successor))
  }
  return leavesOf(given).filter(
    (key) =>
      valueAt(given, key) !== null && !knows(next, key) && !isIdle(key) && wasKnown(key) && !isMereCopy(key),
  )
}

function knows({ defaults, named }: ChartValues, key: Key): boolean {
  // An empty map stands for any key, and so does one that only the templates name.
  const isOpen = (prefix: Key): boolean => {
    const value = valueAt(defaults, prefix)
    return value === undefined
      ? named.has(prefix.join('.'))
      : typeof value === 'object' && Object.keys(value ?? {}).length === 0
  }
  return has(defaults, key) || named.has(key.join('.')) || ancestorsOf(key).some(isOpen)
}

/** A record has no defaults of a subchart that only lies in `charts/`. But its manifest shows that it took the value. */
function leftItsSubchart([subchart = '']: Key, value: unknown, old: ChartValues, next: ChartValues): boolean {
  const outputOf = ({ manifest }: ChartValues): string =>
    manifest
      .split(/^# Source: /m)
      .filter((it) => it.split('/', 3)[1] === 'charts' && it.split('/', 3)[2] === subchart)
      .join()
  if (old.switches.has(subchart) || !['string', 'number'].includes(typeof value) || value === '') return false
  return outputOf(old).includes(String(value)) && !outputOf(next).includes(String(value))
}

/** The new chart's key that this one has most likely become: moved up or down, under a renamed parent, or respelt. */
export function nearestKey(key: Key, old: ChartValues, next: ChartValues): Key | undefined {
  const endOf = (words: Key): string => words.slice(words.at(-1) === 'enabled' ? -2 : -1).join()
  const isWithin = (short: Key, long: Key): boolean =>
    short.every((word) => long.includes(word)) && endOf(short) === endOf(long)
  const spelt = (words: Key): string => words.join('').toLowerCase().replace(/[-_]/g, '')
  const isRenamed = (other: Key): boolean => {
    const [at = 0, ...more] = [...key.keys()].filter((index) => key[index] !== other[index])
    if (other.length !== key.length || more.length > 0) return false
    const [word, otherWord] = [spelt(key.slice(at, at + 1)), spelt(other.slice(at, at + 1))]
    const isRespelt =
      distance(word, otherWord) <= Math.min(3, word.length / 3) ||
      otherWord.includes(word) ||
      word.includes(otherWord.replace(/s$/, ''))
    const isNewParent =
      !has(next.defaults, key.slice(0, at + 1)) && !has(old.defaults, other.slice(0, at + 1))
    return isRespelt || (at < key.length - 1 && isNewParent && key.at(-1) !== 'enabled')
  }
  // In an empty map, the rest of the key stays as it is.
  const continued = (other: Key): Key =>
    knows(next, [...other, '?']) && key.includes(other.at(-1) ?? '')
      ? [...other, ...key.slice(key.indexOf(other.at(-1) ?? '') + 1)]
      : other
  return [...leavesOf(next.defaults), ...[...next.named].map((it) => it.split('.'))]
    .filter((other) => !knows(old, other))
    .map(continued)
    .filter(
      (other) =>
        isWithin(key, other) || isWithin(other, key) || isRenamed(other) || spelt(other) === spelt(key),
    )
    .sort((one, other) => distance(spelt(one), spelt(key)) - distance(spelt(other), spelt(key)))[0]
}

export function withoutKeys(values: unknown, keys: Key[]): unknown {
  if (!isRecord(values) || keys.length === 0) return values
  const entries = Object.entries(values).flatMap(([name, value]) => {
    const below = keys.filter(([first]) => first === name).map((key) => key.slice(1))
    return below.some(({ length }) => length === 0) ? [] : [[name, withoutKeys(value, below)]]
  })
  return Object.fromEntries(entries)
}

/** A list is one value, and so is an empty map. */
function leavesOf(values: unknown, key: Key = []): Key[] {
  const entries = isRecord(values) ? Object.entries(values) : []
  if (entries.length === 0) return key.length > 0 ? [key] : []
  return entries.flatMap(([name, value]) => leavesOf(value, [...key, name]))
}

function has(values: unknown, key: Key): boolean {
  return valueAt(values, key) !== undefined
}
