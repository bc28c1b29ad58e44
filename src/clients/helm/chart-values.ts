import { isDeepStrictEqual } from 'node:util'
import { distance } from 'fastest-levenshtein'
import { ancestorsOf } from '../../objects/fields/field-set.ts'
import { isRecord } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import type { HelmRecord } from './record-format.ts'

export type ValuePath = readonly string[]

/** What a release's record tells of the values that its chart takes. */
export interface ChartValues {
  /** The chart's default values, with those of the enabled subcharts that Chart.yaml declares. */
  defaults: unknown
  /** The `.Values` paths that the top chart's templates mention, with dots. */
  named: Set<string>
  /** The subcharts that Chart.yaml declares, with the keys that turn each on. */
  switches: Map<string, ValuePath[]>
  /** The manifest that the chart has rendered. */
  manifest: string
}

export interface IgnoredValue {
  key: string
  nearest?: string
  /** A render without the value has confirmed that the chart ignores it. */
  isConfirmed: boolean
}

export function chartValuesOf({ chart, manifest }: HelmRecord): ChartValues {
  const templates = listAt(chart, ['templates'])
    .filter((file) => !textAt(file, ['name'])?.endsWith('NOTES.txt'))
    .map((file) => Buffer.from(textAt(file, ['data']) ?? '', 'base64').toString())
  const switches = listAt(chart, ['metadata', 'dependencies']).map((it): [string, ValuePath[]] => [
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

/**
 * Returns the given keys that the old chart used, and that the new one does not seem to. Only a render can confirm
 * that.
 */
export function possiblyIgnoredKeys(given: unknown, old: ChartValues, next: ChartValues): ValuePath[] {
  const isOff = (key: ValuePath): boolean => valueAt(given, key) === false
  // Values below a disabled feature or subchart have no effect anyway, so only its `enabled` key matters.
  const isIdle = (key: ValuePath): boolean =>
    (key.at(-1) !== 'enabled' && ancestorsOf(key).some((it) => isOff([...it, 'enabled']))) ||
    (old.switches.get(key[0] ?? '')?.some((it) => isOff(it) && it.join() !== key.join()) ?? false)
  const wasKnown = (key: ValuePath): boolean =>
    chartUsesKey(old, key) ||
    ancestorsOf(key).some(
      (it) => old.named.has(it.join('.')) && !hasValue(next.defaults, it) && !next.named.has(it.join('.')),
    ) ||
    isDroppedBySubchart(key, valueAt(given, key), old, next)
  // Many people copy a chart's whole values.yaml. A default of the old chart matters only if its successor has another.
  const isMereCopy = (key: ValuePath): boolean => {
    if (!isDeepStrictEqual(valueAt(given, key), valueAt(old.defaults, key))) return false
    const successor = guessNewKey(key, old, next)
    return !successor || isDeepStrictEqual(valueAt(given, key), valueAt(next.defaults, successor))
  }
  return leafPaths(given).filter(
    (key) =>
      valueAt(given, key) !== null &&
      !chartUsesKey(next, key) &&
      !isIdle(key) &&
      wasKnown(key) &&
      !isMereCopy(key),
  )
}

/**
 * Returns the keys of the stored values that the new ones lack. One that equals the new chart's default is no loss, nor
 * is one whose value has moved to a new key.
 */
export function droppedKeys(stored: unknown, { config, chart }: HelmRecord): string[] {
  const added = leafPaths(config).filter((key) => !hasValue(stored, key))
  // Many keys have a value such as `true` or 1, so those have moved only if the key's last word has too.
  const hasMoved = (key: ValuePath, value: unknown): boolean =>
    added.some(
      (it) =>
        isDeepStrictEqual(valueAt(config, it), value) &&
        (it.at(-1) === key.at(-1) || JSON.stringify(value).length > 'false'.length),
    )
  const isReplaced = (key: ValuePath): boolean =>
    hasValue(config, key) ||
    ancestorsOf(key).some((it) => hasValue(config, it) && !isRecord(valueAt(config, it)))
  return leafPaths(stored).flatMap((key) => {
    const value = valueAt(stored, key)
    const isIdle =
      isDeepStrictEqual(value, {}) || isDeepStrictEqual(value, valueAt(chart.values, key) ?? null)
    return isIdle || isReplaced(key) || hasMoved(key, value) ? [] : key.join('.')
  })
}

function chartUsesKey({ defaults, named }: ChartValues, key: ValuePath): boolean {
  // Any key is accepted below an empty map, and below a path that the templates use but the defaults lack.
  const isOpen = (prefix: ValuePath): boolean => {
    const value = valueAt(defaults, prefix)
    return value === undefined
      ? named.has(prefix.join('.'))
      : typeof value === 'object' && Object.keys(value ?? {}).length === 0
  }
  return hasValue(defaults, key) || named.has(key.join('.')) || ancestorsOf(key).some(isOpen)
}

/**
 * Whether the old manifest shows the value in a subchart's output and the new one does not. A record has no defaults
 * for a subchart that Chart.yaml does not declare.
 */
function isDroppedBySubchart(
  [subchart = '']: ValuePath,
  value: unknown,
  old: ChartValues,
  next: ChartValues,
): boolean {
  const outputOf = ({ manifest }: ChartValues): string =>
    manifest
      .split(/^# Source: /m)
      .filter((it) => it.split('/', 3)[1] === 'charts' && it.split('/', 3)[2] === subchart)
      .join()
  if (old.switches.has(subchart) || !['string', 'number'].includes(typeof value) || value === '') return false
  return outputOf(old).includes(String(value)) && !outputOf(next).includes(String(value))
}

/** Guesses the key's new name in the new chart: moved up or down, under a renamed parent, or respelt. */
export function guessNewKey(key: ValuePath, old: ChartValues, next: ChartValues): ValuePath | undefined {
  const endOf = (words: ValuePath): string => words.slice(words.at(-1) === 'enabled' ? -2 : -1).join()
  const isWithin = (short: ValuePath, long: ValuePath): boolean =>
    short.every((word) => long.includes(word)) && endOf(short) === endOf(long)
  const spelt = (words: ValuePath): string => words.join('').toLowerCase().replace(/[-_]/g, '')
  const isRenamed = (other: ValuePath): boolean => {
    const [at = 0, ...more] = [...key.keys()].filter((index) => key[index] !== other[index])
    if (other.length !== key.length || more.length > 0) return false
    const [word, otherWord] = [spelt(key.slice(at, at + 1)), spelt(other.slice(at, at + 1))]
    const isRespelt =
      distance(word, otherWord) <= Math.min(3, word.length / 3) ||
      otherWord.includes(word) ||
      word.includes(otherWord.replace(/s$/, ''))
    const isNewParent =
      !hasValue(next.defaults, key.slice(0, at + 1)) && !hasValue(old.defaults, other.slice(0, at + 1))
    return isRespelt || (at < key.length - 1 && isNewParent && key.at(-1) !== 'enabled')
  }
  // If the candidate is a map that accepts any key, the rest of the old key is appended to it.
  const continued = (other: ValuePath): ValuePath =>
    chartUsesKey(next, [...other, '?']) && key.includes(other.at(-1) ?? '')
      ? [...other, ...key.slice(key.indexOf(other.at(-1) ?? '') + 1)]
      : other
  return [...leafPaths(next.defaults), ...[...next.named].map((it) => it.split('.'))]
    .filter((other) => !chartUsesKey(old, other))
    .map(continued)
    .filter(
      (other) =>
        isWithin(key, other) || isWithin(other, key) || isRenamed(other) || spelt(other) === spelt(key),
    )
    .sort((one, other) => distance(spelt(one), spelt(key)) - distance(spelt(other), spelt(key)))[0]
}

export function withoutKeys(values: unknown, keys: ValuePath[]): unknown {
  if (!isRecord(values) || keys.length === 0) return values
  const entries = Object.entries(values).flatMap(([name, value]) => {
    const below = keys.filter(([first]) => first === name).map((key) => key.slice(1))
    return below.some(({ length }) => length === 0) ? [] : [[name, withoutKeys(value, below)]]
  })
  return Object.fromEntries(entries)
}

/** Lists the paths of all values. A list or an empty map counts as one value. */
function leafPaths(values: unknown, key: ValuePath = []): ValuePath[] {
  const entries = isRecord(values) ? Object.entries(values) : []
  if (entries.length === 0) return key.length > 0 ? [key] : []
  return entries.flatMap(([name, value]) => leafPaths(value, [...key, name]))
}

function hasValue(values: unknown, key: ValuePath): boolean {
  return valueAt(values, key) !== undefined
}
