import { compare } from '../../objects/compare.ts'
import { mergeManifests } from '../../objects/merge.ts'
import { isDataKind } from '../../objects/storage.ts'
import { type Change, changeBetween, type Dependent, type Drop, isDeleted } from '../model/change.ts'
import { asSent } from '../model/unit.ts'
import { editedKeys } from './data-values.ts'

/**
 * Gives each change its final action and its casualties. Before this, a change only notes who drops the object, so
 * that a remedy can still keep it.
 */
export function withDeletions(changes: Change[]): Change[] {
  const reinstalled = new Set(changes.filter(causesReinstall).map(({ desired }) => desired?.unit))
  const writing = new Set(
    changes.filter(({ action }) => action !== 'none').map(({ desired }) => desired?.unit),
  )
  const dropped = changes.map((change) => {
    const unit = change.desired?.unit
    if (reinstalled.has(unit)) return asReinstalled(change)
    return writing.has(unit) && unit?.applier.recreates?.(change) ? asReplaced(change) : change
  })
  const doomed = new Set(dropped.filter(isDeleted).map(({ before }) => before?.metadata.uid))
  return dropped.map((change) => withDeletion({ ...change, casualties: casualtiesOf(change, doomed) }))
}

export function causesReinstall({ desired, refusal }: Change): boolean {
  return Boolean(refusal && desired?.unit.applier.reinstallsAfter(refusal))
}

function asReinstalled(change: Change): Change {
  const { desired, before, mustStay = false } = change
  if (desired?.origin !== 'template' || !desired.resource || !before) return change
  const { unit, resource, manifest } = desired
  return {
    ...change,
    drop: {
      unit,
      resource,
      cause: 'reinstalled',
      isKept:
        mustStay ||
        unit.applier.keeps({
          id: change.id,
          unit,
          cause: 'reinstalled',
          live: before.metadata,
          recorded: manifest.metadata,
        }),
      comesFirst: true,
    },
  }
}

function asReplaced(change: Change): Change {
  const { unit, resource } = change.desired ?? {}
  if (!unit || !resource) return change
  return { ...change, drop: { unit, resource, cause: 'replaced', isKept: false, comesFirst: true } }
}

function casualtiesOf(change: Change, doomed: Set<string | undefined>): Dependent[] {
  const { dependents = [], scaledAway = [] } = change.stakes ?? {}
  if (!isDeleted(change)) return scaledAway
  return dependents.filter(({ otherOwners }) =>
    otherOwners.every((line) => line.some((uid) => doomed.has(uid))),
  )
}

function withDeletion(change: Change): Change {
  const { drop, desired, hook, before } = change
  if (!drop || !before) return change
  if (drop.isKept) return desired ? change : { ...change, action: 'keep', causedBy: undefined }
  // A hook that merely replaces its last run is not listed as a change, since the plan lists hooks anyway.
  if (drop.isRoutine && !holdsData(change)) return change
  const after = desired ? asSent(desired) : hook?.manifest
  if (!after || !drop.comesFirst) return { ...change, ...changeBetween(before, undefined) }
  return {
    ...change,
    action: 'recreate',
    after,
    fields: compare(before, mergeManifests(before, change.previous, after)),
    prediction: {
      basis: desired ? 'unjudged' : 'estimated',
      reason: `it is deleted ${describeRecreation(drop)}, and created again`,
    },
    refusal: drop.cause === 'reinstalled' && causesReinstall(change) ? change.refusal : undefined,
    conflicts: [],
    foreignOwner: undefined,
  }
}

function holdsData(change: Change): boolean {
  return (
    isDataKind(change.id) ||
    Boolean(change.casualties?.length) ||
    editedKeys(change).some((it) => it.isByHand)
  )
}

function describeRecreation({ cause }: Drop): string {
  if (cause === 'replaced') return 'by force'
  return cause === 'hook' ? 'for a hook' : `with its ${cause === 'reinstalled' ? '' : 'old '}release`
}
