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
  hasOperationId,
  hasRunningOperation,
  isSyncedAndHealthy,
  operationOutcome,
  syncOperation,
} from './status.ts'
import { isRetryingClientSide } from './stuck.ts'

const REFRESH_ANNOTATION = 'argocd.argoproj.io/refresh'
// Argo CD up to 3.3.1 decides on its migration from a cache, which lags seconds behind the repair of a CRD.
const CACHE_LAG_PAUSES_MS = [2000, 4000, 8000, 16_000, 32_000, 0]

/** Syncs one Application and waits for it, with one deadline for all calls. */
export class ApplicationSyncer {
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
      // If the reply to our write was lost, the retry conflicts, and the operation is already in place.
      if (
        hasOperationId(application.operation, id) ||
        hasOperationId(application.status?.operationState?.operation, id)
      )
        return true
      if (isRetryingClientSide(application)) {
        // Terminate the operation, as `argocd app terminate-op` does.
        await patchUnlessChanged(this.#kube, application, {
          status: { operationState: { phase: 'Terminating' } },
        })
        return false
      }
      // The old state goes in the same write, or the controller would merge ours into it.
      const start = { operation: syncOperation(application, id, prune), status: { operationState: null } }
      return !hasRunningOperation(application) && (await patchUnlessChanged(this.#kube, application, start))
    })
    await this.#until('finish its sync', (application) => {
      const outcome = operationOutcome(application, id)
      if (outcome === 'superseded') throw this.#failure("had shipstep's sync replaced by another operation")
      return outcome !== 'running'
    })
    return operationOutcome(this.#application, id) === 'succeeded'
  }

  /** Waits for Synced and Healthy, in a status that the controller worked out after this call began. */
  async waitUntilHealthy(): Promise<void> {
    // Refresh twice, because a refresh that is already under way can consume the first request.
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

/**
 * Patches the Application, and returns false if somebody, most likely the controller, has changed it since it was
 * read.
 */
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
