import type { RunReport, StepReport } from '../run/report.ts'
import type { SyncPlan } from '../sync/sync.ts'
import { formatDuration } from '../units.ts'
import { blockerLines, indented, notesOn, sections } from './notes.ts'
import { repairSections, undoLines } from './repairs.ts'
import { count, type Paint, table } from './text.ts'

const STATUS_WORDS: Partial<Record<StepReport['status'], string>> = {
  done: 'done earlier',
  'not-previewed': 'would run (not previewable)',
}

export function runText(report: RunReport, paint: Paint): string {
  // After a sync the repairs are refused by `restore`, as the objects have been applied since.
  const isUndoable = !report.steps.some(
    ({ key, status }) => key.includes('/sync/helmfile') && status === 'succeeded',
  )
  return sections(
    ...repairSections(report.repairs, paint),
    report.sync ? syncLines(report.sync, report.dryRun, paint) : [],
    stepTable(report.steps, paint),
    blockerLines(report.blockers, paint),
    [verdict(report), ...(isUndoable ? undoLines(report.runId, report.repairs) : [])],
  )
}

export function stepTable(steps: StepReport[], paint: Paint): string[] {
  const rows = steps.map(({ key, status, startedAt, finishedAt, note }) => [
    key,
    startedAt && finishedAt ? formatDuration(Date.parse(finishedAt) - Date.parse(startedAt)) : '-',
    `${STATUS_WORDS[status] ?? status}${note ? `: ${note}` : ''}`,
  ])
  return table(['STEP', '>TIME', 'STATUS'], rows, paint)
}

function syncLines(plan: SyncPlan, dryRun: boolean, paint: Paint): string[] {
  const { helmVersion, serverSide, releases, crds, commands, previewed, notPreviewed } = plan
  const mode = serverSide ? 'server-side' : 'client-side, so only crds/ are previewed'
  const lines = [
    ...crds.map((name) => `apply crds/ ${name}`),
    ...releases.map(
      ({ release, action }) => `${action === 'uninstall' ? 'UNINSTALL' : action} release ${release}`,
    ),
    ...(dryRun ? commands.map((command) => `$ ${command}`) : []),
  ]
  return [
    `${paint('bold', 'Sync')} with Helm ${helmVersion}, ${mode} (${count(previewed, 'object')} previewed):`,
    ...indented(lines.join('\n')),
    ...notesOn(paint('yellow', 'Not previewed:'), notPreviewed, ({ reason }) => [reason]),
  ]
}

function verdict({ outcome, dryRun, from, to, version, records, blockers }: RunReport): string {
  if (outcome === 'up-to-date')
    return version === to
      ? `Already at ${to}. Nothing to do.`
      : `The pre phase of ${to} is done. Nothing to do.`
  if (dryRun) {
    const found = blockers.length > 0 ? `found ${count(blockers.length, 'blocker')}` : 'found no blocker'
    const journey = records === 'nothing' ? `of ${to}` : `from ${from} to ${to}`
    return `The dry run ${journey} ${outcome === 'planned' || outcome === 'blocked' ? found : 'did not finish'}. Nothing was written.`
  }
  const standing = version ? `The deployed version is still ${version}.` : 'No deployed version is on record.'
  if (outcome !== 'succeeded') return `The run stopped early. ${standing}`
  if (records === 'nothing') return `Ran ${to}. ${standing}`
  if (records === 'pre') return `The pre phase of ${to} is done. Deploy, then run \`up --phase post\`.`
  return from === to ? `Recorded ${to} as the deployed version.` : `Upgraded from ${from} to ${to}.`
}
