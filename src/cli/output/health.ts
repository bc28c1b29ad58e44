import type { VerifyReport } from '../../commands/verify.ts'
import { countByStatus, type HealthEntry } from '../../health/entry.ts'
import { describeObject } from '../../objects/object.ts'
import type { HealthStatus } from '../../objects/status.ts'
import { formatCount, listOf } from '../../util/text.ts'
import { indented, oneLine, sections } from './notes.ts'
import type { Paint } from './text.ts'

export interface HealthReport {
  health: HealthEntry[]
  healthGaps: string[]
}

export interface HealthView {
  /** The health comes from a verification. Otherwise it was read once, and only the problems are shown. */
  isVerification: boolean
  /** The run has failed, so an object that is still progressing may be the cause. */
  hasFailed: boolean
}

const MAX_DETAILED = 8
const MAX_SUMMARIZED = 5
const WIDTH = 100

/** Describes what has failed and why, then what is still progressing, then what is unknown. */
export function healthLines(
  { health, healthGaps }: HealthReport,
  { isVerification, hasFailed }: HealthView,
  paint: Paint,
): string[] {
  const withStatus = (status: HealthStatus): HealthEntry[] =>
    health.filter((it) => it.status === status && !it.isOldDamage)
  // List deletions first: a rollout is expected to take a while, and a deletion is not.
  const progressing = withStatus('progressing').sort(
    (one, other) => Number(other.isTerminating ?? false) - Number(one.isTerminating ?? false),
  )
  const isDetailed = (it: HealthEntry): boolean =>
    hasFailed && (withStatus('failed').length === 0 || it.isHook === true)
  const oldDamage = health.filter(({ isOldDamage }) => isOldDamage)
  return [
    ...detailedLines(paint('red', 'Failed:'), withStatus('failed')),
    ...detailedLines(paint('red', 'Not ready:'), progressing.filter(isDetailed)),
    ...summaryLines(
      'Still progressing:',
      progressing.filter((it) => !isDetailed(it)),
    ),
    ...summaryLines(
      `${paint('yellow', 'Warning:')} unhealthy before this run, and not changed by it:`,
      oldDamage,
    ),
    ...summaryLines(
      `${paint('yellow', 'Not rolled out,')} so the change is not proven:`,
      withStatus('not-rolled-out'),
    ),
    ...summaryLines(
      `${paint('yellow', 'Warning:')} no controller seems to have seen these:`,
      health.filter(({ isUnseen }) => isUnseen),
    ),
    ...(isVerification ? unknownLines(withStatus('unknown').filter(({ isUnseen }) => !isUnseen)) : []),
    ...healthGaps.map((gap) => `${paint('yellow', 'Incomplete:')} ${oneLine(gap)}`),
    ...(isVerification
      ? [
          `Health: ${tallyOfHealth(countByStatus(health))}${oldDamage.length > 0 ? `; ${oldDamage.length} of these from before` : ''}.`,
        ]
      : []),
  ]
}

export function verificationText(report: VerifyReport, paint: Paint): string {
  const hasFailed = report.outcome === 'unhealthy'
  const verdict = report.reason
    ? `The verification ${hasFailed ? 'failed' : 'is incomplete'}. ${oneLine(report.reason)}.`
    : 'The verification passed.'
  return sections(healthLines(report, { isVerification: true, hasFailed }, paint), [verdict])
}

export function tallyOfHealth(counts: Partial<Record<HealthStatus, number>>): string {
  const parts = Object.entries(counts).map(
    ([status, amount]) => `${formatCount(amount)} ${status.replaceAll('-', ' ')}`,
  )
  return parts.join(', ') || 'these releases have no object with a health of its own'
}

function detailedLines(label: string, entries: HealthEntry[]): string[] {
  return [
    ...entries
      .slice(0, MAX_DETAILED)
      .flatMap((it) => [
        `${label} ${oneLine(`${describeObject(it)}${it.release && `, of release ${it.release}`}`)}`,
        ...indented(it.message),
      ]),
    ...summaryLines(`${label} also these, for which -o json has the causes:`, entries.slice(MAX_DETAILED)),
  ]
}

function summaryLines(heading: string, entries: HealthEntry[]): string[] {
  const lines = entries.slice(0, MAX_SUMMARIZED).flatMap((it) => {
    const [name, summary] = [oneLine(describeObject(it)), firstLine(it)]
    return name.length + summary.length + 4 > WIDTH
      ? [`  ${name}:`, `    ${summary}`]
      : `  ${name}: ${summary}`
  })
  const rest = entries.length > MAX_SUMMARIZED ? [`  and ${entries.length - MAX_SUMMARIZED} more`] : []
  return entries.length > 0 ? [heading, ...lines, ...rest] : []
}

function unknownLines(entries: HealthEntry[]): string[] {
  return [...new Set(entries.map(firstLine))].flatMap((summary) => {
    const names = entries.filter((it) => firstLine(it) === summary).map(describeObject)
    return [`Not judged: ${oneLine(listOf(names, 1))}`, `  ${summary}`]
  })
}

function firstLine({ message }: HealthEntry): string {
  return oneLine(message.split('\n')[0] ?? '')
}
