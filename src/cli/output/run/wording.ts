import type { RunReport } from '../../../deploy/report/report.ts'
import { describeObject } from '../../../objects/object.ts'
import type { FindingSummary } from '../../../plan/model/finding.ts'
import type { ChangeSummary, DriftSummary, ReleaseSummary } from '../../../plan/review/summary.ts'
import { shortValue } from '../../../plan/rules/wording.ts'
import { VERIFY_KEY } from '../../../state/ledger/task-key.ts'
import { listOf } from '../../../util/text.ts'
import type { HealthView } from '../health.ts'
import { copyLine, describeSubject } from '../notes.ts'
import { count } from '../text.ts'

// The parts of a run's report that the text and the Markdown share. Each format escapes them in its own way.

export function groupFindings({ findings, blockers, sync, spared, copies }: RunReport): {
  blockers: FindingSummary[]
  warnings: FindingSummary[]
  covered: string[]
} {
  const open = findings.filter(({ coveredBy }) => !coveredBy)
  const blocking = new Set(blockers.map(({ rule, message }) => `${rule} ${message}`))
  const blocks = ({ rule, message }: FindingSummary): boolean => blocking.has(`${rule} ${message}`)
  // These warnings are left out, since the repairs and the remarks report them for many objects at once.
  const isReportedElsewhere = ({ rule, kind }: FindingSummary): boolean =>
    rule === 'fields-at-risk' || (rule === 'not-previewed' && kind !== 'Release' && kind !== null)
  const waived = findings.filter(
    ({ coveredBy, remedy }) => coveredBy && (remedy === 'accept' || remedy === 'step'),
  )
  return {
    blockers: open.filter(blocks),
    warnings: open.filter((finding) => !blocks(finding) && !isReportedElsewhere(finding)),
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
          `${it.remedy === 'accept' ? 'Accepted through' : 'Cleared by step'} ${it.coveredBy} [${it.rule}]: ${[describeSubject(it), it.message].filter(Boolean).join(': ')}`,
      ),
    ],
  }
}

/** Whether the report describes what would happen, rather than what has. */
function isPlanOnly({ dryRun, outcome }: RunReport): boolean {
  return dryRun || outcome === 'blocked' || outcome === 'planned'
}

/** Names the release, Application, file or step that makes a change. */
export function describeAuthor({ release, application, file, isSideEffect }: ChangeSummary): string {
  return application
    ? `Application ${application}`
    : (release ?? file ?? (isSideEffect ? 'a hook or a controller' : 'a step'))
}

export function describeDeletions(report: RunReport): {
  uninstalls: string[]
  heading: string
  objects: string[]
} {
  const removed = report.changes.filter(({ action }) => action === 'delete' || action === 'recreate')
  const recreation = isPlanOnly(report) ? ', to be created again' : ', and created it again'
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
    heading: `${isPlanOnly(report) ? 'Deletes' : 'Deleted'} ${count(removed.length, 'object')}:`,
    objects: removed.map((change) => `${describeObject(change)} (${describeAuthor(change)})${why(change)}`),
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

/** Returns a plan's side notes, one line each: the CRDs that come first, the hooks, and what is not certain. */
export function planNotes(report: RunReport, shown: number): string[] {
  const { sync, changes } = report
  const applications = report.releases.filter(({ application }) => application)
  if (!(sync || applications.length > 0) || !isPlanOnly(report)) return []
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
  const checks = report.checks.map(({ name, command }) => `${name} (${command})`)
  const doubts = new Map<string, Set<string>>()
  const rejected = report.findings
    .filter(({ rule, coveredBy }) => rule === 'invalid-object' && !coveredBy)
    .map(describeSubject)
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
    ...(checks.length > 0 ? [`Checks that will run: ${listOf(checks, shown)}`] : []),
    ...[...doubts].map(([reason, names]) => `Not certain, as ${reason}: ${listOf([...names], shown)}`),
    ...argoCdNotes(report, applications, shown),
  ]
}

function argoCdNotes({ sync }: RunReport, applications: ReleaseSummary[], shown: number): string[] {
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
  return isPlanOnly(report) ? (report.sync?.commands ?? []).map((command) => `Would run: ${command}`) : []
}

/** Separates the changes whose fields are worth reading from those of version labels, which get one line. */
export function foldLabelChanges({ changes }: RunReport): { shown: ChangeSummary[]; folded: string[] } {
  const shown = changes.filter(({ onlyVersionLabels }) => !onlyVersionLabels)
  const rest = changes.length - shown.length
  return {
    shown,
    folded: rest > 0 ? [`In ${count(rest, 'more object')}, only the labels that name a version change.`] : [],
  }
}

export function moduleAdvice(report: RunReport): string[] {
  const hasRemedy = groupFindings(report).blockers.some(({ remedy }) => remedy)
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
