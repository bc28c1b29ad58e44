import { isCrd } from '../../objects/crd.ts'
import { withMetadata } from '../../objects/helm-marks.ts'
import { idOf, type Manifest, type Metadata, type ObjectId } from '../../objects/object.ts'
import { TRACKING_ANNOTATION } from './apply-mode.ts'

const INSTALLATION_ANNOTATION = 'argocd.argoproj.io/installation-id'
const LABEL_LENGTH = 63

export const TRACKING_METHODS = ['annotation', 'label', 'annotation+label'] as const

/** How Argo CD marks the objects of one Application. */
export interface Tracking {
  method: (typeof TRACKING_METHODS)[number]
  labelKey: string
  installationId: string | undefined
  /** The Application's name, after its namespace unless that is Argo CD's own. */
  instanceName: string
}

/** Controllers copy annotations to their children, so the id counts only on the object that it describes. */
export function trackingApplication(
  { group, kind, namespace, name }: ObjectId,
  { annotations }: Metadata,
): string | undefined {
  const [, application, groupKind, where, what] =
    /^([^:]+):([^:]+):([^/]*)\/(.+)$/.exec(annotations?.[TRACKING_ANNOTATION] ?? '') ?? []
  return groupKind === `${group}/${kind}` && what === name && (!namespace || where === namespace)
    ? application
    : undefined
}

/** Whether that is one of the two names by which the tracking metadata may know the Application. */
export function isNameOf({ namespace, name }: Metadata, tracker: string | undefined): boolean {
  return tracker === name || tracker === `${namespace}_${name}`
}

export const DEFAULT_TRACKING = {
  method: 'annotation',
  labelKey: 'app.kubernetes.io/instance',
  installationId: undefined,
} as const

export function isTracked(
  { method, labelKey, instanceName }: Tracking,
  id: ObjectId,
  live: Metadata,
): boolean {
  return (method === 'label' ? live.labels?.[labelKey] : trackingApplication(id, live)) === instanceName
}

/** Argo CD leaves CRDs unmarked, unless it has to take a namespace off one. */
export function getsTracking(written: Manifest): boolean {
  return !isCrd(idOf(written)) || written.metadata.namespace !== undefined
}

/** The manifest has the namespace that it lands in. `destination` is the Application's. */
export function withTracking(
  manifest: Manifest,
  { method, labelKey, installationId, instanceName }: Tracking,
  destination: string,
): Manifest {
  const id = idOf(manifest)
  const label = instanceName.slice(0, LABEL_LENGTH).replace(/[^a-z\d]+$/i, '')
  const annotations = {
    [TRACKING_ANNOTATION]: `${instanceName}:${id.group}/${id.kind}:${id.namespace || destination}/${id.name}`,
    ...(installationId && { [INSTALLATION_ANNOTATION]: installationId }),
  }
  return withMetadata(manifest, {
    labels: method === 'annotation' ? undefined : { [labelKey]: label },
    annotations: method === 'label' ? undefined : annotations,
  })
}
