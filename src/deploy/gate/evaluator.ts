import { type RevisionContent, readHistory, recordStorage } from '../../clients/helm/records.ts'
import type { RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { parseApiPath } from '../../clients/kube/resource.ts'
import { isCrd, isSecretOrConfigMap, type Resource } from '../../objects/kinds.ts'
import { idOf, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { changeSetOf } from '../../plan/diff/change-set.ts'
import { readCrdUsage } from '../../plan/diff/crd-usage.ts'
import { withDeletions } from '../../plan/diff/deletions.ts'
import { readImpact } from '../../plan/diff/impact.ts'
import { type Change, changeBetween, newChange } from '../../plan/model/change.ts'
import type { Finding } from '../../plan/model/finding.ts'
import { previousHook, previousManifest } from '../../plan/model/unit.ts'
import type { Plan } from '../../plan/plan.ts'
import { applyRules, gateRulesFor } from '../../plan/rules/catalogue.ts'
import { ruleContextOf } from '../../plan/rules/rule.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { type DeleteReason, deleteReason } from './delete-reason.ts'
import { readIsHarmlessCrdUpdate, readStateAfter } from './update.ts'

/** One call of Helm. */
export interface GatedCall {
  release: Release
  verb: string
  /** The number of the release's newest revision before the call, or 0. */
  revisionBefore: number
}

export interface RequestedObject {
  id: ObjectId
  resource: Resource
}

/** What a request would do, and what the plan's own rules say of that. */
export interface Evaluation {
  change: Change
  findings: Finding[]
  /** Why Helm deletes the object, or undefined for an update. */
  reason: DeleteReason | undefined
}

/** The change that a request asks for. `since` is the server's time at which the Helm call made its first revision. */
interface RequestedChange {
  change: Change
  reason?: DeleteReason
  since?: string
}

/** Turns the requests of one call of Helm into changes, with the facts as they are now. */
export class RequestEvaluator {
  readonly call: GatedCall
  readonly #session: Session
  readonly #plan: Plan
  readonly #listCache = new Map()
  #discovery: Discovery
  /** Helm's newest revision, cached so that its manifests are parsed only once. */
  #revision: { uid: string; content: RevisionContent } | undefined

  constructor(session: Session, plan: Plan, call: GatedCall) {
    this.call = call
    this.#session = session
    this.#plan = plan
    this.#discovery = plan.discovery
  }

  async readRequestedObject({ method, path, body }: RiskyRequest): Promise<RequestedObject> {
    const place = parseApiPath(path)
    const resource = place && (this.#discovery.at(place) ?? (await this.#session.kube.discover()).at(place))
    const name = method === 'POST' ? textAt(body, ['metadata', 'name']) : place?.name
    if (!name || !resource) throw new ShipstepError('It names no single object of a known kind')
    const { group, kind } = resource
    return { resource, id: { group, kind, namespace: place.namespace, name } }
  }

  /** Returns undefined if the request can lose nothing. `uidsBeingDeleted` has the uids of the objects that Helm may be deleting right now. */
  async evaluate(
    request: RiskyRequest,
    object: RequestedObject,
    planned: Change[],
    uidsBeingDeleted: Set<string | undefined>,
  ): Promise<Evaluation | undefined> {
    const asked = await (request.method === 'DELETE'
      ? this.#readDeletion(object, planned)
      : this.#readUpdate(request, object, planned))
    if (!asked) return undefined
    const { change, reason, since } = asked
    const orphans = textAt(request.body, ['propagationPolicy']) === 'Orphan'
    const changes = await readImpact(this.#session, this.#discovery, [change], {
      since,
      orphans,
      gone: uidsBeingDeleted,
      listCache: this.#listCache,
    })
    const changeSet = changeSetOf({ discovery: this.#discovery, units: [] }, changes)
    return {
      change: withDeletions(changes)[0] ?? change,
      findings: applyRules(gateRulesFor(object.id), changeSet, ruleContextOf(this.#session)),
      reason,
    }
  }

  async #readDeletion(
    { resource, id }: RequestedObject,
    planned: Change[],
  ): Promise<RequestedChange | undefined> {
    const live = await this.#session.kube.get(resource, id)
    if (!live || live.metadata.deletionTimestamp) return undefined
    const { reason, since } = await this.readDeleteReason(id)
    return { change: this.#deletionOf(live, resource, reason, planned), reason, since }
  }

  async #readUpdate(
    request: RiskyRequest,
    { resource, id }: RequestedObject,
    planned: Change[],
  ): Promise<RequestedChange | undefined> {
    const { kube } = this.#session
    // A JSON patch of Helm's only moves the ownership of fields.
    if (Array.isArray(request.body)) return undefined
    // A Secret or ConfigMap that the plan creates has no data to lose. Skip its read, since an install may have thousands.
    if (isSecretOrConfigMap(id) && planned.length > 0 && planned.every((it) => it.desired && !it.before))
      return undefined
    if (isCrd(id) && (await readIsHarmlessCrdUpdate(kube, request, planned))) return undefined

    const live = request.live ?? (await kube.get(resource, id))
    if (live?.metadata.deletionTimestamp) return undefined
    const plannedChange = planned.find(
      ({ before }) => before?.metadata.resourceVersion === live?.metadata.resourceVersion,
    )
    const after = await readStateAfter(kube, id, live, request, plannedChange?.after)
    if (!after) return undefined
    // Helm's progress is not read for a Secret or ConfigMap, since it makes no difference, and a release may have thousands.
    if (isSecretOrConfigMap(id)) return { change: this.#updateOf(id, live, after, planned) }

    const { reason, since } = await this.readDeleteReason(id)
    const change = this.#updateOf(id, live, after, planned)
    return {
      change: { ...change, usage: await readCrdUsage(kube, change, this.#changesAround(reason)) },
      since,
    }
  }

  /** Reads why Helm would delete the object now, and the server's time at which this call made its first revision. */
  async readDeleteReason(id: ObjectId): Promise<{ reason: DeleteReason; since: string | undefined }> {
    const { kube, env } = this.#session
    const { release, verb, revisionBefore } = this.call
    const { latest, revisions = [] } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    if (latest && latest.record.uid !== this.#revision?.uid) {
      this.#discovery = await kube.discover()
      this.#revision = { uid: latest.record.uid, content: await latest.content() }
    }
    const progress = latest && this.#revision && { ...this.#revision.content, status: latest.status }
    return {
      reason: deleteReason(id, verb, release, progress),
      since: revisions.findLast(({ number }) => number > revisionBefore)?.record.creationTimestamp,
    }
  }

  #deletionOf(
    live: LiveObject,
    resource: Resource,
    { cause, hook }: DeleteReason,
    planned: Change[],
  ): Change {
    const { release } = this.call
    const id = idOf(live)
    // If the plan recreates the object, the new manifest may bring a hand edit back.
    const { desired } =
      planned.find(({ removal }) => removal?.precedesReapply && removal.cause === cause) ?? {}
    return {
      ...newChange(id, live.apiVersion, live),
      desired,
      previous: previousManifest(release, id) ?? previousHook(release, id),
      hook: hook && { manifest: hook, origin: 'hook', file: '', line: 0, id, unit: release, resource },
      removal: { unit: release, resource, cause, isKept: false, precedesReapply: desired !== undefined },
    }
  }

  #updateOf(id: ObjectId, live: LiveObject | undefined, after: Manifest, planned: Change[]): Change {
    const { release } = this.call
    const resource = this.#discovery.find(after)
    const { desired, isOverwritten, removal } = planned.find((it) => it.desired?.unit === release) ?? {}
    const sent = { manifest: after, origin: desired?.origin ?? ('template' as const), file: '', line: 0 }
    return {
      ...newChange(id, after.apiVersion, live),
      ...changeBetween(live, after),
      desired: { ...sent, id, unit: release, resource },
      previous: previousManifest(release, id),
      // helmfile tries an upgrade before it reinstalls, and the plan has judged the loss of the whole object.
      isOverwritten: isOverwritten || (removal?.cause === 'reinstalled' && !removal.isKept),
    }
  }

  /** Returns the run's other changes, which may remove a field from custom resources before their CRD drops it. */
  #changesAround({ cause }: DeleteReason): Change[] {
    const { changes } = this.#plan
    if (cause !== 'rolled-back') return changes
    // In an atomic rollback, this release's custom resources go back to their previous manifests along with their CRD.
    return changes.map((change) => {
      const { desired, previous } = change
      if (desired?.unit !== this.call.release) return change
      const manifest = previous ?? { ...desired.manifest, spec: undefined }
      return { ...change, previous: desired.manifest, desired: { ...desired, manifest } }
    })
  }
}
