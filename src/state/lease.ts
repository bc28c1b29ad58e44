import type { KubeClient } from '../clients/kube/client.ts'
import { LEASES } from '../objects/kinds.ts'
import type { LiveMetadata } from '../objects/object.ts'
import { ShipstepError } from '../util/errors.ts'
import type { Log } from '../util/log.ts'
import { sleep } from '../util/time.ts'

export const LEASE_NAME = 'shipstep'
export const LEASE_SECONDS = 25
const LOOK_EVERY_MS = 500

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

/**
 * Gives the Lease once it is free or has expired. No two clocks are compared: a holder is alive if the Lease
 * changes, and dead if it has stood still for its whole duration while we watched.
 */
export async function awaitVacancy(
  kube: KubeClient,
  stateNamespace: string,
  log: Log,
  deadline: number,
): Promise<Lease | undefined> {
  let seen: Lease | undefined
  let unchangedSince = 0
  for (;;) {
    const lease = await readLease(kube, stateNamespace)
    const holder = lease?.spec.holderIdentity
    if (!holder) return lease
    const { leaseDurationSeconds = LEASE_SECONDS } = lease.spec
    if (!seen)
      log.info(`The lock is held by ${holder}. If it is dead, the lock expires in ${leaseDurationSeconds} s.`)
    if (lease.metadata.resourceVersion !== seen?.metadata.resourceVersion) {
      if (seen && performance.now() >= deadline) {
        throw new LockedError(
          `Another run holds the lock: ${holder}`,
          'Let it finish, or wait for it with --lock-timeout.',
        )
      }
      unchangedSince = performance.now()
    } else if (performance.now() - unchangedSince >= leaseDurationSeconds * 1000) {
      log.warn(`The lock of ${holder} has expired.`)
      return lease
    }
    seen = lease
    await sleep(LOOK_EVERY_MS, kube.signal)
  }
}
