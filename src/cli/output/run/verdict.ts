import { neverRanText } from '../../../commands/pending-work.ts'
import type { RunReport } from '../../../deploy/report/report.ts'
import { isHelmfileKey } from '../../../state/ledger/task-key.ts'
import { count } from '../text.ts'
import { healthViewOf } from './wording.ts'

// The last line of a run's report, which says how it ended.

const NOT_ALL_BACK = 'not everything has come back. See what is not undone, above.'

export function verdictText(report: RunReport): string {
  const { outcome, health, rollback } = report
  if (rollback) {
    return outcome === 'rolled-back'
      ? `The run failed. It has been rolled back, and that passed its verification.${deployedVersionNote(report, '\n')}`
      : failedRollbackText(rollback)
  }
  const failing = health.filter(({ status, isOldDamage }) => status === 'failed' && !isOldDamage).length
  if (failing === 0 || healthViewOf(report).hasFailed) return outcomeText(report)
  return `${outcomeText(report)} But ${count(failing, 'object')} ${failing === 1 ? 'is' : 'are'} failing.`
}

function failedRollbackText({ outcome, runId, error }: NonNullable<RunReport['rollback']>): string {
  if (outcome === 'partial') return `The run failed, and has been rolled back, but ${NOT_ALL_BACK}`
  if (outcome === 'unhealthy')
    return `The run failed, and has been rolled back, but that is not healthy either: ${error}.`
  return runId
    ? `The run failed, and so did its rollback: ${error}`
    : `The run failed, and was NOT rolled back. ${error}.`
}

function outcomeText(report: RunReport): string {
  const { command, outcome, dryRun, runId } = report
  if (outcome === 'up-to-date') return nothingToDoText(report)
  if (dryRun || !runId) return planText(report)
  if (command === 'rollback') return rollbackText(report)

  const version = deployedVersionNote(report, ' ')
  if (outcome === 'partial')
    return `Synced the selected releases: ${changeCount(report)}.${version}${remainingNote(report)}`
  if (outcome === 'unhealthy') return `The run is not healthy: ${changeCount(report)}.${version}`
  if (outcome !== 'succeeded') return `The run stopped early.${version}`
  return command === 'sync' ? `Synced: ${changeCount(report)}.${version}` : upgradeText(report)
}

function nothingToDoText({ command, version, to, neverRan }: RunReport): string {
  if (command === 'rollback') return 'That deploy has already been rolled back. Nothing to do.'
  const text =
    version === to
      ? `Already at ${to}. Nothing to do. To apply changed values, run \`shipstep sync\`.`
      : `The pre phase of ${to} is done. Nothing to do.`
  return [text, ...neverRan.map(neverRanText)].join(' ')
}

function planText(report: RunReport): string {
  const { outcome, changes, blockers, findings, drift } = report
  const unfollowed = findings.filter(({ rule }) => rule === 'not-followed').length
  const found = `has ${count(changes.length, 'change')} and ${blockers.length > 0 ? count(blockers.length, 'blocker') : 'no blocker'}`
  const caveat = unfollowed > 0 ? `, but has not followed ${count(unfollowed, 'Application')}` : ''
  const result = outcome === 'planned' || outcome === 'blocked' ? `${found}${caveat}` : 'is incomplete'
  const drifted = drift.length > 0 ? ` It leaves the drift of ${count(drift.length, 'object')} alone.` : ''
  return `The plan of ${plannedWork(report)} ${result}.${drifted} Nothing was written.${remainingNote(report)}`
}

function plannedWork({ command, from, to }: RunReport): string {
  if (command === 'run') return `the run of ${to}`
  if (command === 'plan') return 'the Applications'
  if (from === to) return `the ${command}`
  return `the ${command === 'up' ? 'upgrade' : command} from ${from} to ${to}`
}

function rollbackText(report: RunReport): string {
  const { outcome, from, to } = report
  if (outcome === 'unhealthy') return `The rollback is done, but is not healthy: ${changeCount(report)}.`
  const done = `Rolled back${from === to ? '' : ` from ${from} to ${to}`}: ${changeCount(report)}`
  if (outcome === 'partial') return `${done}, but ${NOT_ALL_BACK}`
  return outcome === 'succeeded' ? `${done}.` : 'The rollback stopped early. Run it again to finish it.'
}

/** Describes an `up` or a `run` that has succeeded. */
function upgradeText(report: RunReport): string {
  const { from, to, records, steps } = report
  const hasSynced =
    steps.some(({ key }) => isHelmfileKey(key)) || report.changes.some(({ release }) => release)
  if (records === 'nothing')
    return `Ran ${to}${hasSynced ? '' : ', and deployed nothing'}.${deployedVersionNote(report, ' ')}`
  if (records === 'pre') return `The pre phase of ${to} is done. Deploy, then run \`up --phase post\`.`
  if (from === to)
    return `Recorded ${to} as the deployed version.${hasSynced ? '' : ' This run deployed nothing.'}`
  return hasSynced
    ? `Upgraded from ${from} to ${to}.`
    : `Ran the steps from ${from} to ${to}, and recorded ${to}. This run deployed nothing, as it had no sync.`
}

function changeCount({ changes }: RunReport): string {
  return `${count(changes.length, 'object')} changed`
}

function remainingNote({ remaining, to }: RunReport): string {
  if (remaining.length === 0) return ''
  return ` ${to} is recorded, and its post steps run, once these releases are synced too: ${remaining.join(', ')}.`
}

/** Says which version is still deployed. If there is none, only the commands that run modules mention it. */
function deployedVersionNote({ version, command }: RunReport, separator: string): string {
  if (version) return `${separator}The deployed version is still ${version}.`
  return ['up', 'run'].includes(command) ? `${separator}No deployed version is on record.` : ''
}
