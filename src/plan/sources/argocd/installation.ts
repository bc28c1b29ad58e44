import lt from 'semver/functions/lt.js'
import { type Application, listedResources, PROJECTS } from '../../../clients/argocd/application.ts'
import {
  type ArgoCdSettings,
  type PlannedObjectLookup,
  readArgoCdSettings,
} from '../../../clients/argocd/settings.ts'
import { matchesTrackingName, type Tracking, trackingApplication } from '../../../clients/argocd/tracking.ts'
import { unlessForbidden } from '../../../clients/kube/api-error.ts'
import type { KubeClient } from '../../../clients/kube/client.ts'
import type { Discovery } from '../../../clients/kube/discovery.ts'
import { isAddressable } from '../../../clients/kube/resource.ts'
import { isCrd } from '../../../objects/kinds.ts'
import type { Manifest, ObjectId } from '../../../objects/object.ts'

/** How the Argo CD that has an Application is set up. */
export interface Setup {
  settings: ArgoCdSettings
  tracking: Tracking
  /** Undefined if it is absent or may not be read. It then forbids nothing. */
  project: Manifest | undefined
  /** Its name, if it is certainly absent. */
  missingProject?: string
}

export interface Clusters {
  /** Where the Application is. */
  home: KubeClient
  /** Where it deploys. */
  destination: KubeClient
  discovery: Discovery
  foreseen: PlannedObjectLookup
}

const OBJECTS_ASKED = 10

export async function readSetup(clusters: Clusters, application: Application): Promise<Setup> {
  const { home, foreseen } = clusters
  const settings = await readArgoCdSettings(home, application, foreseen)
  const id = { ...PROJECTS, namespace: settings.namespace, name: application.spec.project || 'default' }
  const project = foreseen(id) ?? (await unlessForbidden(readProject(home, id)))
  return {
    settings,
    project: project ?? undefined,
    // Argo CD makes the default one by itself.
    missingProject: project === null && id.name !== 'default' ? id.name : undefined,
    tracking: await readTracking(clusters, application, settings),
  }
}

async function readProject(home: KubeClient, id: ObjectId): Promise<Manifest | null> {
  return (isAddressable(PROJECTS, id) ? await home.get(PROJECTS, id) : undefined) ?? null
}

/** Where the settings are silent, its objects tell. To take labels for annotations would hide all that it prunes. */
async function readTracking(
  { destination, discovery }: Clusters,
  application: Application,
  { trackingMethod, labelKey, installationId, version, namespace: own }: ArgoCdSettings,
): Promise<Tracking> {
  const { metadata } = application
  const byDefault: Tracking = {
    method: trackingMethod ?? (version && lt(version, '3.0.0') ? 'label' : 'annotation'),
    labelKey,
    installationId,
    instanceName: metadata.namespace === own ? metadata.name : `${metadata.namespace}_${metadata.name}`,
  }
  let byLabel: Tracking | undefined
  for (const id of listedResources(application)
    .filter((it) => !isCrd(it))
    .slice(0, OBJECTS_ASKED)) {
    const [resource] = discovery.versionsOf(id)
    const live =
      resource &&
      isAddressable(resource, id) &&
      (await unlessForbidden(destination.getMetadata(resource, id)))
    if (!live) continue
    const [tracker, label] = [trackingApplication(id, live), live.labels?.[labelKey]]
    if (tracker && matchesTrackingName(metadata, tracker))
      return { ...byDefault, method: trackingMethod ?? 'annotation', instanceName: tracker }
    if (label && matchesTrackingName(metadata, label))
      byLabel = { ...byDefault, method: trackingMethod ?? 'label', instanceName: label }
  }
  return byLabel ?? byDefault
}
