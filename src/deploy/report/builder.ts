import { isDeepStrictEqual } from 'node:util'
import { withoutServerSideAdvice } from '../../clients/argocd/ownership.ts'
import type { HealthEntry } from '../../health/entry.ts'
import { keyOf, namespacedName } from '../../objects/object.ts'
import type { Secrets } from '../../objects/secrets/secrets.ts'
import { templatePathOf } from '../../objects/workload.ts'
import { asCreation, type Change, doubtOf, manifestsIn, unitOf } from '../../plan/model/change.ts'
import {
  blockersOf,
  distinctFindings,
  type Finding,
  maskFinding,
  summarizeFinding,
} from '../../plan/model/finding.ts'
import { crdsOf } from '../../plan/model/unit.ts'
import type { Plan } from '../../plan/plan.ts'
import {
  type ChangeSummary,
  type HookSummary,
  summarizeChanges,
  summarizeCommands,
  summarizeDrift,
  summarizeHook,
  summarizeRelease,
  summarizeSkipped,
} from '../../plan/review/summary.ts'
import { isSkipped, type Release } from '../../plan/sources/helm/release.ts'
import type { Deployer } from '../../plan/sources/source.ts'
import { commandLinesOf, ownChangesOf } from '../../plan/tasks/schedule.ts'
import type { Repairs } from '../../repair/results.ts'
import type { CopySummary } from '../../state/copies.ts'
import type { SparedObject } from '../../state/ledger/format.ts'
import { VERIFY_KEY } from '../../state/ledger/task-key.ts'
import { withoutRepeats } from '../repairs.ts'
import type { ClusterIdentity, Outline, RunReport, RunResult, StepReport, SyncSummary } from './report.ts'

/** Collects what a run learns and does, so that even a failure has a report. */
export class ReportBuilder {
  runId: string | null = null
  cluster: ClusterIdentity | null = null
  remaining: string[] = []
  stays: string[] = []
  readonly copies: CopySummary[] = []
  /** A step has written, or run a program. Its repairs do not count. */
  hasStepWritten = false
  /** The latest plan of the sync, or of the rollback. */
  plan: Plan | undefined
  /** The releases for which Helm has been called. */
  readonly begun = new Set<Release>()
  readonly failed = new Set<Release>()
  /** Something has changed that is not among the changes: a step has run, a chart has a new version, or it is unknown. */
  hasUnlistedChange = false
  /** Helm has failed on a release that was to change. */
  hasFailedToChange = false
  health: HealthEntry[] = []
  healthGaps: string[] = []
  wasVerified = false
  readonly #steps = new Map<string, StepReport>()
  readonly #repairs: Repairs[] = []
  readonly #nowServerSide: Set<string>
  readonly #findings: Finding[] = []
  readonly #spared = new Map<string, RunReport['spared'][number]>()
  readonly #changes = new Map<string, Change>()
  readonly #secrets: Secrets

  get findings(): Finding[] {
    return distinctFindings([...this.#findings, ...(this.plan?.findings ?? [])])
  }

  /** Whether the run has changed anything. A hook that replaces its last run does not count. */
  get hasChanged(): boolean {
    const isReal = ({ action, desired, removal }: Change): boolean =>
      action !== 'none' && Boolean(desired ?? !removal?.isRoutine)
    return this.hasUnlistedChange || this.hasStepWritten || [...this.#changes.values()].some(isReal)
  }

  /** Whether the run got as far as a sync, and has changed nothing. */
  get isIdle(): boolean {
    return this.plan?.deployer?.kind === 'helmfile' && !this.hasChanged
  }

  /** What has changed so far, without the fields. */
  outlines(): ChangeSummary[] {
    const changes = [...this.#changes.values()].map((change) => ({ ...change, fields: [] }))
    return summarizeChanges(changes, this.#secrets, false)
  }

  updateStep(step: StepReport): void {
    this.#steps.set(step.key, step)
  }

  readonly addFindings = (findings: Finding[]): void => {
    this.#findings.push(...findings)
  }

  readonly addSpared = (object: SparedObject): void => {
    const { kind, namespace, name } = object
    this.#spared.set(keyOf(object), { release: namespacedName(object.release), kind, namespace, name })
  }

  constructor(secrets: Secrets, nowServerSide = new Set<string>()) {
    this.#secrets = secrets
    this.#nowServerSide = nowServerSide
  }

  readonly addRepairs = (repairs: Repairs): void => {
    this.#repairs.push(withoutRepeats(this.#repairs, repairs))
  }

  /** Adds writes that have been made, or that a previewed step would make. */
  readonly addChanges = (changes: Change[]): void => {
    this.#secrets.addFrom(manifestsIn(changes))
    for (const whole of changes) {
      // Keep the whole object only for a workload, whose images and restarts the report shows.
      const change = templatePathOf(whole.id) ? whole : { ...whole, before: undefined, after: undefined }
      const key = `${keyOf(change.id)} ${unitOf(change) !== undefined}`
      this.#changes.set(key, mergeChanges(this.#changes.get(key), change))
    }
  }

  result(
    outline: Outline,
    outcome: RunReport['outcome'],
    version: string | null,
    options: { dryRun: boolean; withValues: boolean },
  ): RunResult {
    const { command, from, to, records, neverRan } = outline
    const { dryRun, withValues } = options
    const { plan, runId, cluster, remaining, stays } = this
    const previewed = dryRun || outcome === 'blocked' || outcome === 'planned' ? plan : undefined
    const repairs = [
      ...this.#repairs,
      ...(previewed ? [withoutRepeats(this.#repairs, previewed.repairs)] : []),
    ]
    const planned = new Set(previewed?.changes.map(({ id }) => keyOf(id)))
    // In a dry run, drop a previewed step's changes to objects that the main sync also changes.
    const made = [...this.#changes.values()].filter(
      (change) => !(dryRun && unitOf(change) && planned.has(keyOf(change.id))),
    )
    const changes = [
      ...made,
      ...(previewed
        ? [...previewed.changes, ...ownChangesOf(previewed.tasks), ...previewed.followed.changes]
        : []),
    ]
    const [secrets, drift] = [this.#secrets, plan?.drift ?? []]
    const findings = this.findings.map((finding) => maskFinding(finding, secrets.mask))
    const report: RunReport = {
      command,
      runId,
      dryRun,
      outcome,
      cluster,
      from,
      to,
      records,
      version,
      steps: this.#orderedSteps(outline),
      repairs: repairs.map((it) => withoutServerSideAdvice(it, this.#nowServerSide)),
      sync: plan?.deployer ? summarizeSync(plan, plan.deployer, changes, secrets, withValues) : null,
      releases: [
        ...(plan?.deployer ? plan.releases : []).map((it) =>
          !isSkipped(it) && (previewed || this.begun.has(it))
            ? summarizeRelease(it, changes, secrets.mask)
            : summarizeSkipped(it),
        ),
        ...(previewed?.followed.units ?? []).map((it) => summarizeRelease(it, changes, secrets.mask)),
      ],
      changes: summarizeChanges(changes, secrets, withValues),
      unchanged: [...changes, ...drift].filter(({ action, desired }) => action === 'none' && desired).length,
      drift: summarizeDrift(drift, secrets, withValues),
      findings: findings.map(summarizeFinding),
      blockers: blockersOf(findings),
      spared: [...this.#spared.values()],
      copies: this.copies,
      neverRan,
      remaining,
      stays,
      health: this.health,
      healthGaps: this.healthGaps,
    }
    return { report, findings }
  }

  /** Orders the report's steps: the tasks, then the remedies that ran in the midst of them, and the verification last. */
  #orderedSteps({ done, pending }: Outline): StepReport[] {
    const keys = new Set([...done, ...pending, ...this.#steps.keys()])
    if (keys.delete(VERIFY_KEY)) keys.add(VERIFY_KEY)
    return [...keys].map(
      (key) => this.#steps.get(key) ?? { key, status: done.includes(key) ? 'done' : 'pending' },
    )
  }
}

/** Merges two successive writes to one object into one change. */
function mergeChanges(first: Change | undefined, second: Change): Change {
  if (!first || first.action === 'none') return second
  if (second.action === 'none') return first
  if (second.action === 'delete') return first.action === 'create' ? { ...second, action: 'none' } : second
  if (first.action === 'delete') return { ...second, action: 'recreate' }
  const fields = new Map(first.fields.map((field) => [JSON.stringify(field.path), field]))
  for (const field of second.fields) {
    const key = JSON.stringify(field.path)
    fields.set(key, { ...field, before: (fields.get(key) ?? field).before })
  }
  const action = first.action === 'update' ? second.action : first.action
  return {
    ...second,
    action,
    fields: [...fields.values()].filter(({ before, after }) => !isDeepStrictEqual(before, after)),
  }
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
