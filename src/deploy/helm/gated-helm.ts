import { readHistory, recordStorage } from '../../clients/helm/records.ts'
import type { GateConnection, HelmOutcome } from '../../clients/helm/wrapper/server.ts'
import { withErrorSubject } from '../../clients/kube/api-error.ts'
import { objectPath, parseApiPath } from '../../clients/kube/resource.ts'
import { isSecret, SECRETS } from '../../objects/kinds.ts'
import { describeObject } from '../../objects/object.ts'
import { isDeleted } from '../../plan/model/change.ts'
import type { Unit } from '../../plan/model/unit.ts'
import type { Plan } from '../../plan/plan.ts'
import { isRelease, type Release } from '../../plan/sources/helm/release.ts'
import type { DeployTask } from '../../plan/tasks/task.ts'
import { type Ledger, withRollbackPoint } from '../../state/ledger/format.ts'
import { withRenderCacheEntries } from '../../state/ledger/render-cache.ts'
import { type TouchedRelease, withRelease } from '../../state/ledger/rollback-point.ts'
import type { Session } from '../../state/session.ts'
import { withSignal } from '../../util/signal-scope.ts'
import { Gate } from '../gate/gate.ts'
import type { AfterTask, TaskLoop } from '../loop.ts'
import type { RunContext } from '../run.ts'
import type { GateLog } from './actual-changes.ts'
import { ReleaseProgress } from './progress.ts'
import { touchedRelease } from './rollback-facts.ts'
import { readCacheEntries, withHooksOwed } from './skip-records.ts'
import { HelmWatch } from './watch.ts'

/** One plan, while it is carried out. */
export interface Execution {
  run: RunContext
  plan: Plan
  gatedHelm: GatedHelm
  loop: TaskLoop<DeployTask>
  afterTask: AfterTask
}

/** Runs the Helm calls of one plan behind the gate, and records each release's revisions in the ledger. */
export class GatedHelm {
  readonly gateLog: GateLog
  readonly #run: RunContext
  readonly #plan: Plan
  readonly #gate: Gate
  readonly #progress: ReleaseProgress

  constructor(run: RunContext, plan: Plan) {
    this.#run = run
    this.#plan = plan
    this.#gate = new Gate(run, plan)
    this.#progress = new ReleaseProgress(run.session.log, plan)
    this.gateLog = { passed: this.#gate.passed, written: new Map() }
  }

  /** Adds a release to the rollback point. Call this before any other write for it. */
  async touch(release: Release): Promise<void> {
    this.#gate.assertNothingStopped(release)
    await this.#recordRevisions(release, { isInFlight: false })
  }

  /** Runs one Helm call, and returns its exit code. */
  async call(
    release: Release,
    verb: string,
    work: (gate: GateConnection) => Promise<HelmOutcome>,
    onSuccess?: (ledger: Ledger) => Ledger,
  ): Promise<number> {
    const { session, report, cleanUpSignal } = this.#run
    const { written } = this.gateLog
    // A reinstall must not be stopped after its uninstall, which would leave the release absent.
    const isHalfway =
      release.settings.reinstallsIfForbidden && release.action !== 'uninstall' && verb !== 'upgrade'
    this.#gate.assertNothingStopped(release)
    const revisionBefore = await this.#recordRevisions(release, { isInFlight: true })
    const gate = this.#gate.admit({ release, verb, revisionBefore })
    const watch = new HelmWatch(this.#run, this.#plan, release, this.#progress.begin(release, verb))
    const judge: GateConnection['judge'] = (request) => watch.before(request).then(() => gate(request))
    report.begun.add(release)
    let hasSucceeded = false
    try {
      const outcome = await work({ kube: session.kube, runId: report.runId ?? '', judge })
      written.set(release, [...(written.get(release) ?? []), ...outcome.written])
      await readGeneratedSecrets(session, this.#plan, release)
      hasSucceeded = outcome.exitCode === 0 && !this.#gate.hasStopped(release)
      if (hasSucceeded && release.chart?.version !== release.previousChart?.version)
        report.hasUnlistedChange = true
      return outcome.exitCode
    } finally {
      if (hasSucceeded) report.failed.delete(release)
      else this.#recordFailure(release)
      await watch.end(hasSucceeded, written.get(release) ?? [])
      await withSignal(cleanUpSignal, () =>
        this.#recordRevisions(release, { isInFlight: false }, hasSucceeded ? onSuccess : undefined),
      )
      this.#gate.assertNothingStopped(isHalfway ? release : undefined)
    }
  }

  /**
   * Deletes the objects that earlier runs spared, where that is now accepted. The plan had no blocker, so all others
   * are rendered again, kept or gone.
   */
  async settleSpared(): Promise<void> {
    const { session, store } = this.#run
    for (const change of this.#plan.changes.filter(isDeleted)) {
      const { id, removal, before } = change
      if (removal?.cause !== 'spared' || !isRelease(removal.unit)) continue
      // The deletion goes through the gate, since the object may have come to hold data since the plan.
      const judge = this.#gate.admit({ release: removal.unit, verb: 'upgrade', revisionBefore: Infinity })
      const path = objectPath(removal.resource, id)
      if (!(await judge({ method: 'DELETE', path, query: {}, contentType: undefined, body: undefined })))
        await withErrorSubject(
          describeObject(id),
          session.kube.delete(removal.resource, id, { uid: before?.metadata.uid }),
        )
    }
    this.#gate.assertNothingStopped()
    await store.update(session.kube, (ledger) => ({ ...ledger, spared: [] }))
  }

  /**
   * Records a failed release. It counts as changed if Helm wrote anything, since an atomic rollback restores the
   * objects but not their Pods.
   */
  #recordFailure(release: Release): void {
    const { report } = this.#run
    const planned = this.#plan.changes.filter(
      ({ action, desired }) => action !== 'none' && desired?.unit === release,
    )
    const written = new Set(this.gateLog.written.get(release)?.map((path) => parseApiPath(path)?.name))
    report.failed.add(release)
    if (planned.length > 0) report.hasFailedToChange = true
    if (planned.some(({ id }) => written.has(id.name))) report.hasUnlistedChange = true
  }

  /** Records the release's revisions in the ledger, and returns the number of the newest, or 0. */
  async #recordRevisions(
    release: Release,
    state: Pick<TouchedRelease, 'isInFlight'>,
    onSuccess?: (ledger: Ledger) => Ledger,
  ): Promise<number> {
    const { session, store } = this.#run
    const history = await readHistory(session.kube, recordStorage(session.env), release)
    // The render cache only saves time, so a failure to make its entry is ignored.
    const entries = onSuccess ? await readCacheEntries(release, history?.latest).catch(() => []) : []
    await store.update(session.kube, (ledger) => {
      const noted = withRollbackPoint(ledger, (point) =>
        withRelease(point, touchedRelease(release, history, state)),
      )
      if (state.isInFlight) return withHooksOwed(noted, release)
      return onSuccess?.({ ...noted, proofs: withRenderCacheEntries(noted.proofs, entries) }) ?? noted
    })
    return history?.latest.number ?? 0
  }
}

/**
 * Registers the Secrets that Helm has just written, since a random password differs from the plan's. helmfile prints a
 * chart's notes only after this.
 */
async function readGeneratedSecrets({ kube, secrets }: Session, plan: Plan, unit: Unit): Promise<void> {
  const written = [...plan.changes, ...plan.hooks].filter(
    ({ id, action, desired }) => isSecret(id) && action !== 'none' && desired?.unit === unit,
  )
  // Failures are ignored, since Helm's work is done and must not be reported as failed.
  const reads = await Promise.allSettled(written.map(({ id }) => kube.get(SECRETS, id)))
  secrets.addFrom(reads.map((read) => (read.status === 'fulfilled' ? read.value : undefined)))
}
