import { withoutServerSideAdvice } from '../../clients/argocd/ownership.ts'
import { keyOf, namespacedName } from '../../objects/object.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { asCreation, type Change, doubtOf, isDeleted, unitOf } from '../../plan/model/change.ts'
import { blockersOf, maskFinding, summarizeFinding } from '../../plan/model/finding.ts'
import { crdsOf } from '../../plan/model/unit.ts'
import type { Plan } from '../../plan/plan.ts'
import type { Declarations } from '../../plan/remedies/remedy.ts'
import {
  type HookSummary,
  type ReleaseSummary,
  summarizeChanges,
  summarizeCommands,
  summarizeDrift,
  summarizeHook,
  summarizeRelease,
  summarizeSkipped,
} from '../../plan/review/summary.ts'
import type { FollowedApplication } from '../../plan/sources/argocd/unit.ts'
import { isSkipped, type Release } from '../../plan/sources/helm/release.ts'
import type { Deployer } from '../../plan/sources/source.ts'
import { commandLinesOf, ownChangesOf } from '../../plan/tasks/schedule.ts'
import type { Repairs } from '../../repair/results.ts'
import { summarizeCopy } from '../../state/copies.ts'
import { VERIFY_KEY } from '../../state/ledger/task-key.ts'
import type { Session } from '../../state/session.ts'
import { distinctBy, union } from '../../util/lists.ts'
import { shellCommand } from '../../util/text.ts'
import { eventsOf, type RunEvent } from '../events.ts'
import { withoutRepeats } from '../repairs.ts'
import { changesIn, findingsIn, helmCallsIn, lossesIn, planIn, stepsIn } from './facts.ts'
import type { Outline, RunReport, RunResult, StepReport, SyncSummary } from './report.ts'

/** How a report is shown. */
interface ReportView extends Pick<Session, 'secrets'>, Partial<Pick<Session, 'nowServerSide'>> {
  dryRun: boolean
  withValues: boolean
  withDigests?: boolean
  ofProject?: Declarations
  verify?: boolean
}

/** Makes the report of a run from its events, so that even a failure has one. */
export function reportOf(events: RunEvent[], outline: Outline, view: ReportView): RunResult {
  const { command, from, to, records, neverRan, outcome, version } = outline
  const { dryRun, withValues, withDigests, secrets, nowServerSide = new Set() } = view
  const plan = planIn(events)
  const previewed = dryRun || outcome === 'blocked' || outcome === 'planned' ? plan : undefined
  const changes = withPreview(changesIn(events), previewed, dryRun)
  const repairs: Repairs[] = []
  for (const it of [...eventsOf(events, 'repaired'), ...(previewed ? [previewed] : [])])
    repairs.push(withoutRepeats(repairs, it.repairs))
  const drift = plan?.drift ?? []
  const findings = findingsIn(events).map((finding) => maskFinding(finding, secrets.mask))
  const called = helmCallsIn(events)
  const summarize = (it: Release | FollowedApplication): ReleaseSummary =>
    summarizeRelease(it, changes, secrets.mask)
  const surveys = eventsOf(events, 'surveyed')
  const { health = [], gaps = [] } = eventsOf(events, 'health-read').at(-1) ?? {}
  const lost = lossesIn(events)
  const { checks = [] } = (view.verify !== false && view.ofProject) || {}

  const report: RunReport = {
    command,
    runId: eventsOf(events, 'run-recorded')[0]?.run.id ?? null,
    dryRun,
    outcome,
    cluster: surveys.findLast((it) => it.cluster)?.cluster ?? null,
    from,
    to,
    records,
    version,
    steps: orderedSteps(stepsIn(events), outline),
    repairs: repairs.map((it) => withoutServerSideAdvice(it, nowServerSide)),
    sync: plan?.deployer ? summarizeSync(plan, plan.deployer, changes, secrets, withValues) : null,
    releases: [
      ...eventsOf(events, 'uninstalled').map(({ release }) => summarize(release)),
      ...(plan?.deployer ? plan.releases : []).map((it) =>
        !isSkipped(it) && (previewed || called.has(it)) ? summarize(it) : summarizeSkipped(it),
      ),
      ...(previewed?.followed.units ?? []).map(summarize),
    ],
    changes: summarizeChanges(changes, secrets, withValues, { withDigests }),
    unchanged: [...changes, ...drift].filter(({ action, desired }) => action === 'none' && desired).length,
    drift: summarizeDrift(drift, secrets, withValues),
    findings: findings.map(summarizeFinding),
    blockers: blockersOf(findings),
    spared: distinctBy(eventsOf(events, 'stopped'), ({ object }) => keyOf(object)).map(
      ({ object: { release, kind, namespace, name } }) => ({
        release: namespacedName(release),
        kind,
        namespace,
        name,
      }),
    ),
    copies: distinctBy(eventsOf(events, 'copied').map(summarizeCopy), namespacedName),
    neverRan,
    remaining: surveys.findLast((it) => it.remaining)?.remaining ?? [],
    stays: union(...eventsOf(events, 'not-undone').map(({ stays = [] }) => stays), lost),
    checks: checks.map(({ name, run }) => ({
      name,
      command: shellCommand(run.map((it) => secrets.maskOutput(it))),
    })),
    health,
    healthGaps: gaps,
  }
  return { report, findings }
}

/** Adds what a plan foresees. In a dry run, that replaces a previewed step's changes to the same objects. */
function withPreview(made: Change[], plan: Plan | undefined, dryRun: boolean): Change[] {
  if (!plan) return made
  const planned = new Set(dryRun ? plan.changes.map(({ id }) => keyOf(id)) : [])
  const own = made.filter((change) => !unitOf(change) || isDeleted(change) || !planned.has(keyOf(change.id)))
  return [...own, ...plan.changes, ...ownChangesOf(plan.tasks), ...plan.followed.changes]
}

/** Orders the report's steps: the tasks, then the remedies that ran in the midst of them, and the verification last. */
function orderedSteps(begun: Map<string, StepReport>, { done, pending }: Outline): StepReport[] {
  const keys = new Set([...done, ...pending, ...begun.keys()])
  if (keys.delete(VERIFY_KEY)) keys.add(VERIFY_KEY)
  return [...keys].map((key) => begun.get(key) ?? { key, status: done.includes(key) ? 'done' : 'pending' })
}

function summarizeSync(
  plan: Plan,
  { helm }: Deployer,
  changes: Change[],
  secrets: Secrets,
  withValues: boolean,
): SyncSummary {
  const { remedies, unusedRemedies } = plan
  const { mask } = secrets
  const retryHooksOf = (release: Release): HookSummary[] =>
    release.applier
      .hooksOf({ ...release, action: 'upgrade' })
      .map((hook) => summarizeHook(asCreation(hook), secrets, false))
  const { releases } = plan
  const unchanged = [...changes, ...plan.drift].filter(({ action }) => action === 'none')
  const unjudged = plan.changes.filter(({ prediction }) => prediction.basis === 'unjudged')
  const judged =
    plan.preview === 'dry-run'
      ? plan.changes.filter((it) => it.desired && it.prediction.basis !== 'unjudged')
      : []
  return {
    helmVersion: helm.version,
    serverSide: releases.length > 0 ? releases.some(({ settings }) => settings.serverSide) : helm.major >= 4,
    commands: commandLinesOf(plan.tasks),
    releases: releases.map((release) => ({
      release: namespacedName(release),
      action: release.skipped ? 'skip' : release.action,
      unchanged: unchanged.filter(({ desired }) => desired?.unit === release).length,
      retryHooks: release.action === 'install' ? retryHooksOf(release) : undefined,
    })),
    crds: crdsOf(plan).map(({ id }) => id.name),
    previewed: judged.length,
    notPreviewed: unjudged.map(({ id, prediction }) => ({ ...id, reason: mask(doubtOf(prediction) ?? '') })),
    hooks: releases.flatMap((release) => [
      ...summarizeCommands(release, release.settings.helmfileHooks, secrets),
      ...plan.hooks
        .filter(({ desired }) => desired?.unit === release)
        .map((hook) => summarizeHook(hook, secrets, withValues)),
    ]),
    skippedHooks: releases
      .filter(isSkipped)
      .flatMap((release) => [
        ...summarizeCommands(release, release.skipped?.helmfileHooks ?? [], secrets),
        ...release.hooks.map((hook) => summarizeHook(asCreation(hook), secrets, false)),
      ]),
    applyHooks: releases.flatMap((release) =>
      summarizeCommands(
        release,
        release.declaration?.hooks.filter(({ event }) => event === 'preapply') ?? [],
        secrets,
      ),
    ),
    remedies: remedies.map(({ do: name, remedy, subject }) => {
      const { group, ...object } = subject.id
      return { do: name, ...object, effect: mask(remedy.describe(subject)) }
    }),
    unmatchedRemedies: unusedRemedies.map((it) => ({
      do: it.do,
      kind: it.kind,
      namespace: it.namespace ?? '',
      name: it.name,
      isIdle: it.isIdle,
    })),
  }
}
