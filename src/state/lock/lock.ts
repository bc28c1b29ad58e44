import { hasStatus } from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES, type RequestPolicy } from '../../clients/kube/client.ts'
import { ensureNamespace } from '../../clients/kube/namespaces.ts'
import { objectPath } from '../../clients/kube/resource.ts'
import { LEASES } from '../../objects/kinds.ts'
import { messageWithHint, ShipstepError } from '../../util/errors.ts'
import { type Log, withTimestamp } from '../../util/log.ts'
import { sleep } from '../../util/time.ts'
import { formatDuration } from '../../util/units.ts'
import type { Session } from '../session.ts'
import { LEASE_NAME, type Lease, type LockTiming, readLease } from './lease.ts'

const REQUEST_LIMIT_MS = 10_000
const RELEASE_LIMIT_MS = 5000
const PAUSE_MS = 200

/**
 * A Lease that is renewed for as long as this process holds it. While renewals fail, the holder pauses. Each renewal
 * names the Lease's last version, so one that succeeds proves that nobody has taken the lock meanwhile.
 */
export class Lock {
  readonly #kube: KubeClient
  readonly #address: { namespace: string; name: string }
  readonly #holder: string
  readonly #timing: LockTiming
  readonly #log: Log
  readonly #interrupt: AbortSignal
  readonly #lost = new AbortController()
  #resourceVersion: string | undefined
  #renewedAt = 0
  #failedAt = -Infinity
  #isPaused = false
  #lastTick = 0
  #timer: NodeJS.Timeout | undefined
  #renewal: Promise<boolean> | undefined

  constructor({ kube, stateNamespace: namespace, lockTiming: timing, log, signal }: Session, holder: string) {
    this.#log = log
    this.#interrupt = signal()
    this.#kube = kube.withGuard({ signal: () => this.lost, async untilMayWrite() {} })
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
    this.#renewedAt = started
    this.#lastTick = performance.now()
    this.#timer = setInterval(() => this.#tick(), this.#timing.renewEveryMs)
    return true
  }

  /** Waits while the lock may have expired, and throws if it is lost. */
  async untilHeld(): Promise<void> {
    while (!this.remainingMs()) await sleep(PAUSE_MS, this.lost)
  }

  /** Waits until a renewal succeeds, and returns whether any has failed in the last `ms` or since. */
  async outlastOutage(ms: number): Promise<boolean> {
    const since = performance.now() - ms
    while (!(await this.#renew())) await sleep(this.#timing.renewEveryMs, this.lost)
    return this.#failedAt >= since
  }

  /**
   * How much longer the holder may write, should no renewal succeed, or undefined if the lock is lost. It checks the
   * clock itself, since a suspended process may get here before any timer fires.
   */
  remainingMs(): number | undefined {
    const remaining = this.#renewedAt + this.#timing.validForMs - performance.now()
    if (remaining <= 0 && !this.lost.aborted) this.#pauseOrGiveUp()
    return this.lost.aborted ? undefined : Math.max(0, remaining)
  }

  /** Releases the Lease. If that fails, it returns the cause, and the Lease expires by itself. */
  async release(): Promise<string | undefined> {
    clearInterval(this.#timer)
    if (this.lost.aborted) return undefined
    const giveUp = setTimeout(() => this.#lose('the API server did not answer'), RELEASE_LIMIT_MS)
    try {
      await this.#renewal
      for (let isHeld = true; isHeld; )
        isHeld = await this.#patch({ holderIdentity: null }).then(
          () => false,
          (error: unknown) => (hasStatus(error, 404, 409) ? this.#isOurs() : Promise.reject(error)),
        )
      return undefined
    } catch (error) {
      return messageWithHint(error)
    } finally {
      clearTimeout(giveUp)
    }
  }

  #tick(): void {
    this.remainingMs()
    this.#lastTick = performance.now()
    void this.#renew()
  }

  /** Returns whether the Lease was renewed. Calls that overlap share one request. */
  #renew(): Promise<boolean> {
    this.#renewal ??= this.#sendRenewal().finally(() => {
      this.#renewal = undefined
    })
    return this.#renewal
  }

  async #sendRenewal(): Promise<boolean> {
    const started = performance.now()
    try {
      this.#resourceVersion = await this.#patch({ renewTime: microTime() }, { maxAttempts: 1 })
    } catch (error) {
      this.#failedAt = performance.now()
      // Any other failure is tried again at the next tick.
      if (hasStatus(error, 404, 409) && !(await this.#isOurs().catch(() => true)))
        this.#lose('its Lease was taken over or deleted')
      return false
    }
    this.#renewedAt = started
    if (this.#isPaused) this.#log.info(withTimestamp('The lock is renewed, so the run goes on.'))
    this.#isPaused = false
    return true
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

  async #patch(spec: object, policy: Partial<RequestPolicy> = {}): Promise<string> {
    const { metadata } = await this.#kube.withGuard(policy).request({
      method: 'PATCH',
      path: objectPath(LEASES, this.#address),
      body: { metadata: { resourceVersion: this.#resourceVersion }, spec },
      contentType: PATCH_TYPES.merge,
      timeoutMs: REQUEST_LIMIT_MS,
    })
    return metadata.resourceVersion
  }

  #pauseOrGiveUp(): void {
    const { validForMs, giveUpAfterMs } = this.#timing
    const now = performance.now()
    const trouble = `could not be renewed for ${formatDuration(now - this.#renewedAt)} at ${this.#kube.context.cluster.server}`
    if (now - this.#lastTick > validForMs / 2) {
      this.#lose(
        `the process was suspended, or a step blocked the event loop, for ${formatDuration(now - this.#lastTick)}`,
        'Run it again. In a step, await `exec` instead of calling execSync or spawnSync.',
      )
    } else if (now - this.#renewedAt > giveUpAfterMs || this.#interrupt.aborted) this.#lose(`it ${trouble}`)
    else if (!this.#isPaused)
      this.#log.warn(
        `The lock ${trouble}. The run pauses until that succeeds, for up to ${formatDuration(giveUpAfterMs - validForMs)}.`,
      )
    this.#isPaused = true
  }

  #lose(cause: string, hint = 'Check `shipstep status`, and run this again.'): void {
    this.#lost.abort(new ShipstepError(`This run lost its lock and stopped writing: ${cause}`, hint))
  }
}

function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z')
}
