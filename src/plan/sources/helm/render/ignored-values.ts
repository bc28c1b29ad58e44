import {
  type ChartValues,
  chartValuesOf,
  guessNewKey,
  type IgnoredValue,
  possiblyIgnoredKeys,
  type ValuePath,
  withoutKeys,
} from '../../../../clients/helm/chart-values.ts'
import type { HelmRecord } from '../../../../clients/helm/record-format.ts'
import { lazy } from '../../../../util/lazy.ts'

/** Renders the same release with other values, or returns undefined if that fails. */
export type RenderWith = (values: unknown) => Promise<HelmRecord | undefined>

const MOST_RENDERS = 16
// Checksums are not compared, since a checksum of all values changes even with those that the chart ignores.
const CHECKSUM = /^'?[\da-f]{32,}'?$/

/** The values that the old chart knew, and without which the new one renders the same. */
export async function findIgnoredValues(
  record: HelmRecord,
  old: ChartValues,
  renderWith: RenderWith | undefined,
): Promise<IgnoredValue[]> {
  const next = chartValuesOf(record)
  const randomPlaces = lazy(async () => new Set(differences(record, await renderWith?.(record.config))))
  let renders = 0
  const untried: ValuePath[] = []
  // Usually all the keys are ignored, and one render shows it. Otherwise they are bisected.
  const ignoredOf = async (keys: ValuePath[]): Promise<ValuePath[]> => {
    if (keys.length === 0) return []
    if (!renderWith || ++renders > MOST_RENDERS) {
      untried.push(...keys)
      return []
    }
    const changed = differences(record, await renderWith(withoutKeys(record.config, keys)))
    const random = changed?.length ? await randomPlaces() : undefined
    if (changed?.every((place) => random?.has(place))) return keys
    const half = Math.ceil(keys.length / 2)
    return keys.length > 1
      ? [...(await ignoredOf(keys.slice(0, half))), ...(await ignoredOf(keys.slice(half)))]
      : []
  }
  const keys = await ignoredOf(possiblyIgnoredKeys(record.config, old, next))
  const described = (key: ValuePath): IgnoredValue => ({
    key: key.join('.'),
    nearest: guessNewKey(key, old, next)?.join('.'),
    isConfirmed: keys.includes(key),
  })
  // If no render is possible, a value is reported only if the new chart seems to have another key for it.
  return [...keys, ...untried].map(described).filter(({ nearest }) => renderWith || nearest)
}

/** Returns the positions of the words in which two renders differ, or undefined if their numbers of lines do. */
function differences(record: HelmRecord, other: HelmRecord | undefined): string[] | undefined {
  const [lines, others] = [linesOf(record), other && linesOf(other)]
  if (others?.length !== lines.length) return undefined
  return lines.flatMap((line, row) => {
    if (line === others[row]) return []
    const [words = [], otherWords = []] = [line, others[row]].map((it) => it?.split(/[\s",]/))
    if (words.length !== otherWords.length) return `${row}`
    return words.flatMap((word, column) =>
      word === otherWords[column] || CHECKSUM.test(word) ? [] : `${row}:${column}`,
    )
  })
}

function linesOf({ manifest, hooks }: HelmRecord): string[] {
  return [manifest, ...(hooks ?? []).map((hook) => hook.manifest)].join('\n').split('\n')
}
