import type { KubeClient } from '../../clients/kube/client.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { type ApiPath, parseApiPath } from '../../clients/kube/resource.ts'
import type { Difference } from '../../objects/compare.ts'
import type { PendingApply, RetainedFields } from '../../objects/fields/pruning.ts'
import type { Resource } from '../../objects/kinds.ts'
import type { LocatedManifest } from '../../objects/manifests/parse.ts'
import {
  idOf,
  keyOf,
  type LiveObject,
  type Manifest,
  type Metadata,
  type NamespacedName,
  type ObjectId,
} from '../../objects/object.ts'

/** What a source wants the cluster to hold. */
export interface DesiredState {
  discovery: Discovery
  /** The units, in the order in which they would be deployed one at a time. */
  units: Unit[]
  /** The units that stay as they are, since they have not changed. */
  skipped?: Unit[]
}

/** What is deployed as a whole, such as a release, or a set of plain manifests. */
export interface Unit extends NamespacedName {
  kind: 'release' | 'application' | 'manifests'
  action: 'install' | 'upgrade' | 'uninstall' | 'rollback'
  applier: Applier
  /** The earlier units that must finish before this one starts, however many are deployed at once. */
  needs: Unit[]
  objects: DesiredObject[]
  /** The hooks that this run starts, once for each event. */
  hooks: Hook[]
  /**
   * The manifests that the unit applied last, each with its namespace. Its applier deletes those that it no longer
   * has.
   */
  previous: Manifest[]
  previousCrds: Manifest[]
  previousHooks: Manifest[]
  /** The default namespace of the unit's objects, if that is not its own. */
  destination?: string
  createsNamespace: boolean
  /**
   * What a hook or an earlier unit may create before this unit is deployed, though no manifest shows it. Its absence
   * is then no error.
   */
  mayBeProvided: ('kinds' | 'namespaces' | 'address-ranges' | 'objects')[]
  /** The unit starts a program, such as an operator, that may install CRDs for the units after it. */
  mayInstallCrds?: boolean
  /** Why the unit could not be rendered, if so. */
  renderFailure?: string
  /** The API paths that the unit's chart has read with `lookup`. */
  lookups?: string[]
}

export interface Rendered extends LocatedManifest {
  /** Templates are applied in their unit's turn, hooks at their events, and `crds` before any unit. */
  origin: 'template' | 'hook' | 'crds'
}

/** An object that a unit applies. Its manifest has the namespace that it will land in. */
export interface DesiredObject extends Rendered {
  id: ObjectId
  unit: Unit
  /**
   * The object's kind in the manifest's version, or else in any served one. It is undefined if the CRD has yet to
   * arrive.
   */
  resource: Resource | undefined
}

export interface Hook extends DesiredObject {
  event: string
  /** The hook runs after its unit's other objects have been applied and deleted. */
  runsLast: boolean
  /** Whether the hook's delete policy removes an existing object before the hook runs, and the new one afterwards. */
  isDeletedBefore: boolean
  isDeletedAfter: boolean
}

/** `keep` is for an object that leaves its unit, but stays in the cluster. */
export type Action = 'create' | 'update' | 'delete' | 'recreate' | 'keep' | 'none'

/** Why the API server, or Argo CD's project, will not take the object. */
export type Refusal = { message: string } & (
  | { reason: 'invalid' | 'unserved' | 'stored-version' | 'webhook' | 'port-taken' | 'project' }
  /** The server would accept the same manifest as a new object. */
  | { reason: 'immutable'; atFault: string[]; fields: Difference[] }
  /**
   * The manifest and the live object are each valid, but their merge is not, because of fields that the apply leaves
   * behind.
   */
  | { reason: 'leftover'; atFault: string[]; holders: RetainedFields[] }
)

/** Whether the later unit starts only once the earlier is done, however many are deployed at once. */
export function waitsFor(later: Unit, earlier: Unit): boolean {
  const needed = new Set(later.needs)
  for (const unit of needed) for (const further of unit.needs) needed.add(further)
  return needed.has(earlier)
}

/** Returns the manifest that the unit last applied for this object. */
export function previousManifest({ previous }: Unit, id: ObjectId): Manifest | undefined {
  return previous.find(
    (manifest) => manifest.metadata.name === id.name && keyOf(idOf(manifest)) === keyOf(id),
  )
}

/** Returns the objects and lists that the unit's chart has read with `lookup`. */
export function lookedUpBy({ lookups = [] }: Unit): ApiPath[] {
  return lookups.flatMap((url) => parseApiPath(url.split('?')[0] ?? '') ?? [])
}

export function previousHook({ previousHooks }: Unit, id: ObjectId): Manifest | undefined {
  return previousHooks.find(({ kind, metadata }) => kind === id.kind && metadata.name === id.name)
}

export function objectsOf({ units }: Pick<DesiredState, 'units'>): DesiredObject[] {
  return units.flatMap(({ objects }) => objects)
}

/** Returns the objects of all `crds/` folders, each once. They are applied before any unit. */
export function crdsOf(state: Pick<DesiredState, 'units'>): DesiredObject[] {
  const crds = objectsOf(state).filter(({ origin }) => origin === 'crds')
  return [...new Map(crds.map((crd) => [keyOf(crd.id), crd])).values()]
}

/** Returns the objects that the units apply, in their order. Hooks are not among them. */
export function appliedObjectsOf(state: Pick<DesiredState, 'units'>): DesiredObject[] {
  return [...crdsOf(state), ...objectsOf(state).filter(({ origin }) => origin === 'template')]
}

/** The hooks that this run will start, each object once. */
export function hooksToRun({ units }: DesiredState): Hook[] {
  const hooks = units.flatMap((unit) => unit.hooks)
  return [...new Map(hooks.toReversed().map((hook) => [keyOf(hook.id), hook])).values()].reverse()
}

export function isServerSide(object: DesiredObject): boolean {
  return object.unit.applier.isServerSide(object)
}

export function asSent(object: DesiredObject): Manifest {
  return object.unit.applier.asSent(object)
}

export function renderedNamespace(state: DesiredState, name: string): DesiredObject | undefined {
  return objectsOf(state).find(({ id }) => id.group === '' && id.kind === 'Namespace' && id.name === name)
}

/** The namespaces that the appliers create for their units. */
export function createdNamespaces({ units }: DesiredState): string[] {
  return [...new Set(units.filter((it) => it.createsNamespace).map((it) => it.destination ?? it.namespace))]
}

/** The behaviour of the program that writes a unit's objects: Helm, Argo CD or kubectl. */
export interface Applier {
  /** The program's field manager name. */
  manager: string
  forcesConflicts: boolean
  /**
   * When an object's apiVersion changes, the program applies the new version and then prunes the old one, which is the same live
   * object.
   */
  deletesOnApiVersionChange: boolean
  /** After some refusals, the program deletes all of the unit's objects and creates them again. */
  mayReinstall: boolean
  reinstallsAfter(refusal: Refusal): boolean
  /** Whether the program deletes this object and creates it again, instead of updating it. */
  recreates?(write: ObjectWrite): boolean
  hooksOf(unit: Unit): Hook[]
  isServerSide(object: DesiredObject): boolean
  /** The manifest as it reaches the API server. */
  asSent(object: DesiredObject): Manifest
  /** The managers whose client-side fields the program's server-side apply takes over. */
  takenOverManagers(write: ObjectWrite): string[]
  /** Sends the program's client-side write as a dry run. */
  dryRunClientSide(dryRun: DryRun): Promise<LiveObject>
  /** Whether the program leaves an object in the cluster when its unit no longer has it. */
  keeps(leaving: DroppedObject): boolean
}

export interface DroppedObject {
  id: ObjectId
  unit: Unit
  cause: RemovalCause
  live: Metadata
  /** The metadata in the unit's last manifest of the object. */
  recorded: Metadata
  /** Another unit's manifest that is applied to the object before it is dropped. */
  adopter?: DesiredObject
}

export type RemovalCause =
  | 'dropped'
  | 'uninstalled'
  | 'reinstalled'
  /** The applier takes back a failed upgrade or install. */
  | 'rolled-back'
  | 'hook'
  /** The applier deletes the object and creates it again, instead of updating it. */
  | 'replaced'
  /** A bug in the applier deletes the object although the chart still renders it. */
  | 'still-rendered'
  /** The gate stopped the deletion in an earlier run. */
  | 'spared'

/** The part of a change that an applier needs to know. */
export interface ObjectWrite {
  id: ObjectId
  action: Action
  before?: LiveObject
  /** The manifest that a unit applies. */
  desired?: DesiredObject
  /** The manifest that the unit applied last. */
  previous?: Manifest
  refusal?: Refusal
}

/** The inputs of one object's dry run. */
export interface DryRun<Write extends ObjectWrite = ObjectWrite> {
  kube: KubeClient
  resource: Resource
  change: Write
  desired: DesiredObject
  apply: PendingApply
}
