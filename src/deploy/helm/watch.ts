import type { RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import { parseApiPath } from '../../clients/kube/resource.ts'
import { isLongRunning } from '../../health/assess.ts'
import { withEarlierOutcome } from '../../health/history.ts'
import { type Assessment, readHealth } from '../../health/snapshot.ts'
import { distinctTargets, type HealthTarget } from '../../health/targets.ts'
import { describeFailing, formatWaiting } from '../../health/verify.ts'
import { isKind, JOBS, PODS } from '../../objects/kinds.ts'
import { keyOf, namespacedName, type ObjectId, objectId } from '../../objects/object.ts'
import { isUnhealthy } from '../../objects/status.ts'
import type { Plan } from '../../plan/plan.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import { helmTimeoutOf } from '../../plan/sources/helm/settings.ts'
import { messageWithHint } from '../../util/errors.ts'
import { sleep } from '../../util/time.ts'
import type { RunContext } from '../context.ts'
import { healthTargetsOfUnit } from '../health-targets.ts'
import type { CallProgress } from './progress.ts'

const PAUSE_MS = 2000

/** Shows what one call of Helm waits for, and remembers that in case it fails. */
export class HelmWatch {
  /** By when the workloads that were seen to be starting had become healthy, at the latest. */
  startingUntil = 0
  readonly #run: RunContext
  readonly #plan: Plan
  readonly #release: Release
  readonly #progress: CallProgress
  readonly #targets: HealthTarget[]
  readonly #templates: Set<string>
  readonly #lastSeen = new Map<string, Assessment>()
  readonly #ended = new AbortController()
  readonly #watching: Promise<unknown>

  constructor(run: RunContext, plan: Plan, release: Release, progress: CallProgress) {
    this.#run = run
    this.#plan = plan
    this.#release = release
    this.#progress = progress
    const role = release.action === 'uninstall' ? 'leaving' : 'template'
    const templates = healthTargetsOfUnit(release)
    this.#templates = new Set(templates.map(({ id }) => keyOf(id)))
    this.#targets = [
      ...(release.settings.waits ? templates.map((it): HealthTarget => ({ ...it, role })) : []),
      ...release.hooks.flatMap(({ id }) => this.#asHook(id)),
    ]
    // The loop ends with the abort's error, which is ignored.
    this.#watching = Promise.allSettled([this.#watch()])
  }

  /** Reads a hook's health just before Helm deletes it, since a failed hook's Pods are deleted with it. */
  async before({ method, path }: RiskyRequest): Promise<void> {
    const hooks = method === 'DELETE' ? this.#hooksAt([path]) : []
    this.#targets.push(...hooks)
    await this.#readHealth(hooks)
  }

  async end(hasSucceeded: boolean, written: string[]): Promise<void> {
    const { session, health } = this.#run
    this.#ended.abort()
    await this.#watching
    this.#noteStarting()
    if (hasSucceeded || session.signal().aborted) return this.#progress.ended(hasSucceeded)
    // Helm may have deleted or rolled back what was seen earlier, so only the last look can offer logs.
    for (const seen of this.#lastSeen.values()) seen.health = { ...seen.health, logs: undefined }
    await this.#readHealth([...this.#targets, ...this.#hooksAt(written)])
    const open = this.#awaited()
    health.addFailureCauses(
      open.filter(({ role, health }) => role === 'hook' || health.details?.length).map(asSeenByHelm),
    )
    this.#progress.ended(false, open.length > 0 ? `waiting for ${describeFailing(open)}` : undefined)
  }

  async #watch(): Promise<void> {
    const timeoutMs = helmTimeoutOf(this.#release.settings)
    let stage = { name: '', since: performance.now() }
    for (let pause = PAUSE_MS; ; ) {
      await sleep(pause, this.#ended.signal)
      const start = performance.now()
      await this.#readHealth(this.#targets)
      const [first] = this.#awaited()
      // Helm's timeout starts anew for each hook.
      const name = first?.role === 'hook' ? keyOf(first.id) : ''
      if (name !== stage.name) stage = { name, since: start }
      if (first)
        this.#progress.waiting(formatWaiting(this.#awaited(), stage.since + timeoutMs - performance.now()))
      pause = Math.max(PAUSE_MS, 4 * (performance.now() - start))
    }
  }

  /** Returns what Helm is waiting for. While a hook runs, that is only the hook. */
  #awaited(): Assessment[] {
    const open = [...this.#lastSeen.values()].filter(({ health }) => isUnhealthy(health.status))
    const hooks = open.filter(({ role }) => role === 'hook')
    return hooks.length > 0 ? hooks : open
  }

  /** Reads the targets' health. This only feeds the progress display, so a failure is ignored. */
  async #readHealth(targets: HealthTarget[]): Promise<void> {
    const { session, health } = this.#run
    const [result] = await Promise.allSettled([
      readHealth(session, distinctTargets(targets), { before: health.before }),
    ])
    if (result.status === 'rejected')
      return session.log.debug(`What Helm waits for could not be read. ${messageWithHint(result.reason)}`)
    this.#noteStarting()
    for (const now of result.value.assessments.filter((it) => it.uid && !this.#isLeftover(it))) {
      const earlier = this.#lastSeen.get(keyOf(now.id))
      if (!earlier || !isTakenBack(earlier, now))
        this.#lastSeen.set(keyOf(now.id), { ...now, health: withEarlierOutcome(earlier?.health, now.health) })
    }
  }

  #noteStarting(): void {
    const isStarting = ({ id, health }: Assessment): boolean =>
      isLongRunning(id) && isUnhealthy(health.status)
    if ([...this.#lastSeen.values()].some(isStarting)) this.startingUntil = Date.now()
  }

  /** Whether the object is a hook's previous run, which Helm has yet to replace. */
  #isLeftover({ role, uid }: Assessment): boolean {
    return role === 'hook' && this.#plan.changes.some(({ before }) => before?.metadata.uid === uid)
  }

  /**
   * Finds the hook Jobs and Pods among the API paths of Helm's requests, since a hook may have another name than in
   * the plan.
   */
  #hooksAt(paths: string[]): HealthTarget[] {
    return paths.flatMap((path) => {
      const place = parseApiPath(path)
      const resource = place && this.#plan.discovery.at(place)
      const id = resource && objectId(resource, place.namespace, place.name)
      return id && this.#release.hooks.length > 0 && !this.#templates.has(keyOf(id)) ? this.#asHook(id) : []
    })
  }

  #asHook(id: ObjectId): HealthTarget[] {
    return isKind(id, JOBS, PODS) ? [{ release: namespacedName(this.#release), id, role: 'hook' }] : []
  }
}

/** Whether Helm has rolled the object back. A look in the midst of that has the new spec, but no longer the failed Pods. */
function isTakenBack(earlier: Assessment, { fingerprint, before, health }: Assessment): boolean {
  return earlier.fingerprint === fingerprint
    ? earlier.health.status === 'failed' && health.status === 'progressing' && !health.details?.length
    : fingerprint === before?.fingerprint
}

function asSeenByHelm(culprit: Assessment): Assessment {
  const { role, health } = culprit
  return role === 'hook'
    ? culprit
    : { ...culprit, health: { ...health, summary: `while Helm waited, ${health.summary}` } }
}
