import type { Waiver } from '../plan/rules/waivers.ts'
import { VERIFY_KEY } from '../plan/task.ts'
import { withoutSynced, withReleaseSynced } from '../state/ledger/format.ts'
import type { Outcome } from './recorder.ts'
import type { Outline } from './report.ts'
import type { RunContext } from './run.ts'

/** The last task of a run. Without a verification, it only takes one look. */
export async function judgeHealth(
  { session, store, recorder, health, verifyLimits }: RunContext,
  { verifies }: Pick<Outline, 'verifies'>,
  waivers: Waiver[],
): Promise<void> {
  // A rehearsal is there to find what will fail.
  if (!verifies)
    return void (await (session.rehearsal ? health.verify(verifyLimits, waivers) : health.lookOnce()))

  // Until it has passed they count as unsynced, so that however it ends, the next `up` deploys a corrected chart.
  const synced = store.ledger.partial?.synced.filter((it) => health.releases.includes(it)) ?? []
  const verify = async (): Promise<Outcome> => {
    if (session.access.mode === 'write')
      await store.update(session.kube, (ledger) => withoutSynced(ledger, synced))
    return health.verify(verifyLimits, waivers)
  }
  await recorder.step(VERIFY_KEY, verify, (ledger) => synced.reduce(withReleaseSynced, ledger))
}
