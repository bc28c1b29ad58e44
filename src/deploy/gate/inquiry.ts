import { type RevisionContent, readHistory, recordStorage } from '../../clients/helm/records.ts'
import type { RiskyRequest } from '../../clients/helm/wrapper/protocol.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { parseApiPath } from '../../clients/kube/resource.ts'
import { isCrd, type Resource } from '../../objects/kinds.ts'
import { idOf, type LiveObject, type Manifest, type ObjectId } from '../../objects/object.ts'
import { textAt } from '../../objects/value-at.ts'
import { type Change, changeBetween, newChange } from '../../plan/diff/change.ts'
import { readCrdUsage } from '../../plan/diff/crd-usage.ts'
import { holdsValues } from '../../plan/diff/data-values.ts'
import { withDeletions } from '../../plan/diff/deletions.ts'
import { readStakes } from '../../plan/diff/stakes.ts'
import { previousHook, previousManifest } from '../../plan/diff/unit.ts'
import type { Plan } from '../../plan/plan.ts'
import { applyRules, gateRulesFor } from '../../plan/rules/catalogue.ts'
import { changeSetOf } from '../../plan/rules/change-set.ts'
import type { Finding } from '../../plan/rules/finding.ts'
import { ruleContextOf } from '../../plan/rules/rule.ts'
import type { Release } from '../../plan/sources/helm/release.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import { type Occasion, occasionOf } from './occasion.ts'
import { isHarmlessAsPlanned, readStateAfter } from './update.ts'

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

/** What a request would do, and what the plan's own rules say of that. */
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
  readonly #plan: Plan
  readonly #dearLists = new Map()
  #discovery: Discovery
  /** Helm's newest revision, whose manifests are parsed only once. */
  #revision: { uid: string; content: RevisionContent } | undefined

  constructor(session: Session, plan: Plan, call: Call) {
    this.call = call
    this.#session = session
    this.#plan = plan
    this.#discovery = plan.discovery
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
    const isUpdate = request.method !== 'DELETE'
    // A large install is all creations, which must not cost a read each.
    if (isUpdate && holdsValues(id) && planned.length > 0 && planned.every((it) => it.desired && !it.before))
      return undefined
    if (isUpdate && isCrd(id) && (await isHarmlessAsPlanned(session.kube, request, planned))) return undefined
    const live = await session.kube.get(resource, id)
    if (live?.metadata.deletionTimestamp) return undefined
    const foreseen = planned.find(
      ({ before }) => before?.metadata.resourceVersion === live?.metadata.resourceVersion,
    )
    const after = isUpdate
      ? await readStateAfter(session.kube, id, live, request, foreseen?.after)
      : undefined
    if (!(isUpdate ? after : live)) return undefined
    // How far Helm has come makes no difference to an update of values, of which a release may have thousands.
    const { occasion, since } = isUpdate && holdsValues(id) ? {} : await this.progressOn(id)
    const asked = after
      ? this.#updateOf(id, live, after, planned)
      : live && occasion && this.#deletionOf(live, resource, occasion, planned)
    if (!asked) return undefined
    if (isUpdate && occasion)
      asked.usage = await readCrdUsage(session.kube, asked, this.#changesAround(occasion))
    const orphans = textAt(request.body, ['propagationPolicy']) === 'Orphan'
    const changes = await readStakes(session, this.#discovery, [asked], {
      since,
      orphans,
      gone,
      slowLists: this.#dearLists,
    })
    const changeSet = changeSetOf({ discovery: this.#discovery, units: [] }, changes)
    return {
      change: withDeletions(changes)[0] ?? asked,
      findings: applyRules(gateRulesFor(id), changeSet, ruleContextOf(session)),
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
      previous: previousManifest(release, id) ?? previousHook(release, id),
      hook: hook && { manifest: hook, origin: 'hook', file: '', line: 0, id, unit: release, resource },
      drop: { unit: release, resource, cause, isKept: false, comesFirst: desired !== undefined },
    }
  }

  #updateOf(id: ObjectId, live: LiveObject | undefined, after: Manifest, planned: Change[]): Change {
    const { release } = this.call
    const resource = this.#discovery.find(after)
    const { desired, isOverwritten } = planned.find((it) => it.desired?.unit === release) ?? {}
    const sent = { manifest: after, origin: desired?.origin ?? ('template' as const), file: '', line: 0 }
    return {
      ...newChange(id, after.apiVersion, live),
      ...changeBetween(live, after),
      desired: { ...sent, id, unit: release, resource },
      previous: previousManifest(release, id),
      isOverwritten,
    }
  }

  /** What the run does to the objects of a CRD, whose fields it may take out before they could be missed. */
  #changesAround({ cause }: Occasion): Change[] {
    const { changes } = this.#plan
    if (cause !== 'rolled-back') return changes
    // Helm takes this release's objects back along with their CRD.
    return changes.map((change) => {
      const { desired, previous } = change
      if (desired?.unit !== this.call.release) return change
      const manifest = previous ?? { ...desired.manifest, spec: undefined }
      return { ...change, previous: desired.manifest, desired: { ...desired, manifest } }
    })
  }
}
