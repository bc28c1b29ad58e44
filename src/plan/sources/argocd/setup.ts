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
import type { LiveMetadata, Manifest, ObjectId } from '../../../objects/object.ts'

/** How the Argo CD that has an Application is set up. */
export interface ArgoCdSetup {
  settings: ArgoCdSettings
  tracking: Tracking
  /** The AppProject, or undefined if it is absent or may not be read. It then forbids nothing. */
  project: Manifest | undefined
  /** The project's name, if the project is certainly absent. */
  missingProject?: string
}

export interface Clusters {
  /** The cluster that holds the Application. */
  argoCdKube: KubeClient
  /** The cluster that the Application deploys to. */
  destination: KubeClient
  discovery: Discovery
  predictedObject: PlannedObjectLookup
}

const TRACKING_SAMPLE_SIZE = 10

export async function readSetup(clusters: Clusters, application: Application): Promise<ArgoCdSetup> {
  const { argoCdKube, predictedObject } = clusters
  const settings = await readArgoCdSettings(argoCdKube, application, predictedObject)
  const id = { ...PROJECTS, namespace: settings.namespace, name: application.spec.project || 'default' }
  const project = predictedObject(id) ?? (await unlessForbidden(readProject(argoCdKube, id)))
  return {
    settings,
    project: project ?? undefined,
    // Argo CD creates the project `default` by itself.
    missingProject: project === null && id.name !== 'default' ? id.name : undefined,
    tracking: await readTracking(clusters, application, settings),
  }
}

async function readProject(argoCdKube: KubeClient, id: ObjectId): Promise<Manifest | null> {
  return (isAddressable(PROJECTS, id) ? await argoCdKube.get(PROJECTS, id) : undefined) ?? null
}

/**
 * Works out the tracking method, from the Application's objects if the settings do not name it. A wrong guess would
 * hide all that it prunes.
 */
async function readTracking(
  { destination, discovery }: Clusters,
  application: Application,
  { trackingMethod, labelKey, installationId, version, namespace: own }: ArgoCdSettings,
): Promise<Tracking> {
  const { metadata } = application
  const byDefault: Tracking = {
    method: trackingMethod ?? defaultTrackingMethod(version),
    labelKey,
    installationId,
    instanceName: metadata.namespace === own ? metadata.name : `${metadata.namespace}_${metadata.name}`,
  }
  let byLabel: Tracking | undefined
  const readLive = async (id: ObjectId): Promise<LiveMetadata | undefined> => {
    const [resource] = discovery.versionsOf(id)
    return resource && isAddressable(resource, id)
      ? unlessForbidden(destination.getMetadata(resource, id))
      : undefined
  }
  const sample = listedResources(application)
    .filter((it) => !isCrd(it))
    .slice(0, TRACKING_SAMPLE_SIZE)
  for (const id of sample) {
    const live = await readLive(id)
    if (!live) continue
    const [tracker, label] = [trackingApplication(id, live), live.labels?.[labelKey]]
    if (tracker && matchesTrackingName(metadata, tracker))
      return { ...byDefault, method: trackingMethod ?? 'annotation', instanceName: tracker }
    if (label && matchesTrackingName(metadata, label))
      byLabel = { ...byDefault, method: trackingMethod ?? 'label', instanceName: label }
  }
  return byLabel ?? byDefault
}

function defaultTrackingMethod(version: string | undefined): Tracking['method'] {
  return version && lt(version, '3.0.0') ? 'label' : 'annotation'
}
