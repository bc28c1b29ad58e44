import type { CoreV1Event } from '@kubernetes/client-node'
import type { KubeClient } from '../clients/kube/client.ts'
import type { Discovery } from '../clients/kube/discovery.ts'
import { readEndpointCounts } from '../clients/kube/endpoints.ts'
import { type ListOptions, listFlatMap } from '../clients/kube/pages.ts'
import { ForbiddenKinds } from '../clients/kube/permissions.ts'
import { ENDPOINT_SLICES, EVENTS, PODS, REPLICA_SETS, type Resource } from '../objects/kinds.ts'
import { formatSelector, type LabelSelector } from '../objects/labels.ts'
import type { LiveMetadata, LiveObject, ObjectId } from '../objects/object.ts'
import { listAt, textAt, valueAt } from '../objects/value-at.ts'
import type { Pod, Sighting, Warning } from './health.ts'

/** Reads what lies around an object. It streams each list, and keeps only what is that object's. */
export class Reader {
  readonly forbidden = new ForbiddenKinds()
  readonly kube: KubeClient
  readonly discovery: Discovery

  constructor(kube: KubeClient, discovery: Discovery) {
    this.kube = kube
    this.discovery = discovery
  }

  async podsOf(workload: LiveObject): Promise<Pod[] | undefined> {
    const { namespace, uid } = workload.metadata
    const labelSelector = formatSelector((valueAt(workload, ['spec', 'selector']) ?? {}) as LabelSelector)
    const query = { namespace, labelSelector }
    const owners = workload.kind === 'Deployment' ? await this.#replicaSetsOf(workload, query) : [uid]
    return (
      owners &&
      this.list(PODS, query, ({ metadata, status }: LiveObject & Pod): Pod[] => {
        const { name, uid, labels, deletionTimestamp } = metadata
        const pod = { metadata: { namespace, name, uid, labels, deletionTimestamp }, status }
        return isOwnedBy(metadata, owners) ? [pod] : []
      })
    )
  }

  endpointsOf(service: LiveObject): Promise<Sighting['endpoints']> {
    const hasPorts = listAt(service, ['spec', 'ports']).length > 0
    return this.forbidden.unlessForbidden(
      ENDPOINT_SLICES,
      readEndpointCounts(this.kube, service.metadata, { hasPorts }),
    )
  }

  async bindsLate(claim: LiveObject): Promise<boolean | undefined> {
    const name = textAt(claim, ['spec', 'storageClassName'])
    const [resource] = this.discovery.versionsOf({ group: 'storage.k8s.io', kind: 'StorageClass' })
    if (!name || !resource) return false
    const reading = this.kube.get(resource, { name })
    return this.forbidden.unlessForbidden(
      resource,
      reading.then((it) => it?.volumeBindingMode === 'WaitForFirstConsumer'),
    )
  }

  /** The newest warning Event of each of these objects. */
  async warningsOf(namespace: string, uids: Set<string>): Promise<[uid: string, Warning][]> {
    const events = await this.list(
      EVENTS,
      { namespace, fieldSelector: 'type=Warning' },
      (event: CoreV1Event) => {
        const {
          involvedObject: { uid = '' },
          reason = '',
          message = '',
        } = event
        const time = String(
          event.series?.lastObservedTime ??
            event.lastTimestamp ??
            event.eventTime ??
            event.metadata.creationTimestamp,
        )
        return uids.has(uid) ? [{ uid, time, reason, message }] : []
      },
    )
    return (events ?? []).sort((one, other) => one.time.localeCompare(other.time)).map((it) => [it.uid, it])
  }

  /** The reason of the newest Event of a Job that has gone. */
  async lastWordOn({ namespace, name }: ObjectId): Promise<string | undefined> {
    const fieldSelector = `involvedObject.kind=Job,involvedObject.name=${name}`
    const events = await this.list(EVENTS, { namespace, fieldSelector }, (event: CoreV1Event) => [event])
    // An Event's name ends in its time, which is finer than its timestamps.
    return events
      ?.sort((one, other) => String(one.metadata.name).localeCompare(String(other.metadata.name)))
      .at(-1)?.reason
  }

  /** Undefined if this user may not list the kind. */
  list<Item, Kept>(
    resource: Resource,
    options: ListOptions,
    keep: (item: Item) => Kept[],
  ): Promise<Kept[] | undefined> {
    return this.forbidden.unlessForbidden(resource, listFlatMap(this.kube, resource, options, keep))
  }

  /** The uid of the newest. An old Pod that crashes is what a rollout is there to replace, unless that is paused. */
  async #replicaSetsOf(deployment: LiveObject, query: ListOptions): Promise<string[] | undefined> {
    const sets = await this.list(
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

function isOwnedBy({ ownerReferences = [] }: LiveMetadata, uids: string[]): boolean {
  return ownerReferences.some(({ uid }) => uids.includes(uid))
}
