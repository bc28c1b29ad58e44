import { createHash } from 'node:crypto'
import { gzipSync } from 'node:zlib'
import { z } from 'zod'
import { type Resource, SECRETS } from '../../objects/kinds.ts'
import { listAt, textAt } from '../../objects/value-at.ts'
import { gunzipWhole } from '../../util/gzip.ts'
import { splitStoredManifest, withoutAmendments } from './record-edits.ts'

// The schema keeps unknown keys, so that a record can be edited and written back whole.
export const recordSchema = z.looseObject({
  manifest: z.string().default(''),
  apply_method: z.string().optional(),
  info: z.looseObject({ description: z.string().optional() }).optional(),
  config: z.unknown().optional(),
  hooks: z
    .array(
      z.looseObject({
        manifest: z.string(),
        path: z.string().default(''),
        events: z.array(z.string()).nullish(),
      }),
    )
    .nullish(),
  chart: z.looseObject({
    metadata: z.looseObject({ name: z.string(), version: z.string() }).partial().nullish(),
    values: z.unknown().optional(),
    files: z.array(z.looseObject({ name: z.string(), data: z.string().nullable() })).nullish(),
  }),
})

/** One revision of a release, as Helm stores it and as `--output=json` prints it. */
export type HelmRecord = z.infer<typeof recordSchema>

export type ChartId = Partial<Record<'name' | 'version' | 'home', string>>

export interface RecordSize {
  /** The record's size as it would be stored. Helm's own encoder has come out up to 1.4% larger. */
  bytes: number
  largest: { part: string; bytes: number }[]
}

export const RECORD_LIMIT = 1024 ** 2

/**
 * Decodes a stored release, or returns undefined if it is damaged. The parser's error is dropped, since it would quote
 * the release's values.
 */
export function decodeHelmRecord(value: string, storage: Resource): HelmRecord | undefined {
  try {
    const base64 = storage === SECRETS ? Buffer.from(value, 'base64').toString('latin1') : value
    return recordSchema.parse(JSON.parse(gunzipWhole(Buffer.from(base64, 'base64')).toString()))
  } catch {
    return undefined
  }
}

export function encodeHelmRecord(record: HelmRecord, storage: Resource): string {
  const base64 = pack(JSON.stringify(record), 9)
  return storage === SECRETS ? Buffer.from(base64).toString('base64') : base64
}

/**
 * Measures a record and its largest parts. It returns undefined if a quick compression shows that the record is far
 * below the limit.
 */
export function measureRecord(json: string, record: HelmRecord): RecordSize | undefined {
  if (json.length < RECORD_LIMIT / 2 || pack(json, 1).length < RECORD_LIMIT * 0.95) return undefined
  const parts: [string, unknown][] = [
    ['the rendered manifests', record.manifest],
    ['the values', record.config],
    ["the chart's templates", record.chart.templates],
    ...(record.chart.files ?? []).map(({ name, data }): [string, unknown] => [name, data]),
  ]
  const largest = parts
    .map(([part, content]) => ({ part, bytes: pack(JSON.stringify(content ?? ''), 6).length }))
    .sort((one, other) => other.bytes - one.bytes)
  return { bytes: pack(json, 9).length, largest: largest.slice(0, 3) }
}

function pack(text: string, level: number): string {
  return gzipSync(text, { level }).toString('base64')
}

/** Returns the release's hooks, without test hooks. */
export function deployHooksOf({ hooks }: HelmRecord): NonNullable<HelmRecord['hooks']> {
  return (hooks ?? []).filter(({ events }) => events?.some((event) => !event.startsWith('test')))
}

/**
 * Hashes the objects and hooks that a revision renders, without test hooks. Documents are trimmed and sorted, since
 * Helm's versions differ in both. The hash is never stored or shown.
 */
function hashRender(record: HelmRecord): string {
  const texts = [withoutAmendments(record.manifest), ...deployHooksOf(record).map((hook) => hook.manifest)]
  const documents = texts
    .flatMap(splitStoredManifest)
    .map((document) => document.replace(/^# Source: .*/, '').trim())
    .filter(Boolean)
  return createHash('sha256').update(documents.sort().join('\0')).digest('hex')
}

/** Hashes a revision twice: `renderHash` covers what it renders, and `contentHash` also its chart version and values. */
export function hashRecord(record: HelmRecord): { renderHash: string; contentHash: string } {
  const { config, chart } = record
  const renderHash = hashRender(record)
  const rest = [config ?? {}, chart.values ?? {}, chartOf(record), textAt(chart, ['metadata', 'appVersion'])]
  const contentHash = createHash('sha256').update(renderHash).update(JSON.stringify(rest)).digest('hex')
  return { renderHash, contentHash }
}

export function outlineOf({ hooks, chart: { metadata, values }, ...record }: HelmRecord): HelmRecord {
  return { ...record, manifest: '', info: { ...record.info, notes: '' }, chart: { metadata, values } }
}

export function chartOf({ chart }: HelmRecord): ChartId {
  return {
    name: chart.metadata?.name,
    version: chart.metadata?.version,
    home: textAt(chart, ['metadata', 'home']),
  }
}

/** Returns the inputs of a render that its record holds: the values, and the text of the top chart's files. */
export function sourceTextsOf({ name, namespace, config, chart }: HelmRecord): string[] {
  const files = ['templates', 'files'].flatMap((list) => listAt(chart, [list]))
  const textsIn = (value: unknown): string[] =>
    typeof value === 'object' && value ? Object.entries(value).flat().flatMap(textsIn) : [String(value)]
  return [
    ...textsIn([name, namespace, config, chart.values, chart.metadata]),
    ...files.map((file) => Buffer.from(textAt(file, ['data']) ?? '', 'base64').toString()),
  ]
}

/** Returns the files in the top chart's `crds/`. A record has none of its subcharts' files. */
export function crdFilesOf({ chart }: HelmRecord): { name: string; text: string }[] {
  return (chart.files ?? [])
    .filter(({ name }) => /^crds\/.*\.(ya?ml|json)$/i.test(name))
    .map(({ name, data }) => ({ name, text: Buffer.from(data ?? '', 'base64').toString() }))
}
