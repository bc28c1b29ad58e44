import { readHistory, recordStorage } from '../clients/helm/records.ts'
import type { GateConnection, HelmOutcome } from '../clients/helm/wrapper/server.ts'
import { withErrorSubject } from '../clients/kube/api-error.ts'
import { objectPath, parseApiPath } from '../clients/kube/resource.ts'
import { describeObject } from '../objects/object.ts'
import { isDeleted } from '../plan/diff/change.ts'
import type { Plan } from '../plan/plan.ts'
import { isRelease, type Release } from '../plan/sources/helm/release.ts'
import { type Ledger, withRollbackPoint } from '../state/ledger/format.ts'
import { withRenderCacheEntries } from '../state/ledger/render-cache.ts'
import { type TouchedRelease, withRelease } from '../state/ledger/rollback-point.ts'
import { withSignal } from '../util/signal-scope.ts'
import { Gate } from './gate/gate.ts'
import { noteGeneratedSecrets } from './generated-secrets.ts'
import { HelmWatch } from './helm-watch.ts'
import type { Witnessed } from './observe.ts'
import { touchedRelease } from './plan-note.ts'
import { ReleaseProgress } from './progress.ts'
import type { RunContext } from './run.ts'
import { proofFor, withHooksOwed } from './skipped.ts'

/** Helm's calls for one plan. Each runs behind the gate, and has its release's revisions noted in the ledger. */
export class GatedHelm {
  readonly witnessed: Witnessed
  readonly #run: RunContext
  readonly #plan: Plan
  readonly #gate: Gate
  readonly #progress: ReleaseProgress

  constructor(run: RunContext, plan: Plan) {
    this.#run = run
    this.#plan = plan
    this.#gate = new Gate(run, plan)
    this.#progress = new ReleaseProgress(run.session.log, plan)
    this.witnessed = { passed: this.#gate.passed, written: new Map() }
  }

  /** Before any other write for a release, so that a rollback comes to it. */
  async touch(release: Release): Promise<void> {
    this.#gate.assertNothingStopped(release)
    await this.#note(release, { isInFlight: false })
  }

  /** Gives Helm's exit code. */
  async call(
    release: Release,
    verb: string,
    work: (passage: GateConnection) => Promise<HelmOutcome>,
    onSuccess?: (ledger: Ledger) => Ledger,
  ): Promise<number> {
    const { session, report, cleanUpSignal } = this.#run
    const { written } = this.witnessed
    // A reinstall that stopped after its uninstall would leave the release absent.
    const isHalfway =
      release.settings.reinstallsIfForbidden && release.action !== 'uninstall' && verb !== 'upgrade'
    this.#gate.assertNothingStopped(release)
    const revisionBefore = await this.#note(release, { isInFlight: true })
    const gate = this.#gate.admit({ release, verb, revisionBefore })
    const watch = new HelmWatch(this.#run, this.#plan, release, this.#progress.begin(release, verb))
    const judge: GateConnection['judge'] = (request) => watch.before(request).then(() => gate(request))
    report.begun.add(release)
    let hasSucceeded = false
    try {
      const outcome = await work({ kube: session.kube, judge })
      written.set(release, [...(written.get(release) ?? []), ...outcome.written])
      await noteGeneratedSecrets(session, this.#plan, release)
      hasSucceeded = outcome.exitCode === 0 && !this.#gate.hasStopped(release)
      if (hasSucceeded && release.chart?.version !== release.previousChart?.version)
        report.hasUnlistedChange = true
      return outcome.exitCode
    } finally {
      if (hasSucceeded) report.failed.delete(release)
      else this.#noteFailure(release)
      await watch.end(hasSucceeded, written.get(release) ?? [])
      await withSignal(cleanUpSignal, () =>
        this.#note(release, { isInFlight: false }, hasSucceeded ? onSuccess : undefined),
      )
      this.#gate.assertNothingStopped(isHalfway ? release : undefined)
    }
  }

  /** The plan had no blocker, so each is by now rendered again, kept, gone, or free to be deleted. */
  async settleSpared(): Promise<void> {
    const { session, store } = this.#run
    for (const change of this.#plan.changes.filter(isDeleted)) {
      const { id, drop, before } = change
      if (drop?.cause !== 'spared' || !isRelease(drop.unit)) continue
      // It may have come to hold data since the plan.
      const judge = this.#gate.admit({ release: drop.unit, verb: 'upgrade', revisionBefore: Infinity })
      const path = objectPath(drop.resource, id)
      if (!(await judge({ method: 'DELETE', path, query: {}, contentType: undefined, body: undefined })))
        await withErrorSubject(
          describeObject(id),
          session.kube.delete(drop.resource, id, { uid: before?.metadata.uid }),
        )
    }
    this.#gate.assertNothingStopped()
    await store.update(session.kube, (ledger) => ({ ...ledger, spared: [] }))
  }

  /** An atomic release ends as it began, though its Pods may not. */
  #noteFailure(release: Release): void {
    const { report } = this.#run
    const planned = this.#plan.changes.filter(
      ({ action, desired }) => action !== 'none' && desired?.unit === release,
    )
    const written = new Set(this.witnessed.written.get(release)?.map((path) => parseApiPath(path)?.name))
    report.failed.add(release)
    if (planned.length > 0) report.hasFailedToChange = true
    if (planned.some(({ id }) => written.has(id.name))) report.hasUnlistedChange = true
  }

  /** Gives the number of its newest revision, or 0. */
  async #note(
    release: Release,
    state: Pick<TouchedRelease, 'isInFlight'>,
    onSuccess?: (ledger: Ledger) => Ledger,
  ): Promise<number> {
    const { session, store } = this.#run
    const history = await readHistory(session.kube, recordStorage(session.env), release)
    // A proof only saves time, so the lack of one fails nothing.
    const proofs = onSuccess ? await proofFor(release, history?.latest).catch(() => []) : []
    await store.update(session.kube, (ledger) => {
      const noted = withRollbackPoint(ledger, (point) =>
        withRelease(point, touchedRelease(release, history, state)),
      )
      if (state.isInFlight) return withHooksOwed(noted, release)
      return onSuccess?.({ ...noted, proofs: withRenderCacheEntries(noted.proofs, proofs) }) ?? noted
    })
    return history?.latest.number ?? 0
  }
}
