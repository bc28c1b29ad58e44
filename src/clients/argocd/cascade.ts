import { isCrd } from '../../objects/crd.ts'
import { isKeptByUpgrade } from '../../objects/helm-marks.ts'
import {
  idOf,
  type LiveMetadata,
  type LiveObject,
  type Metadata,
  type ObjectId,
} from '../../objects/object.ts'
import { type Application, isApplication, syncOptionsOf } from './application.ts'
import { optionIn, ownSyncOptions } from './apply-mode.ts'
import { heedsApplicationOptions, type Settings } from './settings.ts'
import { isNameOf, trackingApplication } from './tracking.ts'

const FINALIZER = /^resources-finalizer\.argocd\.argoproj\.io(\/|$)/

/** `Prune` is about a sync, and `Delete` about the deletion of the Application. Neither counts for the other. */
export type RemovalOption = 'Prune' | 'Delete'

/** Undefined unless it is an Application whose finalizer has Argo CD delete what it has deployed. */
export function asCascading(object: LiveObject): Application | undefined {
  const cascades = isApplication(idOf(object)) && object.metadata.finalizers?.some((it) => FINALIZER.test(it))
  return cascades ? (object as unknown as Application) : undefined
}

/** Whether an object that the Application lists stays when the Application is deleted. */
export function outlivesItsApplication(
  application: Application,
  settings: Settings,
  id: ObjectId,
  live: Partial<LiveMetadata> & Metadata,
): boolean {
  const tracker = trackingApplication(id, live)
  return (
    isCrd(id) ||
    isKeptByUpgrade(live) ||
    (settings.trackingMethod !== 'label' &&
      tracker !== undefined &&
      !isNameOf(application.metadata, tracker)) ||
    removalOptionOf('Delete', application, settings, live) === 'false'
  )
}

/** The live object's own value, or else its Application's. */
export function removalOptionOf(
  option: RemovalOption,
  application: Application,
  settings: Settings,
  live: Metadata,
): string | undefined {
  const inherited = heedsApplicationOptions(settings) === false ? [] : syncOptionsOf(application)
  return optionIn([...ownSyncOptions(live.annotations), ...inherited], option)
}
