import { isKeptByUpgrade } from '../../objects/helm-metadata.ts'
import { isCrd } from '../../objects/kinds.ts'
import {
  idOf,
  type LiveMetadata,
  type LiveObject,
  type Metadata,
  type ObjectId,
} from '../../objects/object.ts'
import { type Application, isApplication, syncOptionsOf } from './application.ts'
import { ownSyncOptions, syncOptionValue } from './apply-mode.ts'
import { type ArgoCdSettings, inheritsRemovalOptions } from './settings.ts'
import { matchesTrackingName, trackingApplication } from './tracking.ts'

const FINALIZER = /^resources-finalizer\.argocd\.argoproj\.io(\/|$)/

/** `Prune` is about a sync, and `Delete` about the deletion of the Application. Neither counts for the other. */
export type RemovalOption = 'Prune' | 'Delete'

/** Returns the object as an Application if it has the finalizer that makes Argo CD delete its resources with it. */
export function asCascadingApplication(object: LiveObject): Application | undefined {
  const cascades = isApplication(idOf(object)) && object.metadata.finalizers?.some((it) => FINALIZER.test(it))
  return cascades ? (object as unknown as Application) : undefined
}

/** Whether an object that the Application lists stays when the Application is deleted. */
export function survivesCascade(
  application: Application,
  settings: ArgoCdSettings,
  id: ObjectId,
  live: Partial<LiveMetadata> & Metadata,
): boolean {
  const tracker = trackingApplication(id, live)
  return (
    isCrd(id) ||
    isKeptByUpgrade(live) ||
    (settings.trackingMethod !== 'label' &&
      tracker !== undefined &&
      !matchesTrackingName(application.metadata, tracker)) ||
    removalOptionOf('Delete', application, settings, live) === 'false'
  )
}

/** Returns an object's `Prune=` or `Delete=` option, taken from the live object or else from its Application. */
export function removalOptionOf(
  option: RemovalOption,
  application: Application,
  settings: ArgoCdSettings,
  live: Metadata,
): string | undefined {
  const inherited = inheritsRemovalOptions(settings) === false ? [] : syncOptionsOf(application)
  return syncOptionValue([...ownSyncOptions(live.annotations), ...inherited], option)
}
