import pLimit from 'p-limit'
import type { Secrets } from '../objects/secrets/secrets.ts'
import { templatePathOf } from '../objects/workload.ts'
import { type Change, manifestsIn } from '../plan/model/change.ts'
import type { Deploy } from '../state/ledger/deploy.ts'
import { encodeLedger } from '../state/ledger/encoding.ts'
import type { LedgerEvent } from '../state/ledger/events.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { presentDeploy } from '../state/ledger/history.ts'
import { nextLedger } from '../state/ledger/next-ledger.ts'
import type { RunRecord } from '../state/ledger/run-record.ts'
import type { LedgerStore } from '../state/ledger/store.ts'
import type { LockedSession } from '../state/lock/with-lock.ts'
import { withSignal } from '../util/signal-scope.ts'
import type { RunEvent } from './events.ts'
import { hasChangedIn } from './report/facts.ts'
import { summarizeForLedger } from './report/ledger-summary.ts'

/** Takes a run's events, and is the one place that writes the ledger. Until it is opened, it stores nothing. */
export class Journal {
  readonly events: RunEvent[] = []
  readonly #store: LedgerStore
  readonly #secrets: Secrets
  readonly #inTurn = pLimit(1)
  #ledger: Ledger
  #isStored = false
  #open: { session: LockedSession; run: RunRecord } | undefined

  constructor(store: LedgerStore, secrets: Secrets) {
    this.#store = store
    this.#secrets = secrets
    this.#ledger = store.ledger
  }

  get ledger(): Ledger {
    return this.#ledger
  }

  /** The deployed version, as the cluster has it on record. */
  get version(): string | null {
    return this.#store.ledger.version
  }

  /** This run's deploy, once it has one. */
  get deploy(): Deploy | undefined {
    return this.#open && presentDeploy(this.#ledger)
  }

  /** Corrects the ledger for what has happened since it was written. Those events are not this run's. */
  catchUp(events: LedgerEvent[]): void {
    this.#ledger = events.reduce(nextLedger, this.#ledger)
  }

  open(session: LockedSession, run: RunRecord): void {
    this.#open = { session, run }
    this.note({ type: 'run-recorded', run })
  }

  readonly note = (event: RunEvent): void => {
    if (this.#open) this.#ledger = nextLedger(this.#ledger, event as LedgerEvent)
    if (event.type === 'changed') this.#secrets.addFrom(manifestsIn(event.changes))
    this.events.push(
      event.type === 'changed' ? { ...event, changes: event.changes.map(withoutBodies) } : event,
    )
  }

  async record(event: RunEvent): Promise<void> {
    if (!this.#open) return this.note(event)
    // A sync that would overflow the ledger is refused here, before anything of it is stored or done.
    if (event.type === 'sync-planned') encodeLedger(nextLedger(this.#ledger, event), { isBeforeSync: true })
    this.note(event)
    await this.#write(this.#open)
  }

  /** Notes what only `status` needs. Nothing waits until that is stored, and it is no reason for a run's first write. */
  noteProgress(event: RunEvent): void {
    this.note(event)
    // Whatever fails this write will fail the next one too, which is awaited.
    if (this.#open && this.#isStored) this.#write(this.#open).catch(() => {})
  }

  #write({ session, run }: { session: LockedSession; run: RunRecord }): Promise<void> {
    this.#isStored = true
    return this.#inTurn(() => {
      const summary = summarizeForLedger(this.events, this.#secrets)
      const encoded = encodeLedger(
        nextLedger(this.#ledger, { type: 'run-recorded', run: { ...run, ...summary } }),
      )
      this.#ledger = encoded.ledger
      // The write goes on after an interrupt, and stops only when the lock is lost.
      return withSignal(session.lockLost, () => this.#store.write(session.kube, encoded))
    })
  }

  close(status: RunRecord['status']): Promise<void> {
    if (this.#open) this.#open.run = { ...this.#open.run, status, finishedAt: new Date().toISOString() }
    return this.record({ type: 'run-ended', hasChanged: hasChangedIn(this.events) })
  }
}

/** Keeps the whole object only for a workload, whose images and restarts the report shows. */
function withoutBodies(change: Change): Change {
  return templatePathOf(change.id) ? change : { ...change, before: undefined, after: undefined }
}
