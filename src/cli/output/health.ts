import { countByStatus, type HealthEntry } from '../../health/entry.ts'
import { describeObject } from '../../objects/object.ts'
import type { HealthStatus } from '../../objects/status.ts'
import { listOf, withCommas } from '../../util/text.ts'
import { indented, oneLine } from './notes.ts'
import type { Paint } from './text.ts'

export interface HealthReport {
  health: HealthEntry[]
  healthGaps: string[]
}

export interface HealthView {
  /** Otherwise it was one look, of which only what is amiss is told. */
  isVerification: boolean
  /** What is still progressing may be what has held things up. */
  hasFailed: boolean
}

const EXPLAINED = 8
const LISTED = 5
const WIDTH = 100

/** What has failed and why, then what is still under way, then what is not known. */
export function healthLines(
  { health, healthGaps }: HealthReport,
  { isVerification, hasFailed }: HealthView,
  paint: Paint,
): string[] {
  const having = (status: HealthStatus): HealthEntry[] =>
    health.filter((it) => it.status === status && !it.isOldDamage)
  // A rollout is expected to take a while, and a deletion is not.
  const progressing = having('progressing').sort(
    (one, other) => Number(isLeaving(other)) - Number(isLeaving(one)),
  )
  const isExplained = (it: HealthEntry): boolean =>
    hasFailed && (having('failed').length === 0 || it.message.startsWith('this hook'))
  const oldDamage = health.filter(({ isOldDamage }) => isOldDamage)
  return [
    ...explained(paint('red', 'Failed:'), having('failed')),
    ...explained(paint('red', 'Not ready:'), progressing.filter(isExplained)),
    ...listed(
      'Still progressing:',
      progressing.filter((it) => !isExplained(it)),
    ),
    ...listed(`${paint('yellow', 'Warning:')} unhealthy before this run, and not changed by it:`, oldDamage),
    ...listed(`${paint('yellow', 'Not rolled out,')} so the change is not proven:`, having('not-rolled-out')),
    ...(isVerification ? unknownLines(having('unknown')) : []),
    ...healthGaps.map((gap) => `${paint('yellow', 'Incomplete:')} ${oneLine(gap)}`),
    ...(isVerification
      ? [
          `Health: ${tallyOfHealth(countByStatus(health))}${oldDamage.length > 0 ? `; ${oldDamage.length} of these from before` : ''}.`,
        ]
      : []),
  ]
}

export function tallyOfHealth(counts: Partial<Record<HealthStatus, number>>): string {
  const parts = Object.entries(counts).map(
    ([status, amount]) => `${withCommas(amount)} ${status.replaceAll('-', ' ')}`,
  )
  return parts.join(', ') || 'these releases have no object with a health of its own'
}

function explained(label: string, entries: HealthEntry[]): string[] {
  return [
    ...entries
      .slice(0, EXPLAINED)
      .flatMap((it) => [
        `${label} ${oneLine(`${describeObject(it)}, of release ${it.release}`)}`,
        ...indented(it.message),
      ]),
    ...listed(`${label} also these, for which -o json has the causes:`, entries.slice(EXPLAINED)),
  ]
}

function listed(heading: string, entries: HealthEntry[]): string[] {
  const lines = entries.slice(0, LISTED).flatMap((it) => {
    const [name, summary] = [oneLine(describeObject(it)), summaryOf(it)]
    return name.length + summary.length + 4 > WIDTH
      ? [`  ${name}:`, `    ${summary}`]
      : `  ${name}: ${summary}`
  })
  const rest = entries.length > LISTED ? [`  and ${entries.length - LISTED} more`] : []
  return entries.length > 0 ? [heading, ...lines, ...rest] : []
}

function unknownLines(entries: HealthEntry[]): string[] {
  return [...new Set(entries.map(summaryOf))].flatMap((summary) => {
    const names = entries.filter((it) => summaryOf(it) === summary).map(describeObject)
    return [`Not judged: ${oneLine(listOf(names, 1))}`, `  ${summary}`]
  })
}

function summaryOf({ message }: HealthEntry): string {
  return oneLine(message.split('\n')[0] ?? '')
}

function isLeaving({ message }: HealthEntry): boolean {
  return message.startsWith('it is being deleted')
}
