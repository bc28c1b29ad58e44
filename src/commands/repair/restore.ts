import { type RestoreReport, restore } from '../../repair/restore.ts'
import { type BackedUpRun, readBackedUpRun } from '../../state/backups.ts'
import { withLock } from '../../state/lock/with-lock.ts'
import type { Session, SessionConfig } from '../../state/session.ts'
import { connect } from '../connect.ts'

/** `restore`: brings back the annotations and the field ownership that a run's repairs have changed. */
export async function restoreRun(
  config: SessionConfig,
  runId: string,
  { dryRun, lockTimeoutMs }: { dryRun: boolean; lockTimeoutMs: number },
): Promise<RestoreReport> {
  const session = await connect(config)
  const read = (): Promise<BackedUpRun> => readBackedUpRun(session.kube, session.stateNamespace, runId)
  const write = ({ kube, concurrency }: Session, backups: BackedUpRun): Promise<RestoreReport> =>
    restore(kube, backups, { dryRun, concurrency })
  if (dryRun) return write(session, await read())
  return withLock(session, { command: 'restore', lockTimeoutMs }, { read, write })
}
