import { hasStatus } from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../../clients/kube/client.ts'
import { ensureNamespace } from '../../clients/kube/namespaces.ts'
import { objectPath } from '../../clients/kube/resource.ts'
import { LEASES } from '../../objects/kinds.ts'
import { messageWithHint, ShipstepError } from '../../util/errors.ts'
import { formatDuration } from '../../util/units.ts'
import { LEASE_NAME, type Lease, type LockTiming, readLease } from './lease.ts'

const REQUEST_LIMIT_MS = 5000

/** A Lease that is renewed for as long as this process holds it. */
export class Lock {
  readonly #kube: KubeClient
  readonly #address: { namespace: string; name: string }
  readonly #holder: string
  readonly #timing: LockTiming
  readonly #lost = new AbortController()
  #resourceVersion: string | undefined
  #validUntil = 0
  #lastTick = 0
  #timer: NodeJS.Timeout | undefined
  #renewal: Promise<void> | undefined

  constructor(kube: KubeClient, namespace: string, holder: string, timing: LockTiming) {
    this.#kube = kube.withGuard({ signal: () => this.lost, assertMayWrite() {} })
    this.#address = { namespace, name: LEASE_NAME }
    this.#holder = holder
    this.#timing = timing
  }

  get lost(): AbortSignal {
    return this.#lost.signal
  }

  /** Tries to take the Lease, and returns false if it has changed since it was `seen`. */
  async take(seen: Lease | undefined): Promise<boolean> {
    const started = performance.now()
    const spec = {
      holderIdentity: this.#holder,
      leaseDurationSeconds: this.#timing.leaseSeconds,
      acquireTime: microTime(),
      renewTime: microTime(),
    }
    this.#resourceVersion = seen?.metadata.resourceVersion
    if (!(await this.#claim(() => (seen ? this.#patch(spec) : this.#create(spec))))) return false
    this.#validUntil = started + this.#timing.validForMs
    this.#lastTick = performance.now()
    this.#timer = setInterval(() => this.#tick(), this.#timing.renewEveryMs)
    return true
  }

  /**
   * Throws if the lock is lost. It checks the clock itself, since a suspended process may get here before any timer
   * fires.
   */
  assertHeld(): void {
    this.#checkExpiry()
    this.lost.throwIfAborted()
  }

  /** How much longer the holder may write, should no renewal succeed. */
  remainingMs(): number {
    return this.lost.aborted ? 0 : Math.max(0, this.#validUntil - performance.now())
  }

  /** Releases the Lease. If that fails, it returns the cause, and the Lease expires by itself. */
  async release(): Promise<string | undefined> {
    clearInterval(this.#timer)
    if (this.lost.aborted) return undefined
    const giveUp = setTimeout(() => this.#lose('the API server did not answer'), REQUEST_LIMIT_MS)
    try {
      await this.#renewal
      while (await this.#isOurs()) await this.#claim(() => this.#patch({ holderIdentity: null }))
      return undefined
    } catch (error) {
      return messageWithHint(error)
    } finally {
      clearTimeout(giveUp)
    }
  }

  #tick(): void {
    this.#checkExpiry()
    this.#lastTick = performance.now()
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = undefined
    })
  }

  async #renew(): Promise<void> {
    const started = performance.now()
    try {
      this.#resourceVersion = await this.#patch({ renewTime: microTime() })
      this.#validUntil = started + this.#timing.validForMs
    } catch (error) {
      // Any other failure is tried again at the next tick, until the lock expires.
      if (hasStatus(error, 404, 409) && !(await this.#isOurs().catch(() => true)))
        this.#lose('its Lease was taken over or deleted')
    }
  }

  /** Writes the Lease, and returns whether it is ours. A conflict may come from our own write, if its reply was lost. */
  async #claim(write: () => Promise<string>): Promise<boolean> {
    try {
      this.#resourceVersion = await write()
      return true
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error
      return this.#isOurs()
    }
  }

  async #isOurs(): Promise<boolean> {
    const lease = await readLease(this.#kube, this.#address.namespace)
    if (lease?.spec.holderIdentity !== this.#holder) return false
    this.#resourceVersion = lease.metadata.resourceVersion
    return true
  }

  async #create(spec: object): Promise<string> {
    const create = async (): Promise<string> =>
      (await this.#kube.create(LEASES, { metadata: this.#address, spec })).resourceVersion
    return create().catch(async (error: unknown) => {
      if (!hasStatus(error, 404)) throw error
      await ensureNamespace(this.#kube, this.#address.namespace)
      return create()
    })
  }

  async #patch(spec: object): Promise<string> {
    const { metadata } = await this.#kube.request({
      method: 'PATCH',
      path: objectPath(LEASES, this.#address),
      body: { metadata: { resourceVersion: this.#resourceVersion }, spec },
      contentType: PATCH_TYPES.merge,
      timeoutMs: REQUEST_LIMIT_MS,
    })
    return metadata.resourceVersion
  }

  #checkExpiry(): void {
    const now = performance.now()
    if (now <= this.#validUntil) return
    if (now - this.#lastTick > this.#timing.validForMs / 2) {
      this.#lose(
        `the process was suspended, or a step blocked the event loop, for ${formatDuration(now - this.#lastTick)}`,
        'Run it again. In a step, await `exec` instead of calling execSync or spawnSync.',
      )
    } else
      this.#lose(
        `it could not be renewed for ${this.#timing.validForMs / 1000} s at ${this.#kube.context.cluster.server}`,
      )
  }

  #lose(cause: string, hint = 'Check `shipstep status`, and run this again.'): void {
    this.#lost.abort(new ShipstepError(`This run lost its lock and stopped writing: ${cause}`, hint))
  }
}

function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z')
}
