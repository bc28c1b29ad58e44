import type { Change } from '../../changes/change.ts'
import { changeBetween, newChange } from '../../changes/change.ts'
import { withDeletions } from '../../changes/deletions.ts'
import { mergePatched } from '../../changes/merge.ts'
import { withStakes } from '../../changes/stakes.ts'
import { hookOnRecord, onRecord } from '../../changes/unit.ts'
import { ShipstepError } from '../../errors.ts'
import type { RevisionContent } from '../../helm/records.ts'
import { readHistory, recordStorage } from '../../helm/records.ts'
import type { RiskyRequest } from '../../helm/wrapper/protocol.ts'
import { ApiError, orRefusal } from '../../kube/api-error.ts'
import { parseApiPath } from '../../kube/api-path.ts'
import type { Discovery } from '../../kube/discovery.ts'
import type { Resource } from '../../kube/resource.ts'
import type { Request } from '../../kube/transport.ts'
import type { LiveObject, Manifest, ObjectId } from '../../objects/object.ts'
import { idOf } from '../../objects/object.ts'
import { deletesClaims } from '../../objects/storage.ts'
import { textAt, valueAt } from '../../objects/value-at.ts'
import type { Release } from '../../releases/release.ts'
import { applyRules } from '../../rules/catalogue.ts'
import { changeSetOf } from '../../rules/change-set.ts'
import { deletesData } from '../../rules/changes/deletes-data.ts'
import type { Finding } from '../../rules/finding.ts'
import { ruleContextOf } from '../../rules/rule.ts'
import type { Session } from '../../session/session.ts'
import type { Occasion } from './occasion.ts'
import { occasionOf } from './occasion.ts'

/** One call of Helm. */
export interface Call {
  release: Release
  verb: string
  /** The number of the release's newest revision before it, or 0. */
  revisionBefore: number
}

export interface RequestedObject {
  id: ObjectId
  resource: Resource
}

/** What a request would do, and what the plan's own rule says of that. */
export interface Weighing {
  change: Change
  findings: Finding[]
  /** Undefined for an update. */
  occasion: Occasion | undefined
}

/** Turns the requests of one call of Helm into changes, with the facts as they are now. */
export class Inquiry {
  readonly call: Call
  readonly #session: Session
  readonly #dearLists = new Map()
  #discovery: Discovery
  /** Helm's newest revision, whose manifests are parsed only once. */
  #revision: { uid: string; content: RevisionContent } | undefined

  constructor(session: Session, discovery: Discovery, call: Call) {
    this.call = call
    this.#session = session
    this.#discovery = discovery
  }

  async subjectOf({ method, path, body }: RiskyRequest): Promise<RequestedObject> {
    const place = parseApiPath(path)
    const resource = place && (this.#discovery.at(place) ?? (await this.#session.kube.discover()).at(place))
    const name = method === 'POST' ? textAt(body, ['metadata', 'name']) : place?.name
    if (!name || !resource) throw new ShipstepError('It names no single object of a known kind')
    const { group, kind } = resource
    return { resource, id: { group, kind, namespace: place.namespace, name } }
  }

  /** Undefined if the request can cost nothing. `gone` has the uids of the objects that Helm may be deleting right now. */
  async weigh(
    request: RiskyRequest,
    { resource, id }: RequestedObject,
    planned: Change[],
    gone: Set<string | undefined>,
  ): Promise<Weighing | undefined> {
    const session = this.#session
    const live = await session.kube.get(resource, id)
    if (live?.metadata.deletionTimestamp) return undefined
    const isUpdate = request.method !== 'DELETE'
    const update = isUpdate ? await this.#updateOf({ resource, id }, live, request) : undefined
    if (!(isUpdate ? update : live)) return undefined

    const { occasion, since } = await this.progressOn(id)
    const asked = update ?? (live && this.#deletionOf(live, resource, occasion, planned))
    if (!asked) return undefined
    const orphans = textAt(request.body, ['propagationPolicy']) === 'Orphan'
    const changes = await withStakes(session, this.#discovery, [asked], {
      since,
      orphans,
      gone,
      dearLists: this.#dearLists,
    })
    const changeSet = changeSetOf({ discovery: this.#discovery, units: [] }, changes)
    return {
      change: withDeletions(changes)[0] ?? asked,
      findings: applyRules([deletesData], changeSet, ruleContextOf(session)),
      occasion: isUpdate ? undefined : occasion,
    }
  }

  /** Why Helm would delete the object now, and the server's time at which this call made its first revision. */
  async progressOn(id: ObjectId): Promise<{ occasion: Occasion; since: string | undefined }> {
    const { kube, env } = this.#session
    const { release, verb, revisionBefore } = this.call
    const { latest, revisions = [] } = (await readHistory(kube, recordStorage(env), release)) ?? {}
    if (latest && latest.record.uid !== this.#revision?.uid) {
      this.#discovery = await kube.discover()
      this.#revision = { uid: latest.record.uid, content: await latest.content() }
    }
    const progress = latest && this.#revision && { ...this.#revision.content, status: latest.status }
    return {
      occasion: occasionOf(id, verb, release, progress),
      since: revisions.findLast(({ number }) => number > revisionBefore)?.record.creationTimestamp,
    }
  }

  #deletionOf(live: LiveObject, resource: Resource, { cause, hook }: Occasion, planned: Change[]): Change {
    const { release } = this.call
    const id = idOf(live)
    // What the plan has coming in its place may bring a hand edit back.
    const { desired } = planned.find(({ drop }) => drop?.comesFirst && drop.cause === cause) ?? {}
    return {
      ...newChange(id, live.apiVersion, live),
      desired,
      previous: onRecord(release, id) ?? hookOnRecord(release, id),
      hook: hook && { manifest: hook, origin: 'hook', file: '', line: 0, id, unit: release, resource },
      drop: { unit: release, resource, cause, isKept: false, comesFirst: desired !== undefined },
    }
  }

  /** Undefined if this write to a StatefulSet can cost no claim. */
  async #updateOf(
    { id, resource }: RequestedObject,
    live: LiveObject | undefined,
    request: RiskyRequest,
  ): Promise<Change | undefined> {
    if (!deletesClaims(live, 'whenScaled') && !JSON.stringify(request.body ?? '').includes('whenScaled'))
      return undefined
    const query = { ...request.query, dryRun: 'All' }
    const result = await orRefusal(
      this.#session.kube.request({ ...request, method: request.method as Request['method'], query }),
    )
    // A webhook that takes no dry run must not stop the write, so the request then has to speak for itself.
    const after =
      result instanceof ApiError || result.kind === 'Scale'
        ? (mergePatched(live ?? request.body, { spec: valueAt(request.body, ['spec']) ?? {} }) as Manifest)
        : result
    return { ...newChange(id, resource.apiVersion, live), ...changeBetween(live, after) }
  }
}
