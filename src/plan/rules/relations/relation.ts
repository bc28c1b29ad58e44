import { keyOf, type Manifest, type ObjectId } from '../../../objects/object.ts'
import { cached } from '../../../util/lazy.ts'
import type { ChangeSet } from '../../diff/change-set.ts'
import { type FutureState, futureStateOf, type ObjectTimeline } from '../future-state/future-state.ts'
import { END, START } from '../future-state/schedule.ts'
import { Snapshot } from '../future-state/snapshot.ts'
import { successorsOf } from '../future-state/successors.ts'
import { type ChangeRule, placeOf, type RuleVerdict } from '../rule.ts'

// Most upgrades that break while every Pod is ready have one shape: something held, the objects survive, and it no
// longer holds. A relation says what holds in a state of the cluster, and `lossesOf` compares two states.

/** One thing that holds for an object, or that should and does not. */
export interface Link {
  key: string
  isBroken?: boolean
}

export interface Relation<L extends Link> {
  /** The objects whose links this change may break. For most changes there are none, so nothing is read. */
  subjectsOf(changed: ObjectTimeline, future: FutureState): ObjectTimeline[]
  linksOf(subject: Manifest, cluster: Snapshot): L[]
  /** The objects that can carry a subject's links on. By default, those are its successors. */
  heirsOf?(subject: ObjectTimeline, future: FutureState): ObjectTimeline[]
  /** Other objects that may take a link over. They are asked for only if the heirs lose one. */
  standInsFor?(subject: ObjectTimeline, future: FutureState): ObjectTimeline[]
  /** Whether a link after the sync stands for one before it. By default, it must have the same key. */
  continues?(old: L, next: L, future: FutureState): boolean
}

/** The links that one object has now, and that neither it nor an heir will have. */
export interface Loss<L extends Link> {
  subject: ObjectTimeline
  heirs: ObjectTimeline[]
  /** Each lost link, with its broken continuation if it has one. */
  lost: { was: L; broken?: L }[]
  /** The links after the sync. */
  next: L[]
  /** The changed objects that have led to the subject, itself first. */
  causes: ObjectTimeline[]
  /** All that decides the loss could be read, or there is no cluster to read. */
  isWhole: boolean
}

export function lossesOf<L extends Link>(relation: Relation<L>, changeSet: ChangeSet): Loss<L>[] {
  const future = futureStateOf(changeSet)
  const {
    linksOf,
    heirsOf = successorsOf,
    standInsFor,
    continues = (old, next) => old.key === next.key,
  } = relation
  const lostOf = (held: L[], next: L[]): Loss<L>['lost'] =>
    held.flatMap((was) => {
      const continued = next.filter((it) => continues(was, it, future))
      return continued.every(({ isBroken }) => isBroken) ? { was, broken: continued[0] } : []
    })
  // Many subjects may share their heirs and stand-ins, so each object's links are worked out once.
  const known = new Map<Manifest, { links: L[]; isWhole: boolean }>()
  const afterSync = (objects: ObjectTimeline[]): { links: L[]; isWhole: boolean }[] =>
    objects
      .flatMap(({ last }) => last ?? [])
      .map((last) =>
        cached(known, last, () => {
          const cluster = new Snapshot(future, END)
          return { links: linksOf(last, cluster), isWhole: cluster.isWhole }
        }),
      )
  return affectedSubjects(relation, future).flatMap(({ subject, causes }) => {
    const heirs = heirsOf(subject, future)
    if (!subject.now || heirs.length === 0) return []
    const held = linksOf(subject.now, new Snapshot(future, START)).filter(({ isBroken }) => !isBroken)
    const states = afterSync(heirs)
    const next = states.flatMap(({ links }) => links)
    let lost = lostOf(held, next)
    if (standInsFor && lost.length > 0) {
      next.push(...afterSync(standInsFor(subject, future)).flatMap(({ links }) => links))
      lost = lostOf(held, next)
    }
    const isWhole = states.every((it) => it.isWhole) || changeSet.preview === 'offline'
    return lost.length > 0 ? { subject, heirs, lost, next, causes, isWhole } : []
  })
}

function affectedSubjects<L extends Link>(
  { subjectsOf }: Relation<L>,
  future: FutureState,
): Pick<Loss<L>, 'subject' | 'causes'>[] {
  const found = new Map<string, Pick<Loss<L>, 'subject' | 'causes'>>()
  for (const changed of future.touched.filter(({ now, last }) => now !== last))
    for (const subject of subjectsOf(changed, future)) {
      const { causes = [] } = found.get(keyOf(subject.id)) ?? {}
      const isItself = keyOf(changed.id) === keyOf(subject.id)
      found.set(keyOf(subject.id), {
        subject,
        causes: isItself ? [changed, ...causes] : [...causes, changed],
      })
    }
  return [...found.values()]
}

/** Makes the rule that reports what a relation loses. A finding is on the loss's first cause, unless it names an object. */
export function relationRule<L extends Link>(
  id: string,
  relation: Relation<L>,
  verdictOn: (loss: Loss<L>, changeSet: ChangeSet) => RuleVerdict | RuleVerdict[] | undefined,
): ChangeRule {
  return {
    id,
    check: (changeSet) =>
      lossesOf(relation, changeSet).flatMap((loss) =>
        [verdictOn(loss, changeSet) ?? []]
          .flat()
          .map((verdict) =>
            verdict.object ? verdict : { ...placeOf(loss.causes[0] ?? loss.subject), ...verdict },
          ),
      ),
  }
}

/** Returns the place of the first cause that is one of these objects, if any is. */
export function placeAmong(
  causes: ObjectTimeline[],
  ids: ObjectId[],
): Pick<RuleVerdict, 'object'> | undefined {
  const cause = causes.find(({ id }) => ids.some((it) => keyOf(it) === keyOf(id)))
  return cause && placeOf(cause)
}
