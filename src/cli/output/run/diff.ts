import { isDeepStrictEqual } from 'node:util'
import { structuredPatch } from 'diff'
import { stringify } from 'yaml'
import type { CrdVersion } from '../../../objects/crd.ts'
import { describeObject, isRecord } from '../../../objects/object.ts'
import { lostProperties } from '../../../objects/schema.ts'
import { MASKED } from '../../../objects/secrets/secrets.ts'
import type { ChangeSummary, FieldSummary } from '../../../plan/review/summary.ts'
import { formatCount, listOf } from '../../../util/text.ts'
import { oneLine } from '../notes.ts'
import { count } from '../text.ts'
import { describeAuthor } from './wording.ts'

const SHORT_VALUE = 100
const LARGE_CRD = 4000
// Beyond this many differing lines a diff takes long, and nobody reads it.
const MAX_EDITS = 2000

/** Formats one change as lines that start with `#`, `+`, `-` or a space. No text from the cluster starts a line. */
export function diffLines(change: ChangeSummary): string[] {
  const { action, certain, reason, fields } = change
  const heading = `# ${action} ${describeObject(change)} (${describeAuthor(change)})${certain ? '' : `, not certain: ${reason}`}`
  return [heading, ...fields.flatMap((field) => fieldLines(change, field))].map(oneLine)
}

function fieldLines({ kind }: ChangeSummary, field: FieldSummary): string[] {
  const { path, volatile, before, after } = field
  const note = volatile ? ' (differs at each render)' : ''
  if (!('after' in field)) return [`  ${path}: (hidden)${note}`]
  const old = textOf(before)
  const next = textOf(after)
  if (
    kind === 'CustomResourceDefinition' &&
    path === '.spec.versions' &&
    old.length + next.length > LARGE_CRD
  )
    return [`  ${path}:`, ...versionLines((before ?? []) as CrdVersion[], (after ?? []) as CrdVersion[])]
  if (volatile) return [`  ${path}:${note}`]
  if (old === next && old.includes(MASKED)) return [`  ${path}: (hidden)`]

  const isShort = [old, next].every((text) => text.length <= SHORT_VALUE && !text.includes('\n'))
  if (!isShort || [before, after].some(isRecord)) return hunkLines(path, old, next)
  const line = (sign: string, value: unknown): string[] =>
    value === null ? [] : [`${sign} ${path}: ${JSON.stringify(value)}`]
  return [...line('-', before), ...line('+', after)]
}

/** Formats the change of a long value as the hunks of a unified diff. */
function hunkLines(path: string, old: string, next: string): string[] {
  const withNewline = (text: string): string => text && `${text}\n`
  const patch = structuredPatch('', '', withNewline(old), withNewline(next), '', '', {
    context: 2,
    maxEditLength: MAX_EDITS,
  })
  if (!patch)
    return [
      `  ${path}: ${count(old.split('\n').length, 'line')} become ${formatCount(next.split('\n').length)}; -o json has both`,
    ]
  const hunks = patch.hunks.map(({ lines }) => lines.map((line) => `${line[0]}   ${line.slice(1)}`))
  return [`  ${path}:`, ...hunks.flatMap((lines, index) => (index > 0 ? ['    ...', ...lines] : lines))]
}

function textOf(value: unknown): string {
  if (value === null) return ''
  return typeof value === 'string'
    ? value
    : stringify(value, { lineWidth: 0, aliasDuplicateObjects: false }).trimEnd()
}

/** Sums up the change of a large CRD as the fields that each version gains and loses. */
function versionLines(before: CrdVersion[], after: CrdVersion[]): string[] {
  const state = ({ served, storage }: CrdVersion): string =>
    `${served ? 'served' : 'not served'}${storage ? ', stored' : ''}`
  return [...new Set([...before, ...after].map(({ name }) => name))].flatMap((name) => {
    const [old, next] = [before, after].map((versions) => versions.find((version) => version.name === name))
    if (!old || !next) return [`${next ? '+' : '-'}   ${name} (${state(next ?? old ?? { name })})`]
    if (isDeepStrictEqual(old, next)) return []
    const [oldSchema, nextSchema] = [old.schema?.openAPIV3Schema ?? {}, next.schema?.openAPIV3Schema ?? {}]
    const [lost, gained] = [lostProperties(oldSchema, nextSchema), lostProperties(nextSchema, oldSchema)]
    const properties = (sign: string, paths: string[]): string[] =>
      paths.length > 0 ? [`${sign}     ${listOf(paths, 5)}`] : []
    const states = state(old) === state(next) ? state(next) : `was ${state(old)}; now ${state(next)}`
    return [
      `    ${name} (${states}): ${count(gained.length, 'field')} added, ${formatCount(lost.length)} removed; other edits are folded`,
      ...properties('+', gained),
      ...properties('-', lost),
    ]
  })
}
