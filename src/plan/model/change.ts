import { compare, type Difference, fieldsSetBy, mergeKeyHints } from '../../objects/compare.ts'
import { fieldPath, isWithin, overlaps } from '../../objects/fields/field-path.ts'
import type { FieldPath } from '../../objects/fields/field-set.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LiveMetadata, LiveObject, Manifest, NamespacedName, ObjectId } from '../../objects/object.ts'
import type { DesiredObject, DesiredState, Hook, ObjectWrite, RemovalCause, Unit } from './unit.ts'

/** What happens to one object, with all that the rules need to know of it. */
export interface Change extends ObjectWrite {
  apiVersion: string
  fields: Difference[]
  after?: Manifest
  prediction: Prediction
  /** The condition under which the change happens at all, worded to follow "only if". */
  onlyIf?: string
  /** A hook that has the object's name, and that this run starts. */
  hook?: DesiredObject
  /** The old object is still there when its hook runs. Without a `failure`, Helm takes the hook as done. */
  leftover?: { failure?: string }
  removal?: Removal
  /** The gate stopped the object's deletion in an earlier run. */
  wasSpared?: boolean
  impact?: Impact
  /** The objects that the garbage collector or a controller deletes because of this change. */
  cascade?: Dependent[]
  /** The object whose change causes this one. */
  causedBy?: ObjectId
  /** The file that declares the object, if no unit applies it. */
  file?: string
  /** The object is a role binding that may grant permissions to the user who runs shipstep. */
  mayBindCurrentUser?: boolean
  /** The remedy `keep`, `adopt` or `overwrite` acts on the object. */
  mustStay?: boolean
  isAdopted?: boolean
  isOverwritten?: boolean
  conflicts: Conflict[]
  /** What the API server warned of in the dry run. */
  warnings?: string[]
  /** The release that owns the object now, if the object exists and is new to its unit. */
  foreignOwner?: { owner: NamespacedName | undefined; isStillWanted: boolean }
  /** How the existing custom resources are affected, for a CRD that is deleted or changed. */
  usage?: CrdUsage
  /** The paths whose values differ at each render. */
  volatile: FieldPath[]
  hasVolatileName?: boolean
}

/** How far a change's `after` can be trusted. */
export type Prediction =
  /** The API server gave it in a dry run, or it needs none. */
  | { basis: 'exact' }
  /** shipstep worked it out from the manifests, for this reason. */
  | { basis: 'estimated'; reason: string }
  /** The change is estimated only because the user may not send a dry run for any object. */
  | { basis: 'read-only'; reason: string }
  /** The change is estimated, and the API server could not even say whether it would accept the object. */
  | { basis: 'unjudged'; reason: string; lacks?: 'namespace' }

export const EXACT: Prediction = { basis: 'exact' }

export const READ_ONLY_ESTIMATE = { basis: 'read-only', reason: 'the plan is read-only' } satisfies Prediction

export function estimated(reason: string): Prediction {
  return { basis: 'estimated', reason }
}

/** Returns why a prediction is not exact, or undefined if it is. */
export function doubtOf(prediction: Prediction): string | undefined {
  return prediction.basis === 'exact' ? undefined : prediction.reason
}

/** Makes an exact prediction an estimate if there is a `doubt`. Any other keeps its own reason. */
export function withDoubt(prediction: Prediction, doubt: string | undefined): Prediction {
  return prediction.basis === 'exact' && doubt ? estimated(doubt) : prediction
}

/** A unit no longer has the object, so its applier deletes it unless `isKept`. */
export interface Removal {
  unit: Unit
  cause: RemovalCause
  resource: Resource
  isKept: boolean
  /** The deletion happens before another unit or a hook applies the object again. */
  precedesReapply: boolean
  /** The object is a hook's previous run, which is replaced at every deploy. */
  isRoutine?: boolean
}

export interface Conflict {
  manager: string
  paths: FieldPath[]
}

/** What else a change may delete or lose, beyond its own object. */
export interface Impact {
  /** The data-holding objects that are deleted with this one. */
  dependents: Dependent[]
  /**
   * The Secrets and ConfigMaps that are deleted with it. Those that a person has written are also among the
   * `dependents`.
   */
  ownedValues: Dependent[]
  /** The claims that are deleted when a StatefulSet is scaled down. */
  scaledAway: Dependent[]
  /** The keys of a Secret whose values no other Secret will have. */
  uniqueKeys: string[]
  /** The applier has only just created the object, and it holds no data yet. */
  isUnused: boolean
  /** The kinds that this user may not read, so that these lists may be short. */
  unreadable: string[]
}

export const NO_IMPACT: Impact = {
  dependents: [],
  ownedValues: [],
  scaledAway: [],
  uniqueKeys: [],
  isUnused: false,
  unreadable: [],
}

/** A count of objects with a few examples, so that memory does not grow with their number. */
export interface Tally {
  count: number
  examples: string[]
  /** The fields or the violations found among the objects. */
  details: string[]
}

/** How a CRD's change affects its custom resources. The tallies are undefined if the user may not list them. */
export interface CrdUsage {
  objects?: Tally
  pruned?: Tally
  /** The resources that lose only part of their status, which their operator writes again. */
  prunedStatus?: Tally
  invalid?: Tally
  /** The resources whose managedFields name a version that the CRD drops. */
  ownedInDropped?: Tally
  /** The properties that the new schema lacks, whether or not any resource sets them. */
  lostProperties: string[]
}

/** An object that holds data, and that somebody other than its applier deletes because of a change. */
export interface Dependent {
  id: ObjectId
  apiVersion: string
  /** The live object, or undefined if it is in another cluster or may not be read. */
  live?: LiveObject
  /**
   * For each of the object's other owners, the uids of that owner and its ancestors. The object is deleted only if one
   * of each list is.
   */
  otherOwners: string[][]
}

/** The change from one known state to another. */
export function changeBetween(
  before: LiveObject | undefined,
  after: Manifest | undefined,
): Pick<Change, 'action' | 'fields' | 'before' | 'after'> {
  if (!before)
    return { action: after ? 'create' : 'none', fields: after ? fieldsSetBy(after) : [], before, after }
  if (!after) return { action: 'delete', fields: [], before, after }
  const fields = compare(before, after)
  const { uid = before.metadata.uid } = after.metadata as Partial<LiveMetadata>
  return {
    action: uid !== before.metadata.uid ? 'recreate' : fields.length > 0 ? 'update' : 'none',
    fields,
    before,
    after,
  }
}

export function newChange(id: ObjectId, apiVersion: string, before: LiveObject | undefined): Change {
  return {
    id,
    apiVersion,
    action: 'none',
    fields: [],
    before,
    after: before,
    prediction: EXACT,
    conflicts: [],
    volatile: [],
  }
}

export function unitOf({ action, desired, removal, hook }: Change): Unit | undefined {
  return (action === 'delete' ? (removal ?? desired) : (desired ?? removal ?? hook))?.unit
}

/** Whether the manifest itself has changed at this path, as opposed to the live object having drifted. */
export function isChangedByManifest({ before, previous, desired }: Change, path: FieldPath): boolean {
  if (!previous || !desired) return false
  return compare(previous, desired.manifest, { hints: mergeKeyHints(before) }).some((it) =>
    overlaps(it.path, path),
  )
}

/** Whether the change updates nothing but the labels that name a chart's or an app's version. */
export function isRelabelling({ action, fields }: Change): boolean {
  const isVersionLabel = ({ path }: Difference): boolean =>
    isWithin(path, fieldPath('metadata', 'labels')) && /[:/](chart|version)$/.test(path.at(-1) ?? '')
  return action === 'update' && fields.every(isVersionLabel)
}

/** Whether the applier goes on to delete the object, even if something creates it again. */
export function isDeleted({ removal }: Change): boolean {
  return removal?.isKept === false
}

/** Whether the object is only a hook's previous run, and no unit's template. */
export function isOnlyHook({ hook, desired, removal }: Change): boolean {
  return hook !== undefined && !desired && (removal?.isRoutine ?? !removal)
}

/** Every state of these objects, old and new, and all that the units hold. */
export function manifestsIn(changes: Change[], state?: DesiredState): (Manifest | undefined)[] {
  return [
    ...changes.flatMap(({ before, after, previous }) => [before, after, previous]),
    ...(state?.units ?? []).flatMap((unit) => [
      ...unit.objects.map(({ manifest }) => manifest),
      ...unit.previous,
      ...unit.previousHooks,
    ]),
  ]
}

/** Returns the change for a hook, which is created anew each time that it runs. */
export function asCreation(hook: Hook): Change {
  const { id, manifest } = hook
  return {
    ...newChange(id, manifest.apiVersion, undefined),
    ...changeBetween(undefined, manifest),
    desired: hook,
  }
}

/** Whether Helm is about to delete the object in a way that the remedy `keep` can prevent. */
export function canBeKept({ removal }: Change): boolean {
  return removal?.isKept === false && removal.cause !== 'hook' && removal.unit.kind !== 'application'
}
