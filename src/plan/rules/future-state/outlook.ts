import { isKind, LONG_RUNNING_KINDS } from '../../../objects/kinds.ts'
import {
  type GroupKind,
  idOf,
  keyOf,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../../../objects/object.ts'
import { claimPrefixesOf, ordinalsOf } from '../../../objects/storage.ts'
import { listAt, textAt, valueAt } from '../../../objects/value-at.ts'
import { imageBaseName, podTemplateOf } from '../../../objects/workload.ts'
import type { Change } from '../../diff/change.ts'
import type { Unit } from '../../diff/unit.ts'
import { CLAIM, kindsReferringTo, refersTo } from './references.ts'
import type { Search, Survey } from './survey.ts'
import { type Moment, Timeline, type Turn } from './timeline.ts'

/** One object, from now to the end of the sync. */
export interface Prospect {
  id: ObjectId
  now: LiveObject | undefined
  turns: Turn[]
  last: Manifest | undefined
  /** Undefined if no unit applies it or lets go of it. */
  change?: Change
}

export interface Found {
  prospects: Prospect[]
  /** False if the cluster may have more. */
  isWhole: boolean
}

export interface Judged {
  units: Unit[]
  /** With their final actions. */
  changes: Change[]
  survey: Survey
}

const outlooks = new WeakMap<Judged, Outlook>()

export function outlookOf(changeSet: Judged): Outlook {
  const outlook = outlooks.get(changeSet) ?? new Outlook(changeSet)
  outlooks.set(changeSet, outlook)
  return outlook
}

export function turnAt({ turns }: Prospect, moment: Moment): Turn | undefined {
  return turns.findLast(({ at }) => at <= moment)
}

export function stateAt(prospect: Prospect, moment: Moment): Manifest | undefined {
  const turn = turnAt(prospect, moment)
  return turn ? turn.object : prospect.now
}

/** The cluster as it will be: its live objects, less what dies, plus what is rendered. */
export class Outlook {
  readonly timeline: Timeline
  /** The objects that the sync writes, deletes or leaves as they are. */
  readonly touched: Prospect[]
  readonly deleted: Prospect[]
  readonly #byKey = new Map<string, Prospect>()
  readonly #survey: Survey
  /** By the uid of what is deleted, and for a Namespace by its name too. */
  readonly #deletions = new Map<string, Turn>()

  constructor({ units, changes, survey }: Judged) {
    this.#survey = survey
    this.timeline = new Timeline(units, changes)
    for (const change of changes) {
      const { id, before } = change
      this.#byKey.set(keyOf(id), { id, now: before, turns: [], last: before, change })
    }
    for (const turn of this.timeline.turns) {
      const { id, object, change } = turn
      const now = change?.casualties?.find((it) => keyOf(it.id) === keyOf(id))?.live
      const prospect = this.#byKey.get(keyOf(id)) ?? { id, now, turns: [], last: now }
      this.#byKey.set(keyOf(id), { ...prospect, turns: [...prospect.turns, turn], last: object })
      if (object || !prospect.now) continue
      this.#deletions.set(prospect.now.metadata.uid, turn)
      if (id.kind === 'Namespace') this.#deletions.set(id.name, turn)
    }
    for (const [key, prospect] of this.#byKey) this.#byKey.set(key, this.#withConsequences(prospect))
    this.touched = [...this.#byKey.values()]
    this.deleted = this.touched.filter(({ now, last }) => now && !last)
  }

  /** Undefined if the sync does not touch it. */
  known(id: ObjectId): Prospect | undefined {
    return this.#byKey.get(keyOf(id))
  }

  /** Undefined if the cluster cannot say whether it exists. */
  find(id: ObjectId): Prospect | undefined {
    const live = this.known(id) ? undefined : this.#survey.object(id)
    return live === undefined ? this.known(id) : this.#bystander(id, live ?? undefined)
  }

  /** The objects that meet a condition now, or will at some point. */
  search(kinds: GroupKind[], search: Omit<Search, 'kind'>): Found {
    const answers = kinds.map((kind) => this.#survey.search({ ...search, kind }))
    const others = answers.flatMap((objects = []) => objects).filter((live) => !this.known(idOf(live)))
    const own = this.touched.filter(
      ({ id, now, turns }) =>
        isKind(id, ...kinds) &&
        [id.namespace, ''].includes(search.namespace) &&
        [now, ...turns.map(({ object }) => object)].some((state) => state && search.matches(state)),
    )
    return {
      prospects: [...own, ...others.map((live) => this.#bystander(idOf(live), live))],
      isWhole: !answers.includes(undefined),
    }
  }

  /** What refers to the object now, or will, among the given kinds or all that can. */
  referrersOf(id: ObjectId, kinds = kindsReferringTo(id)): Prospect[] {
    const matches = (referrer: Manifest): boolean => refersTo(referrer, id)
    return kinds.flatMap((kind) => {
      const isNamespaced = !/WebhookConfiguration$|^APIService$|^CustomResourceDefinition$/.test(kind.kind)
      return this.search([kind], { namespace: isNamespaced ? id.namespace : '', topic: keyOf(id), matches })
        .prospects
    })
  }

  /** The workload itself if it stays, or else the new ones beside it that have its name or its main program. */
  successorsOf(workload: Prospect): Prospect[] {
    const { id: old, now: was } = workload
    const programsOf = (it: Manifest | undefined): string[] =>
      listAt(podTemplateOf(it), ['spec', 'containers']).map((container) =>
        imageBaseName(textAt(container, ['image']) ?? ''),
      )
    const runsMainOf = (one: Manifest | undefined, other: Manifest | undefined): boolean =>
      programsOf(one).includes(programsOf(other)[0] ?? '')
    if (workload.last) return [workload]
    return this.touched.filter(
      ({ id, now, last }) =>
        isKind(id, ...LONG_RUNNING_KINDS) &&
        !now &&
        id.namespace === old.namespace &&
        (id.name === old.name || (runsMainOf(was, last) && runsMainOf(last, was))),
    )
  }

  #bystander(id: ObjectId, now: LiveObject | undefined): Prospect {
    const turns =
      now || !isKind(id, CLAIM) ? [] : this.timeline.turns.flatMap((turn) => claimMadeBy(turn, id))
    return this.#withConsequences({ id, now, turns, last: turns.at(-1)?.object ?? now })
  }

  /** What nothing writes again goes with its namespace, and with the last of its owners. */
  #withConsequences(prospect: Prospect): Prospect {
    const { id, now, turns, last } = prospect
    const owners = (now?.metadata.ownerReferences ?? []).map(({ uid }) => this.#deletions.get(uid))
    const byOwner = owners.includes(undefined) ? undefined : owners.at(-1)
    const cause = this.#deletions.get(id.namespace) ?? byOwner
    if (!last || !cause || turns.some(({ at }) => at > cause.at)) return prospect
    return { ...prospect, turns: [...turns, { ...cause, id }], last: undefined }
  }
}

/** A StatefulSet's controller makes a claim for each of its Pods. */
function claimMadeBy(turn: Turn, id: ObjectId): Turn[] {
  const { object: set } = turn
  const index = claimPrefixesOf(set).findIndex(
    (prefix) =>
      set && turn.id.namespace === id.namespace && ordinalsOf(set).some((it) => `${prefix}${it}` === id.name),
  )
  const spec = valueAt(listAt(set, ['spec', 'volumeClaimTemplates'])[index], ['spec'])
  return index < 0 ? [] : [{ ...turn, id, object: { apiVersion: 'v1', kind: id.kind, metadata: id, spec } }]
}
