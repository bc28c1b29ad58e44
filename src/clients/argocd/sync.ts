import { randomUUID } from 'node:crypto'
import { ShipstepError, TimedOutError } from '../../util/errors.ts'
import { poll, sleep } from '../../util/time.ts'
import { formatDuration } from '../../util/units.ts'
import { hasStatus, withoutValues } from '../kube/api-error.ts'
import type { KubeClient } from '../kube/client.ts'
import { APPLICATIONS, type Application, applicationName } from './application.ts'
import {
  describeStatus,
  hasFailedMigration,
  isOperating,
  isOurs,
  isSyncedAndHealthy,
  operationOutcome,
  syncOperation,
} from './status.ts'
import { isRetryingInVain } from './stuck.ts'

const REFRESH_ANNOTATION = 'argocd.argoproj.io/refresh'
// Argo CD up to 3.3.1 decides on its migration from a cache, which lags seconds behind the repair of a CRD.
const CACHE_LAG_PAUSES_MS = [2000, 4000, 8000, 16_000, 32_000, 0]

/** Follows one Application, with one deadline for all that is asked of it. */
export class Follower {
  readonly #kube: KubeClient
  readonly #timeoutMs: number
  readonly #deadline: number
  #application: Application

  constructor(kube: KubeClient, application: Application, timeoutMs: number) {
    this.#kube = kube
    this.#application = application
    this.#timeoutMs = timeoutMs
    this.#deadline = performance.now() + timeoutMs
  }

  /** Starts a sync once no other is running, and waits for it to succeed. */
  async sync(prune: boolean): Promise<void> {
    for (const pauseMs of CACHE_LAG_PAUSES_MS) {
      if (await this.#attemptSync(prune)) return
      if (!hasFailedMigration(this.#application) || performance.now() + pauseMs > this.#deadline) break
      await sleep(pauseMs, this.#kube.signal)
    }
    throw this.#failure('failed to sync')
  }

  async #attemptSync(prune: boolean): Promise<boolean> {
    const id = randomUUID()
    await this.#until('finish the operation before ours', async (application) => {
      // A write whose reply was lost comes back here as a conflict, with the operation in place.
      if (isOurs(application.operation, id) || isOurs(application.status?.operationState?.operation, id))
        return true
      if (isRetryingInVain(application)) {
        // As `argocd app terminate-op` does.
        await patchUnlessChanged(this.#kube, application, {
          status: { operationState: { phase: 'Terminating' } },
        })
        return false
      }
      // The old state goes in the same write, or the controller would merge ours into it.
      const start = { operation: syncOperation(application, id, prune), status: { operationState: null } }
      return !isOperating(application) && (await patchUnlessChanged(this.#kube, application, start))
    })
    await this.#until('finish its sync', (application) => {
      const outcome = operationOutcome(application, id)
      if (outcome === 'superseded') throw this.#failure("had shipstep's sync replaced by another operation")
      return outcome !== 'running'
    })
    return operationOutcome(this.#application, id) === 'succeeded'
  }

  /** Waits for Synced and Healthy, in a status that the controller worked out after this call began. */
  async settle(): Promise<void> {
    // Twice, because a refresh that is already under way can take the first request for its own.
    await this.#refresh()
    await this.#refresh()
    await this.#until('become Synced and Healthy', isSyncedAndHealthy)
  }

  async #refresh(): Promise<void> {
    const { metadata } = this.#application
    const depth = metadata.annotations?.[REFRESH_ANNOTATION] ?? 'normal'
    await this.#kube.patch(APPLICATIONS, metadata, {
      metadata: { annotations: { [REFRESH_ANNOTATION]: depth } },
    })
    await this.#until(
      "get its controller's attention",
      (application) => !application.metadata.annotations?.[REFRESH_ANNOTATION],
    )
  }

  async #until(
    goal: string,
    isReached: (application: Application) => boolean | Promise<boolean>,
  ): Promise<void> {
    const probe = async (): Promise<boolean> => {
      const application = await this.#kube.get<Application>(APPLICATIONS, this.#application.metadata)
      if (!application) throw this.#failure('has been deleted')
      this.#application = application
      return isReached(application)
    }
    if (await poll(probe, { timeoutMs: this.#deadline - performance.now(), signal: this.#kube.signal }))
      return
    throw this.#failure(`did not ${goal} within ${formatDuration(this.#timeoutMs)}`, TimedOutError)
  }

  #failure(what: string, Failure = ShipstepError): ShipstepError {
    const account = describeStatus(this.#application).map((line) =>
      withoutValues(line, line.includes('Secret')),
    )
    return new Failure(
      [`Application ${applicationName(this.#application)} ${what}`, ...account].join('\n  '),
      'Look at it in Argo CD, fix the cause, and run this again.',
    )
  }
}

/** False if somebody, most likely the controller, has written to it since it was read. */
export async function patchUnlessChanged(
  kube: KubeClient,
  { metadata }: Application,
  changes: object,
): Promise<boolean> {
  try {
    await kube.patch(APPLICATIONS, metadata, {
      metadata: { resourceVersion: metadata.resourceVersion },
      ...changes,
    })
    return true
  } catch (error) {
    if (hasStatus(error, 409)) return false
    throw error
  }
}
