import type { Manifest, ObjectId } from '../../../objects/object.ts'
import type { Change } from '../../model/change.ts'
import type { DesiredObject, Unit } from '../../model/unit.ts'

/** A position in the order of a sync that deploys one unit at a time. */
export type Moment = number
export const START: Moment = -1
export const END: Moment = Number.MAX_SAFE_INTEGER

/** One write or deletion of an object. */
export interface Write {
  at: Moment
  id: ObjectId
  /** The object after the write, or undefined for a deletion. */
  object: Manifest | undefined
  unit: Unit
  /** The change that the write is part of or follows from. It is undefined for a hook's own creation and deletion. */
  change?: Change
}

/**
 * The order of a sync's writes: `crds/` come first, and then each unit runs its pre-hooks, applies, deletes, waits,
 * and runs its post-hooks.
 */
export class SyncSchedule {
  /** All writes, in order. */
  readonly writes: Write[] = []
  readonly #moments = new Map<DesiredObject | Unit, Moment>()
  #now = 0

  constructor(units: Unit[], changes: Change[]) {
    for (const unit of units) {
      this.#runHooks(unit, 'pre-')
      for (const object of unit.objects)
        if (object.origin === 'template') this.#moments.set(object, ++this.#now)
      this.#moments.set(unit, ++this.#now)
      this.#runHooks(unit, 'post-')
    }
    for (const change of changes) this.writes.push(...this.#writesOf(change))
    this.writes.sort((one, other) => one.at - other.at)
  }

  /** When an object is applied, when a hook runs, or when a unit has applied and deleted its objects. */
  momentOf(subject: DesiredObject | Unit): Moment {
    return this.#moments.get(subject) ?? ('origin' in subject ? 0 : END)
  }

  #runHooks(unit: Unit, phase: string): void {
    const hooks = unit.hooks.filter(({ event }) => event.startsWith(phase))
    for (const hook of hooks) {
      this.#moments.set(hook, ++this.#now)
      this.writes.push({ at: this.#now, id: hook.id, object: hook.manifest, unit })
    }
    // Helm deletes succeeded hooks only once all the hooks of the event have run.
    const at = ++this.#now
    for (const { id, isDeletedAfter } of hooks)
      if (isDeletedAfter) this.writes.push({ at, id, object: undefined, unit })
  }

  #writesOf(change: Change): Write[] {
    const { id, action, desired, removal, after, cascade = [] } = change
    const isMoved =
      action === 'recreate' && (removal?.cause === 'dropped' || removal?.cause === 'uninstalled')
    const writes = desired
      ? [{ at: this.momentOf(desired), id, object: after ?? desired.manifest, unit: desired.unit, change }]
      : []
    const unit = (removal ?? desired)?.unit
    const gone = [...(action === 'delete' || isMoved ? [id] : []), ...cascade.map((it) => it.id)]
    return [
      ...writes,
      ...gone.flatMap((id) => (unit ? { at: this.momentOf(unit), id, object: undefined, unit, change } : [])),
    ]
  }
}
