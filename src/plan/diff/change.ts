import { fieldPath, isWithin, overlaps } from '../../objects/fields/field-path.ts'
import type { FieldPath } from '../../objects/fields/field-set.ts'
import type { RetainedFields } from '../../objects/fields/pruning.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LiveMetadata, LiveObject, Manifest, NamespacedName, ObjectId } from '../../objects/object.ts'
import { compare, type Difference, fieldsSetBy, shapeOf } from './compare.ts'
import type { CrdUsage } from './crd-usage.ts'
import type { Dependent } from './dependents.ts'
import type { Stakes } from './stakes.ts'
import type { DesiredObject, DesiredState, Hook, Unit } from './unit.ts'

/** `keep` is for an object that leaves its unit, but stays in the cluster. */
export type Action = 'create' | 'update' | 'delete' | 'recreate' | 'keep' | 'none'

/** What happens to one object, with all that the rules need to know of it. */
export interface Change {
  id: ObjectId
  apiVersion: string
  action: Action
  fields: Difference[]
  before?: LiveObject
  after?: Manifest
  /** Why `after` comes from the manifests, and not from the API server. */
  uncertainty?: string
  /** What it takes for it to happen at all, worded to follow "only if". */
  proviso?: string
  /** The API server could not even say whether it would accept the object. */
  isUnjudged?: boolean
  /** The API server was not asked about it. */
  isPreviewSkipped?: boolean
  /** What a unit applies. */
  desired?: DesiredObject
  /** What its unit applied last. */
  previous?: Manifest
  /** A hook that has the object's name, and that this run starts. */
  hook?: DesiredObject
  /** The applier will not replace the object before that hook runs. Without a failure, the hook counts as done. */
  leftover?: { failure?: string }
  drop?: Drop
  /** The gate has stopped its deletion in an earlier run. */
  wasSpared?: boolean
  stakes?: Stakes
  /** What others delete because of this change. */
  casualties?: Dependent[]
  /** The object because of which this one changes. */
  causedBy?: ObjectId
  /** The file that declares it, if no unit applies it. */
  file?: string
  /** It is a binding that grants rights to the user who runs this, or may be. */
  bindsDeployer?: boolean
  /** These say that the remedy `keep`, `adopt` or `overwrite` acts on it. */
  mustStay?: boolean
  isAdopted?: boolean
  isOverwritten?: boolean
  refusal?: Refusal
  conflicts: Conflict[]
  /** What the API server warned of in the dry run. */
  warnings?: string[]
  /** Whose it is, if it exists and is new to its unit. */
  foreignOwner?: { owner: NamespacedName | undefined; isStillWanted: boolean }
  /** For a CRD that is deleted or changed. */
  usage?: CrdUsage
  /** The paths whose values differ at each render. */
  volatile: FieldPath[]
  hasVolatileName?: boolean
}

/** A unit lets go of the object. */
export interface Drop {
  unit: Unit
  cause:
    | 'dropped'
    | 'uninstalled'
    | 'reinstalled'
    /** The applier takes back an upgrade or an install that has failed. */
    | 'rolled-back'
    | 'hook'
    /** The applier deletes it to create it again, in the place of an update. */
    | 'replaced'
    /** A fault of the applier's. */
    | 'still-rendered'
    /** The gate has stopped its deletion in an earlier run. */
    | 'spared'
  resource: Resource
  isKept: boolean
  /** It happens before the unit or the hook that wants the object applies it. */
  comesFirst: boolean
  /** The object is a hook, and never was anything else. */
  isRoutine?: boolean
}

export interface Conflict {
  manager: string
  paths: FieldPath[]
}

/** Why the API server, or Argo CD's project, will not take the object. */
export type Refusal = { message: string } & (
  | { reason: 'invalid' | 'unserved' | 'stored-version' | 'webhook' | 'port-taken' | 'project' }
  /** It would take the same manifest as a new object. */
  | { reason: 'immutable'; atFault: string[]; fields: Difference[] }
  /** The manifest is valid, and so is the live object, but not what the one leaves of the other. */
  | { reason: 'leftover'; atFault: string[]; holders: RetainedFields[] }
)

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
  return { id, apiVersion, action: 'none', fields: [], before, after: before, conflicts: [], volatile: [] }
}

export function unitOf({ action, desired, drop, hook }: Change): Unit | undefined {
  return (action === 'delete' ? (drop ?? desired) : (desired ?? drop ?? hook))?.unit
}

/** Whether the manifest has another value there than it had, as against only the live object. */
export function isChangedByManifest({ before, previous, desired }: Change, path: FieldPath): boolean {
  if (!previous || !desired) return false
  return compare(previous, desired.manifest, { shape: shapeOf(before) }).some((it) => overlaps(it.path, path))
}

/** Whether it updates nothing but the labels that name the version of a chart or a program. */
export function isRelabelling({ action, fields }: Change): boolean {
  const isVersionLabel = ({ path }: Difference): boolean =>
    isWithin(path, fieldPath('metadata', 'labels')) && /[:/](chart|version)$/.test(path.at(-1) ?? '')
  return action === 'update' && fields.every(isVersionLabel)
}

/** Whether the applier goes on to delete the object, even if something creates it again. */
export function isDeleted({ drop }: Change): boolean {
  return drop?.isKept === false
}

/** A hook's last run, which only its next one replaces. */
export function isOnlyHook({ hook, desired, drop }: Change): boolean {
  return hook !== undefined && !desired && (drop?.isRoutine ?? !drop)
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

/** A hook is created anew each time that it runs. */
export function asCreation(hook: Hook): Change {
  const { id, manifest } = hook
  return {
    ...newChange(id, manifest.apiVersion, undefined),
    ...changeBetween(undefined, manifest),
    desired: hook,
  }
}
