import {
  type GroupKind,
  keyOf,
  kindKeyOf,
  type LiveObject,
  type Manifest,
  type ObjectId,
} from '../../../objects/object.ts'

/** The live objects of one kind that meet a condition. */
export interface Search {
  kind: GroupKind
  /** '' for all. */
  namespace: string
  labelSelector?: string
  /** Stands for the condition: two searches with one topic are the same. */
  topic: string
  matches(object: Manifest): boolean
}

/** What the API server says to a dry run of a Pod. */
export interface Admission {
  refusal?: string
  warnings: string[]
}

/** Left unanswered if the cluster cannot say. */
export interface Question<Subject, Answer> {
  subject: Subject
  answer?: Answer
}

export interface Questions {
  /** Null if there is no such object. */
  objects: Question<ObjectId, LiveObject | null>[]
  searches: Question<Search, LiveObject[]>[]
  pods: Question<Manifest, Admission>[]
}

/**
 * What the rules want to know of the cluster, beyond the objects of the units. A rule gets undefined for a new question.
 * The plan has the open questions answered, and applies the rules again. So nothing is read that no rule needs.
 */
export class Survey {
  /** What this user may not do, such as `list daemonsets.apps`. */
  readonly forbidden = new Set<string>()
  /** Why the API server could not judge a Pod. */
  readonly undecided = new Set<string>()
  readonly #asked = new Map<string, Question<unknown, unknown>>()
  #open: Questions = { objects: [], searches: [], pods: [] }

  object(id: ObjectId): LiveObject | null | undefined {
    return this.#ask(this.#open.objects, keyOf(id), id)
  }

  /** Whether the next round will tell of the object. */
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

  admission(pod: Manifest): Admission | undefined {
    return this.#ask(this.#open.pods, JSON.stringify(pod), pod)
  }

  /** Runs `ask`, and has its questions answered, until it has no new one. */
  async complete(ask: () => unknown, answer: (questions: Questions) => Promise<void>): Promise<void> {
    for (ask(); Object.values(this.#open).flat().length > 0; ask()) {
      const open = this.#open
      this.#open = { objects: [], searches: [], pods: [] }
      await answer(open)
    }
  }

  #ask<Subject, Answer>(
    open: Question<Subject, Answer>[],
    key: string,
    subject: Subject,
  ): Answer | undefined {
    if (!this.#asked.has(key)) {
      const question = { subject }
      this.#asked.set(key, question)
      open.push(question)
    }
    return this.#asked.get(key)?.answer as Answer | undefined
  }
}
