import { randomBytes } from 'node:crypto'
import { messageWithHint } from '../../util/errors.ts'
import { withWatchdog } from '../../util/watchdog/watchdog.ts'
import { BackupWriter, pruneBackups } from '../backups.ts'
import { awaitVacancy, readLease } from '../lease.ts'
import { Lock } from '../lock.ts'
import type { Access, Session } from './session.ts'
import { within } from './signals.ts'

/** A session that may write, for as long as it holds the lock. */
export interface LockedSession extends Session {
  access: Extract<Access, { mode: 'write' }>
  /** For what must still be written after an interrupt. Only the loss of the lock stops that. */
  lockLost: AbortSignal
}

export interface LockRequest {
  command: string
  lockTimeoutMs: number
}

type Work<T> = (session: LockedSession) => Promise<T>

interface Halves<Read, Result> {
  /** Runs while the lock is free, and again if somebody else gets it first. So a run that is refused leaves no trace. */
  read: () => Promise<Read>
  write: (session: LockedSession, read: Read) => Promise<Result>
}

export async function underLock<Read, Result>(
  session: Session,
  { command, lockTimeoutMs }: LockRequest,
  { read, write }: Halves<Read, Result>,
): Promise<Result> {
  const { kube, stateNamespace, operator } = session
  const deadline = performance.now() + lockTimeoutMs
  for (;;) {
    const lease = await awaitVacancy(kube, stateNamespace, session.log, deadline)
    const [reading] = await Promise.allSettled([read()])
    // Another run's work in progress looks like damage: a release that is pending, for one.
    if (reading.status === 'rejected') {
      const now = await readLease(kube, stateNamespace)
      if (now?.metadata.resourceVersion === lease?.metadata.resourceVersion) throw reading.reason
    }
    session.signal().throwIfAborted()
    const runId = newRunId()
    const lock = new Lock(kube, stateNamespace, `${runId} (${command}, by ${operator})`)
    if (reading.status === 'fulfilled' && (await lock.take(lease)))
      return hold(session, lock, runId, (locked) => write(locked, reading.value))
  }
}

async function hold<T>(session: Session, lock: Lock, runId: string, work: Work<T>): Promise<T> {
  const { stateNamespace, argocd, log } = session
  const guard = { assertMayWrite: () => lock.assertHeld() }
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
      () => lock.remainingMs(),
      () => within(signal, () => work(locked)),
    )
  } finally {
    if (!locked.access.backups.isEmpty && !signal.aborted) {
      await within(signal, () => pruneBackups(locked.kube, stateNamespace)).catch((error: unknown) =>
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
