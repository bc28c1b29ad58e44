import type { CoreV1Event } from '@kubernetes/client-node'
import { BatchReader, type LabelQuery } from '../clients/kube/batch-reader.ts'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readEndpointCounts } from '../clients/kube/endpoints.ts'
import { type ListOptions, listFlatMap } from '../clients/kube/pages.ts'
import { ForbiddenKinds } from '../clients/kube/permissions.ts'
import { ENDPOINT_SLICES, EVENTS, PODS, REPLICA_SETS, type Resource } from '../objects/kinds.ts'
import type { LabelSelector } from '../objects/labels.ts'
import type { LiveMetadata, LiveObject, ObjectId } from '../objects/object.ts'
import { listAt, textAt, valueAt } from '../objects/value-at.ts'
import type { Session } from '../state/session.ts'
import { toObjectEvent } from './events.ts'
import type { ObjectEvent, Observation, Pod, PodContainer } from './health.ts'

/** So that a restarting conversion webhook does not hold up a snapshot. */
export const FEW_ATTEMPTS = { maxAttempts: 3 }

/** Reads the Pods, endpoints and Events of an object, and keeps only the items that belong to it. */
export class HealthReader {
  readonly forbidden = new ForbiddenKinds()
  readonly kube: KubeClient
  readonly objects: BatchReader
  readonly discovery: Discovery

  constructor(session: Pick<Session, 'kube' | 'readConcurrency'>, discovery: Discovery) {
    this.kube = session.kube
    this.objects = new BatchReader(session)
    this.discovery = discovery
  }

  async readPods(workload: LiveObject): Promise<Pod[] | undefined> {
    const { namespace, uid } = workload.metadata
    const query = { namespace, selector: (valueAt(workload, ['spec', 'selector']) ?? {}) as LabelSelector }
    const [owners, pods] = await Promise.all([
      workload.kind === 'Deployment' ? this.#readCurrentReplicaSets(workload, query) : [uid],
      this.#select(PODS, query, (pod: LiveObject & Pod) => [
        { pod: essentialsOf(pod), ownerReferences: pod.metadata.ownerReferences },
      ]),
    ])
    return owners && pods?.flatMap((it) => (isOwnedBy(it, owners) ? it.pod : []))
  }

  readEndpoints(service: LiveObject): Promise<Observation['endpoints']> {
    const hasPorts = listAt(service, ['spec', 'ports']).length > 0
    return this.forbidden.unlessForbidden(
      ENDPOINT_SLICES,
      readEndpointCounts(this.objects, service.metadata, { hasPorts }),
    )
  }

  async readBindsLate(claim: LiveObject): Promise<boolean | undefined> {
    const name = textAt(claim, ['spec', 'storageClassName'])
    const [resource] = this.discovery.versionsOf({ group: 'storage.k8s.io', kind: 'StorageClass' })
    if (!name || !resource) return false
    const reading = this.objects.get(resource, { name })
    return this.forbidden.unlessForbidden(
      resource,
      reading.then((it) => it?.volumeBindingMode === 'WaitForFirstConsumer'),
    )
  }

  /** Reads the wanted ones among a namespace's warnings and, `withKills`, among the kubelet's stops for a failed probe. */
  async readEvents(
    namespace: string,
    isWanted: (event: ObjectEvent) => boolean,
    { withKills }: { withKills: boolean },
  ): Promise<ObjectEvent[] | undefined> {
    const lists = ['type=Warning', ...(withKills ? ['type=Normal,reason=Killing'] : [])].map(
      (fieldSelector) =>
        this.list(EVENTS, { namespace, fieldSelector }, (event: CoreV1Event) =>
          [toObjectEvent(event)].filter((it) => isWanted(it) && (it.reason !== 'Killing' || it.probe)),
        ),
    )
    const [warnings, kills = []] = await Promise.all(lists)
    return warnings && [...warnings, ...kills].sort((one, other) => one.time - other.time)
  }

  /** The reason of the newest Event of a Job that has gone. */
  async readLastEventReason({ namespace, name }: ObjectId): Promise<string | undefined> {
    const fieldSelector = `involvedObject.kind=Job,involvedObject.name=${name}`
    const events = await this.list(EVENTS, { namespace, fieldSelector }, (event: CoreV1Event) => [event])
    // An Event's name ends in its time, which is finer than its timestamps.
    return events
      ?.sort((one, other) => String(one.metadata.name).localeCompare(String(other.metadata.name)))
      .at(-1)?.reason
  }

  /** Lists a kind, or returns undefined if the user may not. */
  list<Item, Kept>(
    resource: Resource,
    options: ListOptions,
    keep: (item: Item) => Kept[],
  ): Promise<Kept[] | undefined> {
    return this.forbidden.unlessForbidden(resource, listFlatMap(this.kube, resource, options, keep))
  }

  #select<Item, Kept>(
    resource: Resource,
    selection: LabelQuery,
    keep: (item: Item) => Kept[],
  ): Promise<Kept[] | undefined> {
    return this.forbidden.unlessForbidden(resource, this.objects.select(resource, selection, keep))
  }

  /**
   * Returns the uid of a Deployment's newest ReplicaSet, since old Pods are about to be replaced. For a paused
   * Deployment, it returns all.
   */
  async #readCurrentReplicaSets(deployment: LiveObject, query: LabelQuery): Promise<string[] | undefined> {
    const sets = await this.#select(
      REPLICA_SETS,
      { ...query, metadataOnly: true },
      ({ metadata }: LiveObject) => {
        const revision = Number(metadata.annotations?.['deployment.kubernetes.io/revision'])
        return isOwnedBy(metadata, [deployment.metadata.uid]) ? [{ uid: metadata.uid, revision }] : []
      },
    )
    const uids = sets?.sort((one, other) => other.revision - one.revision).map(({ uid }) => uid)
    return valueAt(deployment, ['spec', 'paused']) ? uids : uids?.slice(0, 1)
  }
}

function isOwnedBy({ ownerReferences = [] }: Pick<LiveMetadata, 'ownerReferences'>, uids: string[]): boolean {
  return ownerReferences.some(({ uid }) => uids.includes(uid))
}

/** Keeps only what bears on a Pod's health, since a snapshot holds many. */
function essentialsOf({ metadata, spec = {}, status }: Pod): Pod {
  const { namespace, name, uid, labels, creationTimestamp, deletionTimestamp } = metadata
  const trim = (container: PodContainer): PodContainer => {
    const { name, ports, restartPolicy, readinessProbe, livenessProbe, startupProbe } = container
    return { name, ports, restartPolicy, readinessProbe, livenessProbe, startupProbe }
  }
  return {
    metadata: { namespace, name, uid, labels, creationTimestamp, deletionTimestamp },
    spec: {
      restartPolicy: spec.restartPolicy,
      initContainers: spec.initContainers?.map(trim),
      containers: spec.containers?.map(trim),
    },
    status,
  }
}
