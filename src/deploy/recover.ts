// How a run takes up after one that was cut off.

import pLimit from 'p-limit'
import { markFailed, type ReleaseHistory, readHistory, recordStorage } from '../clients/helm/records.ts'
import { unlessForbidden } from '../clients/kube/api-error.ts'
import { type NamespacedName, namespacedName } from '../objects/object.ts'
import { finishRecreation } from '../plan/remedies/recreate.ts'
import { listCopies } from '../state/copies.ts'
import type { DeployedRelease } from '../state/ledger/deploy.ts'
import type { EventOf } from '../state/ledger/events.ts'
import type { Ledger } from '../state/ledger/format.ts'
import { abandonedRevisions, namespacesOfUnfinishedRun, releasesToRead } from '../state/ledger/history.ts'
import { LedgerStore } from '../state/ledger/store.ts'
import type { Session } from '../state/session.ts'
import type { RunContext } from './context.ts'
import { Journal } from './journal.ts'
import { resumeAutoSync } from './step-api/argocd.ts'

/** Reads the ledger, and corrects it for what a run that was cut off, or anybody else, has done since it was written. */
export async function readJournal(session: Session): Promise<Journal> {
  const { kube, stateNamespace, readConcurrency, secrets } = session
  const journal = new Journal(await LedgerStore.read(kube, stateNamespace), secrets)
  const limit = pLimit(readConcurrency)
  // What this user may not read stays as it is on record, for a later run to correct.
  const seen = await limit.map(releasesToRead(journal.ledger), (it) =>
    unlessForbidden(readReleaseSeen(session, it)),
  )
  const copies = await limit.map(namespacesOfUnfinishedRun(journal.ledger), (it) =>
    unlessForbidden(listCopies(kube, it)),
  )
  journal.catchUp([
    ...seen.filter((it) => it !== undefined),
    ...copies
      .flatMap((it) => it ?? [])
      .filter(({ origin }) => origin.run === journal.ledger.runs[0]?.id)
      .map((it) => ({ type: 'copied' as const, ...it })),
  ])
  return journal
}

async function readReleaseSeen(
  { kube, env }: Session,
  release: NamespacedName,
): Promise<EventOf<'release-seen'>> {
  return releaseSeen(release, await readHistory(kube, recordStorage(env), release))
}

export function releaseSeen(
  { namespace, name }: NamespacedName,
  history: ReleaseHistory | undefined,
): EventOf<'release-seen'> {
  const revisions = (history?.revisions ?? []).map(({ number, status, runId, record }) => ({
    number,
    status,
    runId,
    uid: record.uid,
  }))
  return { type: 'release-seen', release: { namespace, name }, revisions }
}

export function hasLeftovers(ledger: Ledger): boolean {
  return ledger.paused.length + ledger.recreating.length + abandonedRevisions(ledger).size > 0
}

/** Finishes what an earlier run has left half done. Its programs have ended, or this run would not have the lock. */
export async function recover(run: RunContext): Promise<undefined> {
  const { session, journal } = run
  const { kube, env, access, log } = session
  if (access.mode === 'dry-run') return
  const { paused, recreating, deploys } = journal.ledger
  for (const application of paused) await resumeAutoSync(run, application)
  for (const copy of recreating) await finishRecreation(run, copy)
  const pending = deploys.flatMap(({ releases }) => releases.filter(({ fault }) => fault === 'pending'))
  const fail = async (release: DeployedRelease): Promise<void> => {
    const { revisions = [] } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    const revision = revisions.find(({ record }) => record.uid === release.after?.uid)
    if (!revision) return
    await markFailed(
      kube,
      revision,
      `Its run was cut off, and shipstep's run ${access.runId} has marked it as failed`,
    )
    log.info(
      `Marked revision ${revision.number} of ${namespacedName(release)} as failed, since an earlier run has left it pending.`,
    )
    journal.note(await readReleaseSeen(session, release))
  }
  await pLimit(session.concurrency).map(pending, (it) => unlessForbidden(fail(it)))
}
