import { randomBytes } from 'node:crypto'
import { messageWithHint } from '../../util/errors.ts'
import { withSignal } from '../../util/signal-scope.ts'
import { withWatchdog } from '../../util/watchdog/watchdog.ts'
import { BackupWriter, pruneBackups } from '../backups.ts'
import type { Phase } from '../ledger/task-key.ts'
import type { Access, Session } from '../session.ts'
import { readLease, waitForFreeLease } from './lease.ts'
import { Lock } from './lock.ts'

/** A session that may write, for as long as it holds the lock. */
export interface LockedSession extends Session {
  access: Extract<Access, { mode: 'write' }>
  /** Aborted only when the lock is lost. It is the signal for writes that must go on after an interrupt. */
  lockLost: AbortSignal
}

export interface LockRequest {
  command: CommandName
  lockTimeoutMs: number
}

type Work<T> = (session: LockedSession) => Promise<T>

interface Phases<Read, Result> {
  /**
   * The read phase runs before the lock is taken, so a refused run leaves no trace. It is repeated if another run gets
   * the lock first.
   */
  read: () => Promise<Read>
  write: (session: LockedSession, read: Read) => Promise<Result>
}

/** The command that holds the lock, as the Lease and the ledger name it. */
export type CommandName =
  | 'up'
  | `up --phase ${Phase}`
  | 'run'
  | 'sync'
  | 'apply'
  | 'plan'
  | 'rehearse'
  | 'new'
  | 'rollback'
  | 'fix'
  | 'restore'

export async function withLock<Read, Result>(
  session: Session,
  { command, lockTimeoutMs }: LockRequest,
  { read, write }: Phases<Read, Result>,
): Promise<Result> {
  const { kube, stateNamespace, operator } = session
  const deadline = performance.now() + lockTimeoutMs
  for (;;) {
    const lease = await waitForFreeLease(kube, stateNamespace, session.log, deadline)
    const [reading] = await Promise.allSettled([read()])
    // If another run took the lock meanwhile, its work in progress may have caused the failure. Wait and read again.
    if (reading.status === 'rejected') {
      const now = await readLease(kube, stateNamespace)
      if (now?.metadata.resourceVersion === lease?.metadata.resourceVersion) throw reading.reason
    }
    session.signal().throwIfAborted()
    const runId = newRunId()
    const lock = new Lock(session, `${runId} (${command}, by ${operator})`)
    if (reading.status === 'fulfilled' && (await lock.take(lease)))
      return runLocked(session, lock, runId, (locked) => write(locked, reading.value))
  }
}

async function runLocked<T>(session: Session, lock: Lock, runId: string, work: Work<T>): Promise<T> {
  const { stateNamespace, argocd, log } = session
  const guard = {
    untilMayWrite: () => lock.untilHeld(),
    outlastOutage: (ms: number) => lock.outlastOutage(ms),
  }
  const locked: LockedSession = {
    ...session,
    kube: session.kube.withGuard(guard),
    argocd: { ...argocd, kube: argocd.kube.withGuard(guard) },
    access: { mode: 'write', runId, backups: new BackupWriter(stateNamespace, runId) },
    lockLost: lock.lost,
  }
  const signal = AbortSignal.any([session.signal(), lock.lost])
  try {
    return await withWatchdog(
      { remainingMs: () => lock.remainingMs(), killAfterMs: session.lockTiming.killAfterMs },
      () => withSignal(signal, () => work(locked)),
    )
  } finally {
    if (!locked.access.backups.isEmpty && !signal.aborted) {
      await withSignal(signal, () => pruneBackups(locked.kube, stateNamespace)).catch((error: unknown) =>
        log.warn(`The oldest backups could not be deleted: ${messageWithHint(error)}`),
      )
    }
    const cause = await lock.release()
    if (cause) log.warn(`The lock could not be released, and will expire by itself. ${cause}`)
  }
}

function newRunId(): string {
  const time = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-')
  return `${time}-${randomBytes(3).toString('hex')}`
}
