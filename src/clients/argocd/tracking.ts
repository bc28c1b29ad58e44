import { withMetadata } from '../../objects/helm-metadata.ts'
import { isCrd } from '../../objects/kinds.ts'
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
  /** The Application's name, prefixed with its namespace unless that is Argo CD's own. */
  instanceName: string
}

/**
 * Returns the Application named in an object's tracking annotation. The annotation must describe this very object,
 * since controllers copy annotations to their children.
 */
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

/** Whether a name from tracking metadata, `name` or `namespace_name`, refers to this Application. */
export function matchesTrackingName({ namespace, name }: Metadata, tracker: string | undefined): boolean {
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

/**
 * Whether Argo CD adds tracking metadata to the manifest. It skips CRDs, unless it has to remove a namespace from one.
 */
export function getsTracking(written: Manifest): boolean {
  return !isCrd(idOf(written)) || written.metadata.namespace !== undefined
}

/**
 * Adds Argo CD's tracking label or annotation to a manifest that already has its namespace. `destination` is the
 * Application's namespace.
 */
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
