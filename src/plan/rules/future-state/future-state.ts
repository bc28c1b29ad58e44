import {
  CLAIMS,
  CRON_JOBS,
  GATEWAYS,
  isBuiltIn,
  isKind,
  LONG_RUNNING_KINDS,
  ROLLOUTS,
} from '../../../objects/kinds.ts'
import {
  type GroupKind,
  idOf,
  keyOf,
  kindKeyOf,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../../../objects/object.ts'
import { claimPrefixesOf, ordinalsOf } from '../../../objects/storage.ts'
import { listAt, valueAt } from '../../../objects/value-at.ts'
import { isCustomWorkload, podSpecsOf } from '../../../objects/workload.ts'
import { cached, lazy } from '../../../util/lazy.ts'
import { distinctBy } from '../../../util/lists.ts'
import { type ClusterQueries, MOST_FOUND, type Search } from '../../diff/cluster-queries.ts'
import type { Change } from '../../model/change.ts'
import { type DesiredState, objectsOf } from '../../model/unit.ts'
import { kindsReferringTo, refersTo } from './references.ts'
import { type Moment, SyncSchedule, type Write } from './schedule.ts'

/** One object over the course of the sync: its live state `now`, the writes to it, and its `last` state. */
export interface ObjectTimeline {
  id: ObjectId
  now: LiveObject | undefined
  writes: Write[]
  last: Manifest | undefined
  /** The object's change, or undefined if no unit applies or drops it. */
  change?: Change
}

export interface SearchResult {
  timelines: ObjectTimeline[]
  /** False if the cluster could not be searched, and so may have more matches. */
  isWhole: boolean
}

export interface FinalChanges extends DesiredState {
  /** The changes, with their final actions. */
  changes: Change[]
  queries: ClusterQueries
}

const futureStates = new WeakMap<FinalChanges, FutureState>()

export function futureStateOf(changeSet: FinalChanges): FutureState {
  return cached(futureStates, changeSet, () => new FutureState(changeSet))
}

export function writeAt({ writes }: ObjectTimeline, moment: Moment): Write | undefined {
  return writes.findLast(({ at }) => at <= moment)
}

export function stateAt(timeline: ObjectTimeline, moment: Moment): Manifest | undefined {
  const write = writeAt(timeline, moment)
  return write ? write.object : timeline.now
}

/**
 * The cluster as it will be at each moment of the sync: its live objects, minus what is deleted, plus what is
 * rendered.
 */
export class FutureState {
  readonly schedule: SyncSchedule
  /** The objects that the sync writes, deletes or leaves as they are. */
  readonly touched: ObjectTimeline[]
  readonly created: ObjectTimeline[]
  readonly deleted: ObjectTimeline[]
  /** The custom resources of all units, the skipped ones too, in each of their states. */
  readonly customResources: () => Manifest[]
  /** The custom kinds that are served, or that the units have objects of. */
  readonly customKinds: () => GroupKind[]
  /** The kinds that keep Pods running, with the custom ones that are known to. */
  readonly workloadKinds = lazy(() => [...LONG_RUNNING_KINDS, ...this.#customKindsWith(isCustomWorkload)])
  readonly #kindsWithPods = lazy(() => [
    ...LONG_RUNNING_KINDS,
    CRON_JOBS,
    ...this.#customKindsWith((it) => podSpecsOf(it).length > 0),
  ])
  readonly #byKind = new Map<string, ObjectTimeline[]>()
  readonly #byKey = new Map<string, ObjectTimeline>()
  readonly #queries: ClusterQueries
  /** The deletions by the uid of their object, and for a Namespace by its name too. */
  readonly #deletions = new Map<string, Write>()

  constructor({ discovery, units, skipped = [], changes, queries }: FinalChanges) {
    this.#queries = queries
    this.schedule = new SyncSchedule(units, changes)
    for (const change of changes) {
      const { id, before } = change
      this.#byKey.set(keyOf(id), { id, now: before, writes: [], last: before, change })
    }
    for (const write of this.schedule.writes) {
      const { id, object, change } = write
      const now = change?.cascade?.find((it) => keyOf(it.id) === keyOf(id))?.live
      const timeline = this.#byKey.get(keyOf(id)) ?? { id, now, writes: [], last: now }
      this.#byKey.set(keyOf(id), { ...timeline, writes: [...timeline.writes, write], last: object })
      if (object || !timeline.now) continue
      this.#deletions.set(timeline.now.metadata.uid, write)
      if (id.kind === 'Namespace') this.#deletions.set(id.name, write)
    }
    for (const [key, timeline] of this.#byKey) this.#byKey.set(key, this.#withConsequences(timeline))
    this.touched = [...this.#byKey.values()]
    this.created = this.touched.filter(({ now, last }) => !now && last)
    this.deleted = this.touched.filter(({ now, last }) => now && !last)
    this.customResources = lazy(() => [
      ...this.touched.flatMap(({ id, now, last }) =>
        isBuiltIn(id.group) ? [] : [now ?? [], last ?? []].flat(),
      ),
      ...objectsOf({ units: skipped }).flatMap(({ id, manifest }) => (isBuiltIn(id.group) ? [] : manifest)),
    ])
    this.customKinds = lazy(() =>
      distinctBy([...discovery.patchable(), ...this.customResources().map(idOf)], kindKeyOf).filter(
        ({ group }) => !isBuiltIn(group),
      ),
    )
  }

  /** Returns the object's timeline if the sync touches it. */
  known(id: ObjectId): ObjectTimeline | undefined {
    return this.#byKey.get(keyOf(id))
  }

  /**
   * Returns any object's timeline, querying the cluster if need be. It is undefined if the cluster cannot say whether
   * the object exists.
   */
  find(id: ObjectId): ObjectTimeline | undefined {
    const live = this.known(id) ? undefined : this.#queries.object(id)
    return live === undefined ? this.known(id) : this.#untouched(id, live ?? undefined)
  }

  /** Whether RBAC has refused any read so far. */
  wasDenied(): boolean {
    return this.#queries.forbidden.size > 0
  }

  touchedOf(kinds: GroupKind[]): ObjectTimeline[] {
    return kinds.flatMap((kind) =>
      cached(this.#byKind, kindKeyOf(kind), () => this.touched.filter(({ id }) => isKind(id, kind))),
    )
  }

  /** The objects that meet a condition now, or will at some point. */
  search(kinds: GroupKind[], search: Omit<Search, 'kind'>): SearchResult {
    const answers = kinds.map((kind) => this.#queries.search({ ...search, kind }))
    const others = answers.flatMap((objects = []) => objects).filter((live) => !this.known(idOf(live)))
    const own = this.touchedOf(kinds).filter(
      ({ id, now, writes }) =>
        [id.namespace, ''].includes(search.namespace) &&
        [now, ...writes.map(({ object }) => object)].some((state) => state && search.matches(state)),
    )
    return {
      timelines: [...own, ...others.map((live) => this.#untouched(idOf(live), live))],
      isWhole: answers.every((objects) => objects && objects.length < MOST_FOUND),
    }
  }

  /** What refers to the object now, or will, among the given kinds or all that can. */
  referrersOf(id: ObjectId, kinds = kindsReferringTo(id, this.#kindsWithPods())): ObjectTimeline[] {
    const matches = (referrer: Manifest): boolean => refersTo(referrer, id)
    return kinds.flatMap((kind) => {
      const isLocal =
        !/WebhookConfiguration$|^APIService$|^CustomResourceDefinition$/.test(kind.kind) &&
        !isKind(id, GATEWAYS)
      return this.search([kind], { namespace: isLocal ? id.namespace : '', topic: keyOf(id), matches })
        .timelines
    })
  }

  /** A cluster cannot be asked which kinds have Pods, so this goes by the units' own objects. */
  #customKindsWith(matches: (object: Manifest) => boolean): GroupKind[] {
    return distinctBy([ROLLOUTS, ...this.customResources().filter(matches).map(idOf)], kindKeyOf)
  }

  #untouched(id: ObjectId, now: LiveObject | undefined): ObjectTimeline {
    const writes =
      now || !isKind(id, CLAIMS) ? [] : this.schedule.writes.flatMap((write) => claimMadeBy(write, id))
    return this.#withConsequences({ id, now, writes, last: writes.at(-1)?.object ?? now })
  }

  /**
   * Adds the object's deletion if its namespace or the last of its owners is deleted, and nothing writes it
   * afterwards.
   */
  #withConsequences(timeline: ObjectTimeline): ObjectTimeline {
    const { id, now, writes, last } = timeline
    const owners = (now?.metadata.ownerReferences ?? []).map(({ uid }) => this.#deletions.get(uid))
    const byOwner = owners.includes(undefined) ? undefined : owners.at(-1)
    const cause = this.#deletions.get(id.namespace) ?? byOwner
    if (!last || !cause || writes.some(({ at }) => at > cause.at)) return timeline
    return { ...timeline, writes: [...writes, { ...cause, id }], last: undefined }
  }
}

/** Returns the creation of a claim if this write is of the StatefulSet whose controller makes it. */
function claimMadeBy(write: Write, id: ObjectId): Write[] {
  const { object: set } = write
  const index = claimPrefixesOf(set).findIndex(
    (prefix) =>
      set &&
      write.id.namespace === id.namespace &&
      ordinalsOf(set).some((it) => `${prefix}${it}` === id.name),
  )
  const spec = valueAt(listAt(set, ['spec', 'volumeClaimTemplates'])[index], ['spec'])
  return index < 0 ? [] : [{ ...write, id, object: { apiVersion: 'v1', kind: id.kind, metadata: id, spec } }]
}
