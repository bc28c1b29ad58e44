import pLimit from 'p-limit'
import { orApiError } from '../../clients/kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../../clients/kube/client.ts'
import { listPages } from '../../clients/kube/pages.ts'
import { collectionPath, objectPath, subresourcePath } from '../../clients/kube/resource.ts'
import { asKind, CLAIMS, NAMESPACES, PODS, type Resource, SERVICES } from '../../objects/kinds.ts'
import type { LiveObject } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { distinctBy } from '../../util/lists.ts'
import { connectToSandbox } from './client.ts'
import { isLingering, isTimed, nextPodStatus, SimulatedFailures } from './pod-status.ts'

// Stand-ins for what a control plane alone lacks: kubelets, a storage provisioner and a cloud's load balancers.

interface WatchEvent {
  type: string
  object: LiveObject
}

type StandIn = (object: LiveObject, kube: KubeClient, resource: Resource) => Promise<unknown> | undefined

/** Runs the stand-ins until the signal is aborted. It rejects if the API server stops answering before that. */
export async function runStandIns(
  kubeconfig: string,
  signal: AbortSignal,
  simulated = new SimulatedFailures(),
): Promise<void> {
  const kube = await connectToSandbox(kubeconfig, signal)
  const unlessHeldPending =
    (standIn: StandIn): StandIn =>
    (object, ...rest) =>
      simulated.heldPending.has(`${object.metadata.namespace}/${object.metadata.name}`)
        ? undefined
        : standIn(object, ...rest)
  const standIns: [Resource, StandIn][] = [
    [PODS, kubelet(simulated)],
    [CLAIMS, unlessHeldPending(provisioner)],
    [SERVICES, unlessHeldPending(loadBalancer)],
    [NAMESPACES, namespaceFinisher],
  ]
  try {
    await Promise.all(standIns.map(([resource, standIn]) => watchForever(kube, resource, standIn)))
  } catch (error) {
    if (!signal.aborted) throw error
  }
}

/** Gives each object to the stand-in: now, whenever it changes, and each second if it is a Pod that waits for its time. */
async function watchForever(kube: KubeClient, resource: Resource, standIn: StandIn): Promise<never> {
  const path = collectionPath(resource)
  for (;;) {
    let { resourceVersion } = (await kube.request({ method: 'GET', path, query: { limit: '1' } })).metadata
    for await (const items of listPages<LiveObject>(kube, resource))
      await visit(kube, resource, standIn, items)
    let timed: WatchEvent[] = []
    for (let hasExpired = false; !hasExpired; ) {
      const query = { watch: 'true', timeoutSeconds: '1', resourceVersion }
      const lines = await kube.send({ method: 'GET', path, query }, (body) =>
        body.text().split('\n').filter(Boolean),
      )
      const events = lines.map((line) => JSON.parse(line) as WatchEvent)
      hasExpired = events.some(({ type }) => type === 'ERROR')
      resourceVersion = events.at(-1)?.object.metadata.resourceVersion ?? resourceVersion
      const latest = distinctBy([...timed, ...events], ({ object }) => object.metadata.uid).filter(
        ({ type }) => type === 'ADDED' || type === 'MODIFIED',
      )
      timed = latest.filter(({ object }) => resource === PODS && isTimed(object))
      await visit(
        kube,
        resource,
        standIn,
        latest.map(({ object }) => object),
      )
    }
  }
}

/**
 * Gives these objects to a stand-in. A refused write is ignored, since the object has gone or changed and an event
 * will follow.
 */
function visit(
  kube: KubeClient,
  resource: Resource,
  standIn: StandIn,
  objects: LiveObject[],
): Promise<unknown> {
  return pLimit(8).map(objects, (object) => orApiError(Promise.resolve(standIn(object, kube, resource))))
}

function setStatus(
  kube: KubeClient,
  resource: Resource,
  { metadata }: LiveObject,
  status: object,
): Promise<unknown> {
  const body = { metadata: { uid: metadata.uid }, status }
  return kube.request({
    method: 'PATCH',
    path: subresourcePath(resource, metadata, 'status'),
    body,
    contentType: PATCH_TYPES.merge,
  })
}

/** Updates the status of the existing Pods, after a test has changed the simulated failures. */
export async function revisitPods(kube: KubeClient, simulated: SimulatedFailures): Promise<void> {
  for await (const pods of listPages<LiveObject>(kube, PODS))
    await visit(kube, PODS, kubelet(simulated), pods)
}

function kubelet({ failures }: SimulatedFailures): StandIn {
  return (pod, kube, resource) => {
    const { metadata } = pod
    if (metadata.deletionTimestamp) {
      const isHeld =
        textAt(pod, ['spec', 'nodeName']) && valueAt(metadata, ['deletionGracePeriodSeconds']) !== 0
      const body = { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } }
      return isHeld && !isLingering(pod, Date.now())
        ? kube.request({ method: 'DELETE', path: objectPath(resource, metadata), body })
        : undefined
    }
    const status = nextPodStatus(pod, failures, Date.now())
    return status && setStatus(kube, resource, pod, status)
  }
}

const provisioner: StandIn = (claim, kube, resource) =>
  textAt(claim, ['status', 'phase']) === 'Pending'
    ? setStatus(kube, resource, claim, {
        phase: 'Bound',
        capacity: valueAt(claim, ['spec', 'resources', 'requests']),
      })
    : undefined

const loadBalancer: StandIn = (service, kube, resource) =>
  textAt(service, ['spec', 'type']) === 'LoadBalancer' &&
  listAt(service, ['status', 'loadBalancer', 'ingress']).length === 0
    ? setStatus(kube, resource, service, { loadBalancer: { ingress: [{ hostname: 'stand-in.invalid' }] } })
    : undefined

/** Removes the finalizer of an emptied namespace. With an aggregated API out of reach, the real controller never does. */
const namespaceFinisher: StandIn = (namespace, kube, resource) => {
  const obstacles = listAt(namespace, ['status', 'conditions'])
    .filter((it) => textAt(it, ['status']) === 'True')
    .map((it) => textAt(it, ['type']))
  if (obstacles.join() !== 'NamespaceDeletionDiscoveryFailure') return undefined
  const body = { ...asKind(NAMESPACES, namespace), spec: { finalizers: [] } }
  return kube.request({
    method: 'PUT',
    path: subresourcePath(resource, namespace.metadata, 'finalize'),
    body,
  })
}
