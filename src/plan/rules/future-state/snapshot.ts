import type { GroupKind, Manifest, ObjectId } from '../../../objects/object.ts'
import { hasPods } from '../../../objects/workload.ts'
import type { Search } from '../../diff/cluster-queries.ts'
import { type FutureState, stateAt } from './future-state.ts'
import type { Moment } from './schedule.ts'

/** The cluster's objects at one moment of the sync. */
export class Snapshot {
  /** False once something has been asked for that the cluster could not show. */
  isWhole = true
  readonly future: FutureState
  readonly moment: Moment

  constructor(future: FutureState, moment: Moment) {
    this.future = future
    this.moment = moment
  }

  /** Returns the object, null if there is none, or undefined if the cluster cannot say. */
  get(id: ObjectId): Manifest | null | undefined {
    const timeline = this.future.find(id)
    this.isWhole &&= timeline !== undefined
    return timeline && (stateAt(timeline, this.moment) ?? null)
  }

  find(kinds: GroupKind[], search: Omit<Search, 'kind'>): Manifest[] {
    const { timelines, isWhole } = this.future.search(kinds, search)
    this.isWhole &&= isWhole
    return timelines.flatMap((it) => stateAt(it, this.moment) ?? []).filter(search.matches)
  }

  /** Finds the workloads that have Pods. */
  workloads(search: Omit<Search, 'kind'>): Manifest[] {
    return this.find(this.future.workloadKinds(), search).filter(hasPods)
  }
}
