import type { RunReport } from '../../../deploy/report/report.ts'
import type { ImageChange } from '../../../plan/diff/rollout.ts'
import type { ChangeSummary, ReleaseSummary } from '../../../plan/review/summary.ts'
import { formatCount, listOf } from '../../../util/text.ts'
import { oneLine } from '../notes.ts'
import { count } from '../text.ts'

// The table of releases, which the text and the Markdown share.

export const RELEASE_HEADINGS = ['RELEASE', 'ACTION', 'CHART', 'CHANGES', 'RESTARTS']
const LABELS_ONLY = 'labels only'
const ACTIONS = ['create', 'update', 'recreate', 'delete', 'keep'] as const

/**
 * Returns a row for each release that changes, and lines that sum up the rest. `width` is the room for the names of
 * workloads.
 */
export function releaseRows(
  { releases, changes, sync }: RunReport,
  width: number,
): { rows: string[][]; unchanged: string[] } {
  const changesOf = (summary: ReleaseSummary): ChangeSummary[] =>
    changes.filter((it) => rowLabel(it) === rowLabel(summary))
  const leftOut = new Set(
    sync?.releases.filter(({ action }) => action === 'skip').map(({ release }) => release),
  )
  const isUnchanged = (it: ReleaseSummary): boolean =>
    it.action === 'upgrade' && it.fromChart === it.toChart && changesOf(it).length === 0
  const isSkipped = (it: ReleaseSummary): boolean => it.action === 'skip' && changesOf(it).length === 0
  const listed = new Set(releases.map(rowLabel))
  const unlisted = changes.filter((it) => !listed.has(rowLabel(it)))
  const rows = [
    ...[...new Set(unlisted.map(rowLabel))].map((row) => [
      row,
      '-',
      '-',
      countActions(unlisted.filter((it) => rowLabel(it) === row)),
      '-',
    ]),
    ...releases
      .filter((it) => !isUnchanged(it) && !isSkipped(it))
      .map((it) => [
        rowLabel(it),
        it.action,
        chartText(it),
        countActions(changesOf(it)),
        namesWithin(
          it.restarts.map(({ name }) => name),
          width,
        ),
      ]),
  ]
  const line = (lead: string, some: ReleaseSummary[], noun = 'release'): string[] => {
    const names = listOf(
      some.map(({ release }) => release),
      width === Infinity ? width : 3,
    )
    return some.length > 0 ? [`${lead} ${count(some.length, noun)}: ${names}`] : []
  }
  return {
    rows: rows.map((row) => row.map(oneLine)),
    unchanged: [
      ...line(
        'No change in',
        releases.filter((it) => isUnchanged(it) && !it.application),
      ),
      ...line(
        'No change in',
        releases.filter((it) => isUnchanged(it) && it.application),
        'Application',
      ),
      ...line(
        'Skipped, with no change in',
        releases.filter(({ release, action }) => action === 'skip' && leftOut.has(release)),
      ),
      ...line(
        'The run did not come to',
        releases.filter((it) => isSkipped(it) && !leftOut.has(it.release)),
      ),
    ],
  }
}

function rowLabel({
  release,
  application,
  file,
  isSideEffect,
}: Pick<ChangeSummary, 'release' | 'application' | 'file' | 'isSideEffect'>): string {
  if (application) return `Application ${application}`
  return release ?? (file ? '(files)' : isSideEffect ? '(other)' : '(steps)')
}

export function chartText({ fromChart, toChart }: Pick<ReleaseSummary, 'fromChart' | 'toChart'>): string {
  return [...new Set([fromChart, toChart])].filter(Boolean).join(' -> ') || '-'
}

function countActions(changes: ChangeSummary[]): string {
  const amounts = [...ACTIONS, LABELS_ONLY].map((action) => ({
    action,
    amount: changes.filter((it) => (it.onlyVersionLabels ? LABELS_ONLY : it.action) === action).length,
  }))
  return (
    amounts
      .flatMap(({ action, amount }) => (amount > 0 ? `${formatCount(amount)} ${action}` : []))
      .join(', ') || '-'
  )
}

function namesWithin(names: string[], width: number): string {
  const fitting = names.filter((_, index) => index === 0 || listOf(names, index + 1).length <= width)
  return listOf(names, fitting.length) || '-'
}

/** Returns a line for each image that is replaced. Those with a new major version come first. */
export function imageLines({ releases }: RunReport): string[] {
  const majorOf = (image: string | null): string | undefined =>
    /:\D{0,1}(\d+)[^/]*$/.exec(image?.split('@')[0] ?? '')?.[1]
  const leap = ({ from, to }: ImageChange): number =>
    Math.abs(Number(majorOf(to)) - Number(majorOf(from))) || 0
  return releases
    .filter(({ action }) => action !== 'install' && action !== 'uninstall')
    .flatMap((it) => it.images.filter(({ to }) => to).map((image) => ({ release: rowLabel(it), ...image })))
    .sort((one, other) => Math.sign(leap(other)) - Math.sign(leap(one)))
    .map(({ release, from, to }) => `${from ? `${from} -> ${to}` : `${to} is new`} (${release})`)
}
