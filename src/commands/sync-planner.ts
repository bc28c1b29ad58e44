import { isDeepStrictEqual } from 'node:util'
import type { Change } from '../changes/change.ts'
import { isDeleted } from '../changes/change.ts'
import type { DesiredState } from '../changes/unit.ts'
import type { ClusterIdentity } from '../execute/report.ts'
import type { ReportBuilder } from '../execute/report-builder.ts'
import type { Project } from '../helmfile/project.ts'
import { defaultHelmfile } from '../helmfile/project.ts'
import { unlessForbidden } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { NAMESPACES } from '../kube/resource.ts'
import { lazy } from '../lazy.ts'
import { keyOf, labelOf } from '../objects/object.ts'
import type { PlanOptions, SyncPlan } from '../plan/plan.ts'
import { planSync } from '../plan/plan.ts'
import type { Paired } from '../plan/preflight.ts'
import { otherClusters, preflight, renderAndPair } from '../plan/preflight.ts'
import type { Departure } from '../plan/reviewed-plan.ts'
import { deletionsIn, departures, otherCluster, unreviewedWork } from '../plan/reviewed-plan.ts'
import { claimsOf } from '../releases/hand-over.ts'
import type { Sources } from '../repair/next-applier.ts'
import { assertUnblocked, isBlocker } from '../rules/finding.ts'
import type { Waiver } from '../rules/waivers.ts'
import { withWaivers } from '../rules/waivers.ts'
import type { Session } from '../session/session.ts'
import { openProject, renderTarget } from '../sources/helmfile/render.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { acceptancesIn, clearedBy, remediesIn } from './declarations.ts'
import type { PendingWork } from './pending-work.ts'
import type { UpgradeOptions } from './upgrade.ts'

/** Plans one run's sync: before the first write if it can, and again if the cluster has been changed since. */
export class SyncPlanner {
  readonly options: PlanOptions
  project: Project | undefined
  readonly #session: Session
  readonly #run: UpgradeOptions
  readonly #agenda: PendingWork
  readonly #account: ReportBuilder
  /** Steps, or the end of a recreation, come between the pre-flight and the sync. */
  readonly #isPreceded: boolean
  /** What comes before the sync may have changed how the API server judges an object. */
  #isDisturbed: boolean
  #paired: Paired | undefined
  #first: SyncPlan | undefined

  constructor(
    session: Session,
    run: UpgradeOptions,
    agenda: PendingWork,
    ledger: Ledger,
    account: ReportBuilder,
  ) {
    this.#session = session
    this.#run = run
    this.#agenda = agenda
    this.#account = account
    this.#isPreceded = agenda.pre.length > 0 || ledger.recreating.length > 0
    // Only a previewable step has promised to do all its work through its context.
    this.#isDisturbed = ledger.recreating.length > 0 || agenda.pre.some(({ step }) => !step.previewable)
    const { upgrades } = agenda
    this.options = {
      skipPreview: run.skipPreview,
      remedies: remediesIn(upgrades),
      waivers: [...run.accepted, ...acceptancesIn(upgrades)],
    }
  }

  readonly onStepWrite = (): void => {
    this.#isDisturbed = true
  }

  async preflight(): Promise<boolean> {
    const [session, account] = [this.#session, this.#account]
    const { pre, post, sync } = this.#agenda
    const { dryRun, skipPreview, reviewed } = this.#run
    account.cluster = await identifyCluster(session.kube)
    if (reviewed) account.addFindings(otherCluster(reviewed, account.cluster))
    this.project = sync || this.#hasHelmfile() ? await openProject(session) : undefined
    // Even without a sync, a helmfile that is meant for another cluster shows that this is the wrong one.
    if (this.project) account.addFindings(otherClusters(session, this.project))
    if (reviewed && account.findings.length > 0) return false

    const steps = [...pre, ...post].map(({ step }) => step)
    const { findings, paired } = await preflight(
      session,
      steps,
      sync ? this.project : undefined,
      !skipPreview,
    )
    this.#paired = paired
    const early = withWaivers(findings, this.#firstWaivers(), paired?.rendering.target.discovery)
    const stops = early.some(isBlocker)
    // A step that has not said what it clears may clear anything, so only the plan after it can refuse.
    const isDecisive = pre.every(({ step }) => step.clears)
    if (!paired || (!dryRun && stops)) account.addFindings(early.filter(isBlocker))
    else if (!dryRun && (isDecisive || reviewed)) {
      const { findings } = await this.firstPlan()
      if (!isDecisive && !findings.some(({ rule }) => rule === 'plan-changed')) account.plan = undefined
    }
    return paired !== undefined || !account.findings.some(isBlocker)
  }

  /** For the cluster as it is before any step. What the steps will clear counts as covered. */
  async firstPlan(): Promise<SyncPlan> {
    const paired = this.#paired ?? (await this.#render(this.#session))
    this.#first = await this.#plan(this.#session, paired, { waivers: this.#firstWaivers() }, () => true)
    return this.#first
  }

  /** For the cluster as the sync will find it. */
  async finalPlan(session: Session): Promise<SyncPlan> {
    const first = this.#first
    if (first && !this.#isPreceded) return first
    // The reviewed plan cannot bind what a step has done to an object, only what is applied to it.
    const approved = new Map(first?.forecast.changes.map((change) => [keyOf(change.id), change]))
    const isNews = (change: Change): boolean => {
      const earlier = approved.get(keyOf(change.id))
      return (
        !earlier ||
        isDeleted(earlier) !== isDeleted(change) ||
        !isDeepStrictEqual(earlier.desired?.manifest, change.desired?.manifest)
      )
    }
    // Steps may have changed what the helmfile's templates read, and what the charts look up.
    if (this.#isPreceded) this.project = await openProject(session)
    assertUnblocked(this.project ? otherClusters(session, this.project) : [])
    return this.#plan(
      session,
      await this.#render(session),
      { settled: this.#isDisturbed ? [] : first?.predicted },
      isNews,
    )
  }

  /** The releases that this run syncs. */
  selected(): string[] {
    return (this.#paired?.rendering.target.units ?? this.project?.releases ?? []).map(labelOf)
  }

  /** For the repairs that steps make. */
  claims(): Sources['rendered'] {
    if (!this.#agenda.sync && !this.#hasHelmfile()) return undefined
    return lazy(async () => {
      if (this.#run.skipPreview || !this.project) return undefined
      return claimsOf((this.#paired?.rendering ?? (await renderTarget(this.#session, this.project))).target)
    })
  }

  async #render(session: Session): Promise<Paired> {
    return renderAndPair(session, this.project ?? (await openProject(session)), {
      mayFail: this.#run.skipPreview,
      earlier: this.#paired,
    })
  }

  async #plan(
    session: Session,
    paired: Paired,
    options: Partial<PlanOptions>,
    isToBeChecked: (change: Change) => boolean,
  ): Promise<SyncPlan> {
    const { reviewed } = this.#run
    const departing = (changes: Change[], _target: DesiredState): Departure[] =>
      reviewed ? departures(reviewed, changes.filter(isToBeChecked), session.secrets.mask) : []
    const suspects = (changes: Change[], target: DesiredState): Change[] =>
      departing(changes, target).map(({ change }) => change)
    const plan = await planSync(session, paired, { ...this.options, ...options, suspects })
    const target = plan.forecast
    const { changes } = target
    const unreviewed = reviewed
      ? [...unreviewedWork(reviewed, plan), ...departing(changes, target).map(({ finding }) => finding)]
      : []
    const checked = {
      ...plan,
      findings: [...unreviewed, ...plan.findings],
      reviewedDeletions: reviewed && deletionsIn(reviewed),
    }
    this.#account.plan = checked
    return checked
  }

  #firstWaivers(): Waiver[] {
    return [...this.options.waivers, ...clearedBy(this.#agenda.pre)]
  }

  #hasHelmfile(): boolean {
    return hasHelmfile(this.#session, this.#run.usesHelmfile)
  }
}

export function hasHelmfile({ helmfile, env }: Session, usesHelmfile: boolean): boolean {
  return Boolean(helmfile.file ?? (usesHelmfile && defaultHelmfile(env)))
}

async function identifyCluster(kube: KubeClient): Promise<ClusterIdentity> {
  const system = await unlessForbidden(kube.getMetadata(NAMESPACES, { name: 'kube-system' }))
  return { context: kube.context.name, server: kube.context.cluster.server, uid: system?.uid ?? null }
}
