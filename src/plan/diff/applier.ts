import type { LiveObject, Manifest, Metadata, ObjectId } from '../../objects/object.ts'
import type { Change, Drop, Refusal } from './change.ts'
import type { DryRun } from './dry-run.ts'
import type { DesiredObject, Hook, Unit } from './unit.ts'

/** The behaviour of the program that writes a unit's objects: Helm, Argo CD or kubectl. */
export interface Applier {
  /** The program's field manager name. */
  manager: string
  forcesConflicts: boolean
  /**
   * The program treats an object whose apiVersion changes as a new one, and so deletes the object that it has just
   * applied.
   */
  dropsOldApiVersions: boolean
  /** After some refusals, the program deletes all of the unit's objects and creates them again. */
  mayReinstall: boolean
  reinstallsAfter(refusal: Refusal): boolean
  /** Whether the program deletes this object and creates it again, instead of updating it. */
  recreates?(change: Change): boolean
  hooksOf(unit: Unit): Hook[]
  isServerSide(object: DesiredObject): boolean
  /** The manifest as it reaches the API server. */
  asSent(object: DesiredObject): Manifest
  /** The managers whose client-side fields the program's server-side apply takes over. */
  absorbedManagers(change: Change): string[]
  /** Sends the program's client-side write as a dry run. */
  dryRunClientSide(trial: DryRun): Promise<LiveObject>
  /** Whether the program leaves an object in the cluster when its unit no longer has it. */
  keeps(leaving: DroppedObject): boolean
}

export interface DroppedObject {
  id: ObjectId
  unit: Unit
  cause: Drop['cause']
  live: Metadata
  /** The metadata in the unit's last manifest of the object. */
  recorded: Metadata
  /** Another unit's manifest that is applied to the object before it is dropped. */
  adopter?: DesiredObject
}
