import { restore } from '../../repair/restore.ts'
import { type BackedUpRun, readBackedUpRun } from '../../state/backups.ts'
import { withLock } from '../../state/lock/with-lock.ts'
import type { Session } from '../../state/session.ts'
import { connect } from '../connect.ts'
import type { Host } from '../host.ts'
import { restoreText } from '../output/repairs.ts'
import type { SessionFlags } from '../session-flags.ts'

interface RestoreFlags extends SessionFlags {
  dryRun?: boolean
  lockTimeout: number
}

export async function run(host: Host, flags: RestoreFlags, [runId = '']: string[]): Promise<number> {
  const { dryRun = false } = flags
  const session = await connect(host, flags)
  const read = (): Promise<BackedUpRun> => readBackedUpRun(session.kube, session.stateNamespace, runId)
  const write = async ({ kube, concurrency }: Session, backups: BackedUpRun): Promise<number> => {
    const report = await restore(kube, backups, { dryRun, concurrency })
    host.terminal.result({ runId, dryRun, ...report }, (paint) => restoreText(report, dryRun, paint))
    const outcomes = report.objects.map(({ outcome }) => outcome)
    if (report.gaps.length > 0 || outcomes.includes('failed')) return 1
    if (!outcomes.includes('refused')) return 0
    return dryRun ? 2 : 1
  }
  if (dryRun) return write(session, await read())
  return withLock(session, { command: 'restore', lockTimeoutMs: flags.lockTimeout }, { read, write })
}
