import { createHash } from 'node:crypto'
import {
  type ReleaseHistory,
  readHistory,
  readRecordedStates,
  readSourceTexts,
  recordStorage,
} from '../../../clients/helm/records.ts'
import { withErrorSubject } from '../../../clients/kube/api-error.ts'
import { fieldPath } from '../../../objects/fields/field-path.ts'
import { HELM_MANAGER, KEPT_MANAGER, ownedFields, STEP_MANAGER } from '../../../objects/fields/managers.ts'
import { helmOwner } from '../../../objects/helm-metadata.ts'
import {
  describeObject,
  LAST_APPLIED,
  type LiveObject,
  namespacedName,
  type ObjectId,
} from '../../../objects/object.ts'
import { textAt } from '../../../objects/value-at.ts'
import { type CopyOrigin, saveCopy } from '../../../state/copies.ts'
import type { LedgerRecorder } from '../../../state/ledger/events.ts'
import type { Session } from '../../../state/session.ts'
import { cached, lazy } from '../../../util/lazy.ts'
import {
  dataValuesOf,
  irreplaceableKeys,
  isRecorded,
  lostKeys,
  VALUE_MAPS,
  type ValueHistory,
  valuesResourceOf,
  wordsIn,
} from '../../diff/data-values.ts'
import { type Change, isDeleted, newChange } from '../../model/change.ts'
import type { Release } from './release.ts'

// Leaves room for the prefix and suffix within a name's 253 characters.
const NAME_LENGTH = 200

/** Saves the values that a release's changes would lose for good, just before each is made. */
export class ValueCopier {
  readonly #session: Session
  readonly #journal: LedgerRecorder
  readonly #release: Release
  readonly #sourceWords = new Map<string, Promise<Set<string>>>()

  constructor(session: Session, journal: LedgerRecorder, release: Release) {
    this.#session = session
    this.#journal = journal
    this.#release = release
  }

  /** The release's history as it is now, including the revisions that this call of Helm has made. */
  readonly #history = lazy(() =>
    readHistory(this.#session.kube, recordStorage(this.#session.env), this.#release),
  )

  /**
   * Copies the values that the change would lose. `planned` is the object as the plan saw it, before a hand-over or a
   * remedy gave its fields to Helm.
   */
  async copy(change: Change, planned: LiveObject | undefined): Promise<void> {
    await this.#copy(change, planned)
    const owned = isDeleted(change) ? (change.impact?.ownedValues ?? []) : []
    for (const { id, apiVersion } of owned.filter(({ otherOwners }) => otherOwners.length === 0)) {
      const live = await this.#session.kube.get(valuesResourceOf(id), id)
      const deletion = { ...newChange(id, apiVersion, live), removal: change.removal }
      await this.#copy(deletion, undefined)
    }
  }

  async #copy(change: Change, planned: LiveObject | undefined): Promise<void> {
    const { id, before } = change
    const { kube, access, secrets } = this.#session
    if (!before || access.mode !== 'write' || lostKeys(change).length === 0) return
    secrets.addFrom([before])
    const { edited, generated } = irreplaceableKeys(change, await this.#readValueHistory(change))
    if (edited.length + generated.length === 0) return

    const {
      uid,
      resourceVersion,
      creationTimestamp,
      labels,
      annotations = {},
      ownerReferences,
    } = before.metadata
    const { [LAST_APPLIED]: _, ...ownAnnotations } = annotations
    const deleted = isDeleted(change)
      ? {
          type: textAt(before, ['type']),
          immutable: before.immutable === true || undefined,
          labels,
          annotations: ownAnnotations,
        }
      : undefined
    // After a rollback that stopped half-way, a release may delete what Helm has written for another.
    const owner = deleted && helmOwner(before.metadata)
    const isAnothers = owner !== undefined && namespacedName(owner) !== namespacedName(this.#release)
    const origin: CopyOrigin = {
      kind: id.kind,
      name: id.name,
      run: access.runId,
      release: namespacedName(this.#release),
      createdAt: creationTimestamp,
      editors: editorsOf(edited, [before, planned], isAnothers ? undefined : KEPT_MANAGER),
      binaryKeys: Object.keys(before.binaryData ?? {}),
      deleted,
      owners: deleted && ownerReferences,
    }
    const data = [...dataValuesOf(before)].filter(
      ([key]) => deleted || edited.includes(key) || generated.includes(key),
    )
    const suffix = createHash('sha256').update(`${uid} ${resourceVersion} ${access.runId}`).digest('hex')
    const stem = id.name.slice(0, NAME_LENGTH).replace(/\.$/, '')
    const address = { namespace: id.namespace, name: `shipstep-copy-${stem}-${suffix.slice(0, 8)}` }
    await withErrorSubject(
      `The copy of ${describeObject(id)}`,
      saveCopy(kube, address, Object.fromEntries(data), origin),
    )
    // A copy in the release's own namespace needs no write, since the next run looks there if this one is killed.
    const event = { type: 'copied', copy: address, origin } as const
    if (address.namespace === this.#release.namespace) this.#journal.note(event)
    else await this.#journal.record(event)
  }

  /** Uses the plan's history if it accounts for every lost value, since reading the records again is slow. */
  async #readValueHistory(change: Change): Promise<ValueHistory> {
    const values = dataValuesOf(change.before)
    const planned = await this.#readValueHistoryFrom(this.#release.history, change.id)
    const isWhole = lostKeys(change).every((key) => isRecorded(planned.recorded, key, values.get(key)))
    return isWhole ? planned : this.#readValueHistoryFrom(await this.#history(), change.id)
  }

  /** Reads the object and the source words from the last deployed revision and every later attempt. */
  async #readValueHistoryFrom(history: ReleaseHistory | undefined, id: ObjectId): Promise<ValueHistory> {
    const { current } = this.#release.history ?? {}
    const first = current?.status === 'deployed' ? current.number : 0
    const revisions = history?.revisions.filter(({ number }) => number >= first) ?? []
    const readWords = async (): Promise<Set<string>> => {
      const words = new Set(['true', 'false'])
      for (const revision of revisions)
        for (const text of await readSourceTexts(this.#session.kube, revision))
          for (const word of wordsIn(text)) words.add(word)
      return words
    }
    return {
      recorded: await readRecordedStates(revisions, id),
      sourceWords: await cached(
        this.#sourceWords,
        revisions.map(({ record }) => record.uid).join(),
        readWords,
      ),
    }
  }
}

/**
 * Returns the field manager of each edited key, or `fallback` if only Helm is on record. A step's keys are left out,
 * for its `undo` to restore.
 */
function editorsOf(
  keys: string[],
  states: (LiveObject | undefined)[],
  fallback: string | undefined,
): Record<string, string> {
  const entries = states
    .flatMap((it) => it?.metadata.managedFields ?? [])
    .filter(({ manager }) => manager !== HELM_MANAGER)
  const editorOf = (key: string): string | undefined =>
    entries.find((entry) => VALUE_MAPS.some((map) => ownedFields(entry).has(fieldPath(map, key))))?.manager ??
    fallback
  return Object.fromEntries(
    keys.map((key) => [key, editorOf(key)]).filter(([, editor]) => editor && editor !== STEP_MANAGER),
  )
}
