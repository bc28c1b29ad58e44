import { type ReleaseHistory, type Revision, readHistory, recordStorage } from '../../clients/helm/records.ts'
import type { HelmOutcome } from '../../clients/helm/wrapper/protocol.ts'
import type { GateConnection } from '../../clients/helm/wrapper/server.ts'
import { withErrorSubject } from '../../clients/kube/api-error.ts'
import { objectPath } from '../../clients/kube/resource.ts'
import { isSecret, SECRETS } from '../../objects/kinds.ts'
import { describeObject } from '../../objects/object.ts'
import { type Change, isDeleted } from '../../plan/model/change.ts'
import type { Unit } from '../../plan/model/unit.ts'
import type { Plan } from '../../plan/plan.ts'
import { isRelease, type Release } from '../../plan/sources/helm/release.ts'
import { toRenderCacheEntry } from '../../plan/sources/helm/render/cache.ts'
import type { RenderCacheEntry } from '../../state/ledger/render-cache.ts'
import type { Session } from '../../state/session.ts'
import { withSignal } from '../../util/signal-scope.ts'
import type { RunContext } from '../context.ts'
import { Gate } from '../gate/gate.ts'
import type { TaskLoop } from '../loop.ts'
import { releaseSeen } from '../recover.ts'
import type { GateLog } from './actual-changes.ts'
import { ReleaseProgress } from './progress.ts'
import { HelmWatch } from './watch.ts'

/** One plan, while it is carried out. */
export interface Execution {
  run: RunContext
  plan: Plan
  gatedHelm: GatedHelm
  loop: TaskLoop
  startedAt: number
}

/** Runs the Helm calls of one plan behind the gate, and reports what becomes of each release. */
export class GatedHelm {
  readonly gate: Gate
  readonly gateLog: GateLog
  /** The releases for which Helm has been called, and whether its last call has failed. */
  readonly calls = new Map<Release, boolean>()
  /** Each called release's history, as its last call left it. */
  readonly histories = new Map<Release, ReleaseHistory | undefined>()
  /** When Helm last changed the cluster, or last waited for a workload, by this machine's clock. */
  busyUntil = 0
  readonly #cacheEntries: Promise<RenderCacheEntry[]>[] = []
  readonly #run: RunContext
  readonly #plan: Plan
  readonly #progress: ReleaseProgress

  constructor(run: RunContext, plan: Plan) {
    this.#run = run
    this.#plan = plan
    this.gate = new Gate(run, plan)
    this.#progress = new ReleaseProgress(run.session.log, plan)
    this.gateLog = { passed: this.gate.passed, written: new Map() }
  }

  /** Runs one Helm call, and returns its exit code. */
  async call(
    release: Release,
    verb: string,
    work: (gate: GateConnection) => Promise<HelmOutcome>,
  ): Promise<number> {
    const { session, journal, cleanUpSignal } = this.#run
    const { kube, env, access } = session
    const { written } = this.gateLog
    const readNow = (): Promise<ReleaseHistory | undefined> => readHistory(kube, recordStorage(env), release)
    const gate = this.gate.admit({ release, verb, revisionBefore: (await readNow())?.latest.number ?? 0 })
    const watch = new HelmWatch(this.#run, this.#plan, release, this.#progress.begin(release, verb))
    const judge: GateConnection['judge'] = (request) => watch.before(request).then(() => gate(request))
    journal.note({ type: 'release-started', release, by: 'helm' })
    this.#noteCall(release, { hasFailed: false })
    let hasSucceeded = false
    try {
      const outcome = await work({ kube, runId: access.mode === 'write' ? access.runId : '', judge })
      written.set(release, [...(written.get(release) ?? []), ...outcome.written])
      this.busyUntil = Math.max(this.busyUntil, outcome.lastWriteAt)
      await readGeneratedSecrets(session, this.#plan, release)
      hasSucceeded = outcome.exitCode === 0 && !this.gate.hasStopped(release)
      return outcome.exitCode
    } finally {
      this.#noteCall(release, { hasFailed: !hasSucceeded })
      // Neither a chart's version nor a failed attempt is among the changes. An atomic rollback restores no Pod.
      const isChanging = ({ action, desired }: Change): boolean =>
        action !== 'none' && desired?.unit === release
      if (
        hasSucceeded
          ? release.chart?.version !== release.previousChart?.version
          : this.#plan.changes.some(isChanging)
      )
        journal.note({ type: 'wrote', by: 'other' })
      await watch.end(hasSucceeded, written.get(release) ?? [])
      this.busyUntil = Math.max(this.busyUntil, watch.startingUntil)
      const history = await withSignal(cleanUpSignal, readNow)
      journal.note(releaseSeen(release, history))
      this.histories.set(release, history)
      if (hasSucceeded) this.cacheRender(release, history?.latest)
    }
  }

  /** Makes the render cache's entry for a deployed revision. The cache only saves time, so a failure is ignored. */
  cacheRender(release: Release, revision: Revision | undefined): void {
    this.#cacheEntries.push(readCacheEntries(release, revision).catch(() => []))
  }

  async cacheEntries(): Promise<RenderCacheEntry[]> {
    return (await Promise.all(this.#cacheEntries)).flat()
  }

  /**
   * Deletes the objects that earlier runs spared, where that is now accepted. The plan had no blocker, so all others
   * are rendered again, kept or gone.
   */
  async settleSpared(): Promise<void> {
    const { session, journal } = this.#run
    for (const change of this.#plan.changes.filter(isDeleted)) {
      const { id, removal, before } = change
      if (removal?.cause !== 'spared' || !isRelease(removal.unit)) continue
      // The deletion goes through the gate, since the object may have come to hold data since the plan.
      const judge = this.gate.admit({ release: removal.unit, verb: 'upgrade', revisionBefore: Infinity })
      const path = objectPath(removal.resource, id)
      if (!(await judge({ method: 'DELETE', path, query: {}, contentType: undefined, body: undefined })))
        await withErrorSubject(
          describeObject(id),
          session.kube.delete(removal.resource, id, { uid: before?.metadata.uid }),
        )
    }
    this.gate.assertNothingStopped()
    journal.note({ type: 'spared-settled' })
  }

  #noteCall(release: Release, { hasFailed }: { hasFailed: boolean }): void {
    this.calls.set(release, hasFailed)
    this.#run.journal.note({ type: 'helm-called', release, hasFailed })
  }
}

/** Returns the render cache's entry for a deployed revision, if it has one. An install says nothing of how an upgrade renders. */
async function readCacheEntries(
  release: Release,
  revision: Revision | undefined,
): Promise<RenderCacheEntry[]> {
  const { render, action, history, crdsDigest } = release
  if (!render || action !== 'upgrade' || revision?.status !== 'deployed') return []
  const isItsOwn = revision.record.uid !== history?.latest.record.uid
  const entry = toRenderCacheEntry(release, render, await revision.content(), { isItsOwn })
  return [{ ...entry, crds: crdsDigest }]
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
