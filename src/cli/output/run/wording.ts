import type { RunReport } from '../../../deploy/report/report.ts'
import { describeObject } from '../../../objects/object.ts'
import type { FindingSummary } from '../../../plan/model/finding.ts'
import type { ChangeSummary, DriftSummary, ReleaseSummary } from '../../../plan/review/summary.ts'
import { shortValue } from '../../../plan/rules/wording.ts'
import { isHelmfileKey, VERIFY_KEY } from '../../../state/ledger/task-key.ts'
import { listOf } from '../../../util/text.ts'
import type { HealthView } from '../health.ts'
import { copyLine, subjectOf } from '../notes.ts'
import { count } from '../text.ts'

// What the text and the Markdown of a run's report both say. Each format escapes it in its own way.

export function sortedFindings({ findings, sync, spared, copies }: RunReport): {
  blockers: FindingSummary[]
  warnings: FindingSummary[]
  covered: string[]
} {
  const open = findings.filter(({ coveredBy }) => !coveredBy)
  // The hand-overs and the remarks tell of these, for many objects at once.
  const isToldElsewhere = ({ rule, kind }: FindingSummary): boolean =>
    rule === 'fields-at-risk' || (rule === 'not-previewed' && kind !== 'Release' && kind !== null)
  const waived = findings.filter(
    ({ coveredBy, remedy }) => coveredBy && (remedy === 'accept' || remedy === 'step'),
  )
  return {
    blockers: open.filter(({ severity }) => severity === 'error'),
    warnings: open.filter((finding) => finding.severity === 'warning' && !isToldElsewhere(finding)),
    covered: [
      ...spared.map((it) => `Spared: ${describeObject(it)} (${it.release}) is still in the cluster`),
      ...copies.map(copyLine),
      ...(sync?.remedies ?? []).map(
        (remedy) => `Remedy ${remedy.do}: ${describeObject(remedy)}: ${remedy.effect}`,
      ),
      ...(sync?.unmatchedRemedies ?? []).map(
        (it) =>
          `Remedy ${it.do}: ${describeObject(it)}: ${it.isIdle ? 'matches nothing, as its release has not changed' : 'matches nothing in this cluster'}`,
      ),
      ...waived.map(
        (it) =>
          `${it.remedy === 'accept' ? 'Accepted through' : 'Cleared by step'} ${it.coveredBy} [${it.rule}]: ${[subjectOf(it), it.message].filter(Boolean).join(': ')}`,
      ),
    ],
  }
}

function isForeseen({ dryRun, outcome }: RunReport): boolean {
  return dryRun || outcome === 'blocked' || outcome === 'planned'
}

/** Who makes the change. */
export function authorOf({ release, application, file, isSideEffect }: ChangeSummary): string {
  return application
    ? `Application ${application}`
    : (release ?? file ?? (isSideEffect ? 'a hook or a controller' : 'a step'))
}

export function removals(report: RunReport): { uninstalls: string[]; heading: string; objects: string[] } {
  const removed = report.changes.filter(({ action }) => action === 'delete' || action === 'recreate')
  const recreation = isForeseen(report) ? ', to be created again' : ', and created it again'
  const why = ({ action, kind, causedBy, application }: ChangeSummary): string => {
    if (action === 'recreate' && kind === 'Pod' && causedBy)
      return ', stuck unready at the abandoned revision'
    const cause =
      causedBy && describeObject(causedBy) !== `Application ${application}`
        ? `, because of ${describeObject(causedBy)}`
        : ''
    return `${action === 'recreate' ? recreation : ''}${cause}`
  }
  return {
    uninstalls: (report.sync?.releases ?? [])
      .filter(({ action }) => action === 'uninstall')
      .map(({ release }) => release),
    heading: `${isForeseen(report) ? 'Deletes' : 'Deleted'} ${count(removed.length, 'object')}:`,
    objects: removed.map((change) => `${describeObject(change)} (${authorOf(change)})${why(change)}`),
  }
}

export const DRIFT_HEADING = 'Drift in unchanged releases, which only `shipstep sync` takes back'

export function driftLines({ drift }: RunReport, shown: number): string[] {
  const described = ({ path, ...values }: DriftSummary['fields'][number]): string =>
    'after' in values
      ? `${path} (${shortValue(values.before)}, where the chart has ${shortValue(values.after)})`
      : path
  return drift.map(
    (it) =>
      `${describeObject(it)} (${it.release}) is ${it.state}${it.fields.length > 0 ? `: ${listOf(it.fields.map(described), shown)}` : ''}`,
  )
}

/** One line each: what comes first, what else runs, and what the plan cannot be sure of. */
export function remarks(report: RunReport, shown: number): string[] {
  const { sync, changes } = report
  const applications = report.releases.filter(({ application }) => application)
  if (!(sync || applications.length > 0) || !isForeseen(report)) return []
  const crds = changes.filter(
    (change) =>
      change.kind === 'CustomResourceDefinition' &&
      sync?.crds.includes(change.name) &&
      !change.application &&
      change.action !== 'delete',
  )
  const ofArgoCd = applications.flatMap(({ hooks = [], release }) =>
    hooks.map((hook) => ({ ...hook, release: `Application ${release}` })),
  )
  const [hooks = [], skippedHooks = []] = [
    [...(sync?.hooks ?? []), ...ofArgoCd],
    sync?.skippedHooks ?? [],
  ].map((list) => list.map(({ release, event, kind, name }) => `${kind} ${name} (${release}, ${event})`))
  const doubts = new Map<string, Set<string>>()
  const rejected = report.findings
    .filter(({ rule, coveredBy }) => rule === 'invalid-object' && !coveredBy)
    .map(subjectOf)
  const doubtful = changes.filter(
    (change) => !change.certain && !change.isReadOnly && !rejected.includes(describeObject(change)),
  )
  for (const it of [...(sync?.notPreviewed ?? []), ...doubtful])
    doubts.set(it.reason ?? '', (doubts.get(it.reason ?? '') ?? new Set<string>()).add(describeObject(it)))
  return [
    ...(crds.length > 0
      ? [
          `CRDs that will be applied first, from crds/: ${listOf(
            crds.map(({ name }) => name),
            shown,
          )}`,
        ]
      : []),
    ...(hooks.length > 0 ? [`Hooks that will run: ${listOf(hooks, shown)}`] : []),
    ...(skippedHooks.length > 0 ? [`Hooks that will not run: ${listOf(skippedHooks, shown)}`] : []),
    ...[...doubts].map(([reason, names]) => `Not certain, as ${reason}: ${listOf([...names], shown)}`),
    ...argoCdRemarks(report, applications, shown),
  ]
}

function argoCdRemarks({ sync }: RunReport, applications: ReleaseSummary[], shown: number): string[] {
  const branches = applications
    .flatMap(({ revisions = [] }) => revisions)
    .filter(({ targetRevision, revision }) => !revision.startsWith(targetRevision))
    .map(
      ({ repoURL, targetRevision, revision }) => `${targetRevision} of ${repoURL} at ${revision.slice(0, 7)}`,
    )
  return [
    ...(branches.length > 0 ? [`Rendered from ${listOf([...new Set(branches)], shown)}`] : []),
    ...(sync && applications.length > 0
      ? [
          "The gate does not see Argo CD's requests, and a rollback does not bring back the data that it prunes.",
        ]
      : []),
  ]
}

export function commandLines(report: RunReport): string[] {
  return isForeseen(report) ? (report.sync?.commands ?? []).map((command) => `Would run: ${command}`) : []
}

/** The changes whose fields are worth reading, and a line for the rest. */
export function foldedChanges({ changes }: RunReport): { shown: ChangeSummary[]; folded: string[] } {
  const shown = changes.filter(({ onlyVersionLabels }) => !onlyVersionLabels)
  const rest = changes.length - shown.length
  return {
    shown,
    folded: rest > 0 ? [`In ${count(rest, 'more object')}, only the labels that name a version change.`] : [],
  }
}

export function moduleAdvice(report: RunReport): string[] {
  const hasRemedy = sortedFindings(report).blockers.some(({ remedy }) => remedy)
  return hasRemedy && ['up', 'run'].includes(report.command)
    ? ['To write the remedies into an upgrade module instead, run `shipstep new VERSION --from-plan`.']
    : []
}

export function healthViewOf({ steps, outcome }: RunReport): HealthView {
  return {
    isVerification: steps.some(
      ({ key, status }) => key === VERIFY_KEY && (status === 'succeeded' || outcome === 'unhealthy'),
    ),
    hasFailed: outcome !== 'succeeded' && outcome !== 'partial',
  }
}

export function verdictOf(report: RunReport): string {
  const { outcome, health, rollback } = report
  const failing = health.filter(({ status, isOldDamage }) => status === 'failed' && !isOldDamage).length
  const caveat =
    failing > 0 && !healthViewOf(report).hasFailed
      ? ` But ${count(failing, 'object')} ${failing === 1 ? 'is' : 'are'} failing.`
      : ''
  if (!rollback) return `${resultOf(report)}${caveat}`
  if (outcome === 'rolled-back')
    return `The run failed. It has been rolled back, and that passed its verification.${standingOf(report, '\n')}`
  if (rollback.outcome === 'unhealthy')
    return `The run failed, and has been rolled back, but that is not healthy either: ${rollback.error}.`
  return rollback.runId
    ? `The run failed, and so did its rollback: ${rollback.error}`
    : `The run failed, and was NOT rolled back. ${rollback.error}.`
}

/** A project without modules has no use for a version. */
function standingOf({ version, command }: RunReport, separator: string): string {
  if (version) return `${separator}The deployed version is still ${version}.`
  return ['up', 'run'].includes(command) ? `${separator}No deployed version is on record.` : ''
}

export function neverRanText(version: string): string {
  return `Module ${version} has no run on record, and is not pending, as the cluster is past it. To run it, use \`shipstep run ${version}\`.`
}

function resultOf(report: RunReport): string {
  const { command, outcome, dryRun, from, to, version, records, blockers, remaining, changes, runId } = report
  if (outcome === 'up-to-date') {
    if (command === 'rollback') return 'The last upgrade or sync has already been rolled back. Nothing to do.'
    const skipped = report.neverRan.map((it) => ` ${neverRanText(it)}`)
    return version === to
      ? `Already at ${to}. Nothing to do. To apply changed values, run \`shipstep sync\`.${skipped.join('')}`
      : `The pre phase of ${to} is done. Nothing to do.${skipped.join('')}`
  }
  const left =
    remaining.length > 0
      ? ` ${to} is recorded, and its post steps run, once these releases are synced too: ${remaining.join(', ')}.`
      : ''
  const journey =
    command === 'run'
      ? `the run of ${to}`
      : command === 'plan'
        ? 'the Applications'
        : from === to
          ? `the ${command}`
          : `the ${command === 'up' ? 'upgrade' : command} from ${from} to ${to}`
  if (dryRun || !runId) {
    const found = `has ${count(changes.length, 'change')} and ${blockers.length > 0 ? count(blockers.length, 'blocker') : 'no blocker'}`
    const unfollowed = report.findings.filter(({ rule }) => rule === 'not-followed').length
    const caveat = unfollowed > 0 ? `, but has not followed ${count(unfollowed, 'Application')}` : ''
    const drifted =
      report.drift.length > 0 ? ` It leaves the drift of ${count(report.drift.length, 'object')} alone.` : ''
    return `The plan of ${journey} ${outcome === 'planned' || outcome === 'blocked' ? `${found}${caveat}` : 'is incomplete'}.${drifted} Nothing was written.${left}`
  }
  const standing = standingOf(report, ' ')
  const changed = `${count(changes.length, 'object')} changed`
  if (outcome === 'partial') return `Synced the selected releases: ${changed}.${standing}${left}`
  if (outcome === 'unhealthy')
    return command === 'rollback'
      ? `The rollback is done, but is not healthy: ${changed}.`
      : `The run is not healthy: ${changed}.${standing}`
  if (command === 'rollback')
    return outcome === 'succeeded'
      ? `Rolled back${from === to ? '' : ` from ${from} to ${to}`}: ${changed}.`
      : 'The rollback stopped early. Run it again to finish it.'
  if (outcome !== 'succeeded') return `The run stopped early.${standing}`
  if (command === 'sync') return `Synced: ${changed}.${standing}`
  const hasSynced = report.steps.some(({ key }) => isHelmfileKey(key))
  if (records === 'nothing') return `Ran ${to}${hasSynced ? '' : ', and deployed nothing'}.${standing}`
  if (records === 'pre') return `The pre phase of ${to} is done. Deploy, then run \`up --phase post\`.`
  if (from === to)
    return `Recorded ${to} as the deployed version.${hasSynced ? '' : ' This run deployed nothing.'}`
  return hasSynced
    ? `Upgraded from ${from} to ${to}.`
    : `Ran the steps from ${from} to ${to}, and recorded ${to}. This run deployed nothing, as it had no sync.`
}
