import { compare } from '../../objects/compare.ts'
import { mergeManifests } from '../../objects/merge.ts'
import { isDataKind } from '../../objects/storage.ts'
import { type Change, changeBetween, type Dependent, isDeleted, type Removal } from '../model/change.ts'
import { asSent } from '../model/unit.ts'
import { editedKeys } from './data-values.ts'

/**
 * Gives each change its final action and its cascading deletions. Before this, a change only notes which unit removes
 * the object, so that a remedy can still keep it.
 */
export function withDeletions(changes: Change[]): Change[] {
  const reinstalled = new Set(changes.filter(causesReinstall).map(({ desired }) => desired?.unit))
  const writing = new Set(
    changes.filter(({ action }) => action !== 'none').map(({ desired }) => desired?.unit),
  )
  const withRemovals = changes.map((change) => {
    const unit = change.desired?.unit
    if (reinstalled.has(unit)) return asReinstalled(change)
    return writing.has(unit) && unit?.applier.recreates?.(change) ? asReplaced(change) : change
  })
  const deletedUids = new Set(withRemovals.filter(isDeleted).map(({ before }) => before?.metadata.uid))
  return withRemovals.map((change) => withFinalAction({ ...change, cascade: cascadeOf(change, deletedUids) }))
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
    removal: {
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
      precedesReapply: true,
    },
  }
}

function asReplaced(change: Change): Change {
  const { unit, resource } = change.desired ?? {}
  if (!unit || !resource) return change
  return { ...change, removal: { unit, resource, cause: 'replaced', isKept: false, precedesReapply: true } }
}

function cascadeOf(change: Change, deletedUids: Set<string | undefined>): Dependent[] {
  const { dependents = [], scaledAway = [] } = change.impact ?? {}
  if (!isDeleted(change)) return scaledAway
  return dependents.filter(({ otherOwners }) =>
    otherOwners.every((line) => line.some((uid) => deletedUids.has(uid))),
  )
}

/**
 * Turns a change's `removal` into its action: `keep`, `delete`, or `recreate` if the object is applied again
 * afterwards.
 */
function withFinalAction(change: Change): Change {
  const { removal, desired, hook, before } = change
  if (!removal || !before) return change
  if (removal.isKept) return desired ? change : { ...change, action: 'keep', causedBy: undefined }
  // A hook that merely replaces its last run is not listed as a change, since the plan lists hooks anyway.
  if (removal.isRoutine && !holdsData(change)) return change
  const after = desired ? asSent(desired) : hook?.manifest
  if (!after || !removal.precedesReapply) return { ...change, ...changeBetween(before, undefined) }
  return {
    ...change,
    action: 'recreate',
    after,
    fields: compare(before, mergeManifests(before, change.previous, after)),
    prediction: {
      basis: desired ? 'unjudged' : 'estimated',
      reason: `it is deleted ${describeRecreation(removal)}, and created again`,
    },
    refusal: removal.cause === 'reinstalled' && causesReinstall(change) ? change.refusal : undefined,
    conflicts: [],
    foreignOwner: undefined,
  }
}

function holdsData(change: Change): boolean {
  return (
    isDataKind(change.id) || Boolean(change.cascade?.length) || editedKeys(change).some((it) => it.isByHand)
  )
}

function describeRecreation({ cause }: Removal): string {
  if (cause === 'replaced') return 'by force'
  return cause === 'hook' ? 'for a hook' : `with its ${cause === 'reinstalled' ? '' : 'old '}release`
}
