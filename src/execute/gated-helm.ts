import { isDeleted } from '../changes/change.ts'
import type { Revision } from '../helm/records.ts'
import { readHistory, recordStorage } from '../helm/records.ts'
import type { HelmOutcome, Passage } from '../helm/wrapper/server.ts'
import { about } from '../kube/api-error.ts'
import { parseApiPath } from '../kube/api-path.ts'
import { objectPath } from '../kube/resource.ts'
import { nameOf } from '../objects/object.ts'
import type { Plan } from '../plan/plan.ts'
import type { Release } from '../releases/release.ts'
import { isRelease } from '../releases/release.ts'
import { within } from '../session/signals.ts'
import type { Ledger } from '../state/ledger-format.ts'
import { withRollbackPoint } from '../state/ledger-format.ts'
import type { TouchedRelease } from '../state/rollback-point.ts'
import { withRelease } from '../state/rollback-point.ts'
import { Gate } from './gate/gate.ts'
import { noteGeneratedSecrets } from './generated-secrets.ts'
import { HelmWatch } from './helm-watch.ts'
import type { Witnessed } from './observe.ts'
import { ReleaseProgress } from './progress.ts'
import type { RunContext } from './run.ts'

const SECRET_PATHS_KEPT = 30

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
    work: (passage: Passage) => Promise<HelmOutcome>,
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
    const judge: Passage['judge'] = (request) => watch.before(request).then(() => gate(request))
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
      if (!hasSucceeded) this.#noteFailure(release)
      await watch.end(hasSucceeded, written.get(release) ?? [])
      await within(cleanUpSignal, () =>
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
        await about(nameOf(id), session.kube.delete(drop.resource, id, { uid: before?.metadata.uid }))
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
    { isInFlight }: Pick<TouchedRelease, 'isInFlight'>,
    more = (ledger: Ledger): Ledger => ledger,
  ): Promise<number> {
    const { session, store } = this.#run
    const { name, namespace, settings } = release
    const { runsHooks, waits, waitStrategy, waitsForJobs, timeout } = settings
    const history = await readHistory(session.kube, recordStorage(session.env), release)
    const [before, last] = [revisionOf(history?.current), revisionOf(history?.latest)]
    const [secretPaths, formerSecretPaths] = [release.secretPaths, release.formerSecretPaths].map((paths) =>
      paths?.length ? paths.slice(0, SECRET_PATHS_KEPT) : undefined,
    )
    const touched = {
      name,
      namespace,
      runsHooks,
      waits,
      waitStrategy,
      waitsForJobs,
      timeout,
      secretPaths,
      formerSecretPaths,
      before,
      last,
      isInFlight,
    }
    await store.update(session.kube, (ledger) =>
      more(withRollbackPoint(ledger, (point) => withRelease(point, touched))),
    )
    return last?.number ?? 0
  }
}

function revisionOf(revision: Revision | undefined): TouchedRelease['before'] {
  return revision ? { number: revision.number, uid: revision.record.uid } : null
}
