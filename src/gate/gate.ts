import pLimit from 'p-limit'
import type { Change, Forecast } from '../changes/change.ts'
import { isDeleted } from '../changes/change.ts'
import type { ReleaseTarget } from '../changes/target.ts'
import { explain, ShipstepError } from '../errors.ts'
import type { History } from '../helmfile/records.ts'
import { readHistory, recordStorage } from '../helmfile/records.ts'
import { labelOf } from '../helmfile/state.ts'
import type { Denial, RiskyRequest } from '../helmfile/wrapper/protocol.ts'
import { hasStatus } from '../kube/api-error.ts'
import { parseApiPath } from '../kube/api-path.ts'
import type { Discovery } from '../kube/discovery.ts'
import type { Resource } from '../kube/resource.ts'
import { qualifiedName } from '../kube/resource.ts'
import type { LiveObject, ObjectId } from '../objects/object.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import { isDataKind } from '../objects/storage.ts'
import { textAt } from '../objects/value-at.ts'
import type { DeclaredRemedy, RemedyRun } from '../remedies/remedy.ts'
import { isAimedAt } from '../remedies/remedy.ts'
import { unjudgedDeletion, unreadableFinding } from '../rules/changes/deletes-data.ts'
import type { Waiver } from '../rules/cover.ts'
import { withWaivers } from '../rules/cover.ts'
import type { Finding } from '../rules/finding.ts'
import { isBlocker } from '../rules/finding.ts'
import { listOf } from '../rules/wording.ts'
import { within } from '../session/signals.ts'
import type { SparedObject } from '../state/ledger-format.ts'
import { withSpared } from '../state/ledger-format.ts'
import { decide } from './decision.ts'
import { deletionOf, updateOf, weigh } from './evidence.ts'
import type { Occasion, Progress } from './occasion.ts'
import { occasionOf } from './occasion.ts'

export interface GateSetting extends RemedyRun {
  /** What still stops the gate, a write to the ledger or a clean-up, when an interrupt does not. */
  cleanUpSignal: AbortSignal
  onFindings: (findings: Finding[]) => void
  onSpared: (object: SparedObject) => void
}

/** What was foreseen and agreed before Helm started. */
export interface Mandate {
  forecast: Forecast
  waivers: Waiver[]
  declared: DeclaredRemedy[]
  /** The keys of the objects that a reviewed plan deletes, if the run is held to one. */
  reviewedDeletions?: Set<string>
}

/** One call of Helm. */
export interface Call {
  release: ReleaseTarget
  verb: string
  /** The number of the release's newest revision before it, or 0. */
  revisionBefore: number
}

/** The cluster's kinds and Helm's record, which hold for as long as Helm is at one revision. */
interface Situation {
  revision: string | undefined
  discovery: Discovery
  content: Omit<Progress, 'status'> | undefined
}

/** Judges each request of Helm's that could delete data, by what is in the cluster when it arrives. */
export class Gate {
  /** The deletions and scale-downs that it has let through. */
  readonly passed: Change[] = []
  readonly #setting: GateSetting
  readonly #mandate: Mandate
  readonly #stopped: { release: ReleaseTarget; subject: string }[] = []
  readonly #situations = new Map<ReleaseTarget, Situation>()
  // Two owners of one claim must not each pass on the grounds that the other remains.
  readonly #inTurn = pLimit(1)

  constructor(setting: GateSetting, mandate: Mandate) {
    this.#setting = setting
    this.#mandate = mandate
  }

  /** Never fails: what cannot be judged is refused. It goes on after an interrupt, when an atomic release rolls back. */
  judge(call: Call, request: RiskyRequest): Promise<Denial | null> {
    return this.#inTurn(() =>
      within(this.#setting.cleanUpSignal, () => this.#judge(call, request)).catch((error: unknown) => {
        const message = `${request.method} ${request.path} could not be judged: ${explain(error)}`
        this.#stopped.push({ release: call.release, subject: message })
        return { status: 403, message }
      }),
    )
  }

  hasStopped(release: ReleaseTarget): boolean {
    return this.#stopped.some((it) => it.release === release)
  }

  /** Helm's exit code says nothing here, as it takes a spared object for deleted. */
  assertNothingStopped(): void {
    const [first] = this.#stopped
    if (!first) return
    throw new ShipstepError(
      `shipstep stopped Helm from deleting data in release ${labelOf(first.release)}: ${listOf([...new Set(this.#stopped.map(({ subject }) => subject))], 3)}`,
      'Nothing was lost. `shipstep plan` shows what is left to decide.',
    )
  }

  async #judge(call: Call, request: RiskyRequest): Promise<Denial | null> {
    const { session } = this.#setting
    const { kube, env } = session
    kube.assertMayWrite()
    const history = await readHistory(kube, recordStorage(env), call.release)
    const { discovery, content } = await this.#situationOf(call.release, history)
    const { resource, id } = await this.#locate(discovery, request)
    const progress = history && content && { ...content, status: history.latest.status }
    const occasion =
      request.method === 'DELETE' ? occasionOf(id, call.verb, call.release, progress) : undefined

    let live: LiveObject | undefined
    try {
      live = await kube.get(resource, id)
      if (!live || live.metadata.deletionTimestamp) return null
      const asked = occasion
        ? deletionOf(live, resource, call.release, occasion)
        : await updateOf(session, live, request)
      if (!asked) return null
      const made = history?.revisions.findLast(({ number }) => number > call.revisionBefore)
      const { change, findings } = await weigh(session, discovery, asked, {
        since: made?.record.creationTimestamp,
        orphans: textAt(request.body, ['propagationPolicy']) === 'Orphan',
        gone: new Set(this.passed.filter(isDeleted).map(({ before }) => before?.metadata.uid)),
      })
      return await this.#rule(call, change, withWaivers(findings, this.#mandate.waivers, discovery), occasion)
    } catch (error) {
      if (!hasStatus(error, 403) || live) throw error
      if (!isDataKind(id)) {
        this.#setting.onFindings([unreadableFinding(qualifiedName(resource))])
        return null
      }
      const findings = withWaivers([unjudgedDeletion(id, explain(error))], this.#mandate.waivers, discovery)
      this.#setting.onFindings(findings)
      return findings.some(isBlocker) ? this.#spare(call, id, undefined, occasion) : null
    }
  }

  async #rule(
    call: Call,
    change: Change,
    findings: Finding[],
    occasion: Occasion | undefined,
  ): Promise<Denial | null> {
    const { forecast, declared, reviewedDeletions } = this.#mandate
    const { id, before } = change
    const planned = forecast.changes.filter((it) => it.id.name === id.name && keyOf(it.id) === keyOf(id))
    const hasKeepRemedy = declared.some(
      (it) => it.do === 'keep' && isAimedAt(it, id, forecast.target.discovery),
    )
    const decision = decide({ change, findings, planned, hasKeepRemedy, reviewedDeletions })
    if (decision.do === 'spare') {
      this.#setting.onFindings(decision.findings)
      return this.#spare(call, id, before?.metadata.uid, occasion)
    }
    if (decision.do === 'keep') {
      this.#setting.session.log.info(`Kept ${nameOf(id)}, which Helm went to delete`)
      return { status: 404, message: `${nameOf(id)} is kept`, hides: occasion?.isAwaited }
    }
    // The plan has already said what it foresaw.
    const wasForeseen = planned.some((it) => isDeleted(it) || it.casualties?.length)
    this.#setting.onFindings(findings.filter(({ object }) => !object || !wasForeseen))
    if (occasion || change.casualties?.length) this.passed.push(change)
    return null
  }

  /**
   * A 404 leaves Helm's records usable, where a 403 would leave an uninstall stuck. A hook or an update has to fail,
   * or Helm would go on as if it had taken place.
   */
  async #spare(
    { release }: Call,
    id: ObjectId,
    uid: string | undefined,
    occasion: Occasion | undefined,
  ): Promise<Denial> {
    const { session, store, onSpared } = this.#setting
    const spared = { ...id, uid, release: { namespace: release.namespace, name: release.name } }
    onSpared(spared)
    this.#stopped.push({ release, subject: nameOf(id) })
    // Before Helm hears of it, and forgets the object.
    if (occasion) await store.update(session.kube, (ledger) => withSpared(ledger, spared))
    const message = `shipstep has spared ${nameOf(id)}, as this would delete data`
    return { status: occasion && occasion.cause !== 'hook' ? 404 : 403, message, hides: occasion?.isAwaited }
  }

  async #situationOf(release: ReleaseTarget, history: History | undefined): Promise<Situation> {
    const revision = history?.latest.record.uid
    const known = this.#situations.get(release)
    if (known && known.revision === revision) return known
    const situation = {
      revision,
      discovery: await this.#setting.session.kube.discover(),
      content: await history?.latest.content(),
    }
    this.#situations.set(release, situation)
    return situation
  }

  async #locate(discovery: Discovery, { path }: RiskyRequest): Promise<{ resource: Resource; id: ObjectId }> {
    const place = parseApiPath(path)
    const resource = place && (discovery.at(place) ?? (await this.#setting.session.kube.discover()).at(place))
    if (!place?.name || !resource) throw new ShipstepError('It names no single object of a known kind')
    return {
      resource,
      id: { group: resource.group, kind: resource.kind, namespace: place.namespace, name: place.name },
    }
  }
}
