import pLimit from 'p-limit'
import { readHistory, recordStorage } from '../clients/helm/records.ts'
import { unlessForbidden } from '../clients/kube/api-error.ts'
import { namespacedName } from '../objects/object.ts'
import { readIsOwnRevision } from '../plan/sources/helm/rollback/revisions.ts'
import { type Ledger, withoutSynced } from '../state/ledger/format.ts'
import { isOpenPoint, type RollbackPoint } from '../state/ledger/rollback-point.ts'
import type { Session } from '../state/session.ts'

/** How a release of an open rollback point stands now. */
export interface ReleaseState {
  /** The release, as `namespace/name`. */
  release: string
  /** Somebody other than shipstep has made a revision of the release, or has uninstalled it. */
  isChanged: boolean
  /** The release's newest revision has not failed, and is not pending. */
  isSettled: boolean
}

/** Reads the releases of an unfinished run, and corrects the ledger for what others have done to them since. */
export async function readReconciledLedger(
  { kube, env, concurrency }: Session,
  ledger: Ledger,
  command: { isSync: boolean },
): Promise<Ledger> {
  const point = ledger.rollback
  if (!isOpenPoint(point)) return ledger
  const reading = pLimit(concurrency).map(point.releases, async (touched): Promise<ReleaseState> => {
    const latest = (await readHistory(kube, recordStorage(env), touched))?.latest
    const isChanged = latest
      ? !(await readIsOwnRevision(touched, latest))
      : touched.last !== null && !touched.isInFlight
    return { release: namespacedName(touched), isChanged, isSettled: !latest || latest.status === 'deployed' }
  })
  // Leave the ledger as it is for a user who may not read Helm's records, since that user syncs nothing either.
  const states = await unlessForbidden(reading)
  return states ? reconcileLedger(ledger, point, states, command) : ledger
}

export function reconcileLedger(
  ledger: Ledger,
  point: RollbackPoint,
  states: ReleaseState[],
  { isSync }: { isSync: boolean },
): Ledger {
  const changed = states.filter(({ isChanged }) => isChanged).map(({ release }) => release)
  const stale = states
    .filter(({ isChanged, isSettled }) => isChanged || !isSettled)
    .map(({ release }) => release)
  const corrected = withoutSynced(ledger, ledger.partial?.synced.filter((it) => stale.includes(it)) ?? [])
  const hasFailed = ledger.runs.find(({ id }) => id === point.runs.at(-1))?.status !== 'succeeded'
  // A sync after an upgrade that failed is the end of that upgrade.
  const endsUpgrade = isSync && hasFailed && point.from !== point.to && point.steps.length === 0
  const open = endsUpgrade ? { ...point, to: point.from } : point
  const partial = endsUpgrade ? null : corrected.partial
  if (changed.length === 0) return { ...corrected, partial, rollback: open }
  // Somebody else's change ends a sync's rollback point. An upgrade's stays, since its steps and other releases still
  // have to go back.
  const releases = open.releases.filter((it) => !changed.includes(namespacedName(it)))
  return { ...corrected, partial, rollback: open.from === open.to ? null : { ...open, releases } }
}
