import { unlessForbidden } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { LEASES } from '../../objects/kinds.ts'
import type { LiveMetadata } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Log } from '../../util/log.ts'
import { sleep } from '../../util/time.ts'

export const LEASE_NAME = 'shipstep'

const LOOK_EVERY_MS = 500

const LONGEST_LOOK_MS = 2000
const DEFAULT_LEASE_SECONDS = 25

/** The times of the lock. They are all fractions of the Lease's duration, so that their order always holds. */
export interface LockTiming {
  leaseSeconds: number
  renewEveryMs: number
  /** How long the holder may write after a renewal. It stops before another run can take over. */
  validForMs: number
  /** How long after a renewal the holder gives up. Until then it only pauses, so that it outlasts an outage. */
  giveUpAfterMs: number
  /** How long Helm has to record an interrupt once the lock is no longer valid. It is killed before the Lease expires. */
  killAfterMs: number
}

export function lockTiming(leaseSeconds = DEFAULT_LEASE_SECONDS): LockTiming {
  const ms = leaseSeconds * 1000
  return {
    leaseSeconds,
    renewEveryMs: ms * 0.08,
    validForMs: ms * 0.8,
    giveUpAfterMs: ms * 6,
    killAfterMs: ms * 0.12,
  }
}

export interface Lease {
  metadata: LiveMetadata
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; acquireTime?: string; renewTime?: string }
}

class LockedError extends ShipstepError {
  override readonly exitCode = 3
}

export function readLease(kube: KubeClient, namespace: string): Promise<Lease | undefined> {
  return kube.get<Lease>(LEASES, { namespace, name: LEASE_NAME })
}

/** Whether a run seems to hold the lock. It goes by the holder's clock, so it only serves to keep out of that run's way. */
export async function readIsLocked(kube: KubeClient, namespace: string): Promise<boolean> {
  const { spec = {} } = (await unlessForbidden(readLease(kube, namespace))) ?? {}
  const { holderIdentity, renewTime = '', leaseDurationSeconds = DEFAULT_LEASE_SECONDS } = spec
  return Boolean(holderIdentity) && Date.parse(renewTime) + leaseDurationSeconds * 1000 > kube.serverTime()
}

/**
 * Waits until the Lease is free or has expired, and returns it. No clocks are compared: the holder is dead if the
 * Lease does not change for its whole duration while we watch.
 */
export async function waitForFreeLease(
  kube: KubeClient,
  stateNamespace: string,
  log: Log,
  deadline: number,
): Promise<Lease | undefined> {
  let seen: Lease | undefined
  let watchedMs = 0
  for (let lookedAt = performance.now(); ; lookedAt = performance.now()) {
    if (seen) await sleep(LOOK_EVERY_MS, kube.signal)
    const lease = await readLease(kube, stateNamespace)
    const holder = lease?.spec.holderIdentity
    if (!holder) return lease
    const { leaseDurationSeconds = DEFAULT_LEASE_SECONDS } = lease.spec
    if (!seen)
      log.info(`The lock is held by ${holder}. If it is dead, the lock expires in ${leaseDurationSeconds} s.`)
    // The time of an outage hardly counts, since the holder could not renew either, and is about to.
    watchedMs += Math.min(performance.now() - lookedAt, LONGEST_LOOK_MS)
    if (lease.metadata.resourceVersion !== seen?.metadata.resourceVersion) {
      if (seen && performance.now() >= deadline) {
        throw new LockedError(
          `Another run holds the lock: ${holder}`,
          'Let it finish, or wait for it with --lock-timeout.',
        )
      }
      watchedMs = 0
    } else if (watchedMs >= leaseDurationSeconds * 1000) {
      log.warn(`The lock of ${holder} has expired.`)
      return lease
    }
    seen = lease
  }
}
