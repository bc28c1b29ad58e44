import {
  type GroupKind,
  keyOf,
  kindKeyOf,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../../objects/object.ts'

/** The most objects that one search keeps. No rule needs more, and memory stays flat however many match. */
export const MOST_FOUND = 200

/** The live objects of one kind that meet a condition. */
export interface Search {
  kind: GroupKind
  /** The namespace, or '' for all. */
  namespace: string
  labelSelector?: string
  /** A name for the condition in `matches`. Two searches with the same topic are made only once. */
  topic: string
  matches(object: Manifest): boolean
}

/** What the API server says to a dry run of a Pod. */
export interface PodAdmission {
  refusal?: string
  warnings: string[]
}

/** One query, whose answer stays undefined if the cluster cannot give it. */
export interface Query<Subject, Answer> {
  subject: Subject
  answer?: Answer
}

export interface PendingQueries {
  /** Reads of single objects. The answer is null if there is no such object. */
  objects: Query<ObjectId, LiveObject | null>[]
  searches: Query<Search, LiveObject[]>[]
  pods: Query<Manifest, PodAdmission>[]
}

/**
 * Collects what the rules want to know about objects outside the units. A new query gives undefined at first; the plan
 * then has it answered, and applies the rules again. So nothing is read that no rule needs.
 */
export class ClusterQueries {
  /** What this user may not do, such as `list daemonsets.apps`. */
  readonly forbidden = new Set<string>()
  /** Why the API server could not judge a Pod. */
  readonly undecided = new Set<string>()
  readonly #asked = new Map<string, Query<unknown, unknown>>()
  #open: PendingQueries = { objects: [], searches: [], pods: [] }

  object(id: ObjectId): LiveObject | null | undefined {
    return this.#ask(this.#open.objects, keyOf(id), id)
  }

  /** Whether a query for the object is waiting for its answer. */
  isOpen(id: ObjectId): boolean {
    return this.#open.objects.some(({ subject }) => keyOf(subject) === keyOf(id))
  }

  search(search: Search): LiveObject[] | undefined {
    const { kind, namespace, labelSelector, topic } = search
    return this.#ask(
      this.#open.searches,
      [kindKeyOf(kind), namespace, labelSelector, topic].join(' '),
      search,
    )
  }

  admission(pod: Manifest): PodAdmission | undefined {
    return this.#ask(this.#open.pods, JSON.stringify(pod), pod)
  }

  /** Runs `ask`, and has its questions answered, until it has no new one. */
  async complete(ask: () => unknown, answer: (pending: PendingQueries) => Promise<void>): Promise<void> {
    for (ask(); Object.values(this.#open).flat().length > 0; ask()) {
      const open = this.#open
      this.#open = { objects: [], searches: [], pods: [] }
      await answer(open)
    }
  }

  #ask<Subject, Answer>(open: Query<Subject, Answer>[], key: string, subject: Subject): Answer | undefined {
    if (!this.#asked.has(key)) {
      const query = { subject }
      this.#asked.set(key, query)
      open.push(query)
    }
    return this.#asked.get(key)?.answer as Answer | undefined
  }
}
