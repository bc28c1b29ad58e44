import type { LiveObject, Manifest, Metadata, ObjectId } from '../../objects/object.ts'
import type { Change, Drop, Refusal } from './change.ts'
import type { Trial } from './dry-run.ts'
import type { DesiredObject, Hook, Unit } from './unit.ts'

/** The ways of the program that writes a unit's objects. */
export interface Applier {
  /** Its name in managedFields. */
  manager: string
  forcesConflicts: boolean
  /** It takes an object whose apiVersion changes for a new one, and deletes the old: the very same. */
  dropsOldApiVersions: boolean
  /** Over some refusals it deletes all of its unit's objects, and creates them again. */
  mayReinstall: boolean
  reinstallsOver(refusal: Refusal): boolean
  /** Whether it deletes this one object and creates it again, in the place of an update. */
  recreates?(change: Change): boolean
  hooksOf(unit: Unit): Hook[]
  isServerSide(object: DesiredObject): boolean
  /** The manifest as it reaches the API server. */
  asSent(object: DesiredObject): Manifest
  /** The managers whose client-side fields its server-side apply takes over. */
  absorbs(change: Change): string[]
  /** Sends its client-side write, as a dry run. */
  tryClientSide(trial: Trial): Promise<LiveObject>
  /** Whether it leaves an object in the cluster that its unit lets go of. */
  keeps(leaving: Leaving): boolean
}

export interface Leaving {
  id: ObjectId
  unit: Unit
  cause: Drop['cause']
  live: Metadata
  /** In the unit's own manifest. */
  recorded: Metadata
  /** What is applied over the object before its unit lets go of it. */
  heir?: DesiredObject
}
