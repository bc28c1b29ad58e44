import pLimit from 'p-limit'
import { orRefusal } from '../kube/api-error.ts'
import { type KubeClient, PATCH_TYPES } from '../kube/client.ts'
import { pages } from '../kube/pages.ts'
import type { Resource } from '../kube/resource.ts'
import { CLAIMS, collectionPath, NAMESPACES, objectPath, PODS, subresourcePath } from '../kube/resource.ts'
import type { LiveObject } from '../objects/object.ts'
import { listAt, textAt, valueAt } from '../objects/value-at.ts'
import { clientFor } from './client.ts'

// STAND-INS for what a control plane alone lacks: kubelets, a storage provisioner and a cloud's load balancers.

type StandIn = (object: LiveObject, kube: KubeClient, resource: Resource) => Promise<unknown> | undefined

const SERVICES: Resource = { ...PODS, kind: 'Service', plural: 'services' }
const READY = ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready']

/** Runs until the signal is aborted. It rejects if the API server stops answering before that. */
export async function runStandIns(kubeconfig: string, signal: AbortSignal): Promise<void> {
  const kube = await clientFor(kubeconfig, signal)
  const standIns: [Resource, StandIn][] = [
    [PODS, kubelet],
    [CLAIMS, provisioner],
    [SERVICES, loadBalancer],
    [NAMESPACES, namespaceFinisher],
  ]
  try {
    await Promise.all(standIns.map(([resource, standIn]) => follow(kube, resource, standIn)))
  } catch (error) {
    if (!signal.aborted) throw error
  }
}

/** Gives each object to the stand-in, now and whenever it changes. Each watch lasts a second. */
async function follow(kube: KubeClient, resource: Resource, standIn: StandIn): Promise<never> {
  // A refusal means that the object has gone or changed, and then an event follows.
  const visit = (objects: LiveObject[]): Promise<unknown> =>
    pLimit(8).map(objects, (object) => orRefusal(Promise.resolve(standIn(object, kube, resource))))
  const path = collectionPath(resource)
  for (;;) {
    let { resourceVersion } = (await kube.request({ method: 'GET', path, query: { limit: '1' } })).metadata
    for await (const items of pages<LiveObject>(kube, resource)) await visit(items)
    for (let hasExpired = false; !hasExpired; ) {
      const query = { watch: 'true', timeoutSeconds: '1', resourceVersion }
      const lines = await kube.send({ method: 'GET', path, query }, (body) =>
        body.text().split('\n').filter(Boolean),
      )
      const events = lines.map((line) => JSON.parse(line) as { type: string; object: LiveObject })
      hasExpired = events.some(({ type }) => type === 'ERROR')
      resourceVersion = events.at(-1)?.object.metadata.resourceVersion ?? resourceVersion
      const latest = new Map(events.map((event) => [event.object.metadata.uid, event]))
      await visit(
        [...latest.values()]
          .filter(({ type }) => type === 'ADDED' || type === 'MODIFIED')
          .map(({ object }) => object),
      )
    }
  }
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

const kubelet: StandIn = (pod, kube, resource) => {
  const { metadata } = pod
  if (
    metadata.deletionTimestamp &&
    textAt(pod, ['spec', 'nodeName']) &&
    valueAt(metadata, ['deletionGracePeriodSeconds']) !== 0
  )
    return kube.request({
      method: 'DELETE',
      path: objectPath(resource, metadata),
      body: { gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } },
    })
  const phase = textAt(pod, ['status', 'phase'])
  if (metadata.deletionTimestamp || phase === 'Succeeded' || phase === 'Failed') return undefined
  if (textAt(pod, ['spec', 'restartPolicy']) !== 'Always')
    return setStatus(kube, resource, pod, { phase: 'Succeeded' })
  const isReady = listAt(pod, ['status', 'conditions']).some(
    (it) => textAt(it, ['type']) === 'Ready' && textAt(it, ['status']) === 'True',
  )
  // Long ago, so that no minReadySeconds has to be waited out.
  const conditions = READY.map((type) => ({
    type,
    status: 'True',
    lastTransitionTime: '2000-01-01T00:00:00Z',
  }))
  return isReady ? undefined : setStatus(kube, resource, pod, { phase: 'Running', conditions })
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

/** With an aggregated API out of reach, the controller empties a namespace but never lets it go. */
const namespaceFinisher: StandIn = (namespace, kube, resource) => {
  const obstacles = listAt(namespace, ['status', 'conditions'])
    .filter((it) => textAt(it, ['status']) === 'True')
    .map((it) => textAt(it, ['type']))
  if (obstacles.join() !== 'NamespaceDeletionDiscoveryFailure') return undefined
  const body = { ...namespace, apiVersion: 'v1', kind: 'Namespace', spec: { finalizers: [] } }
  return kube.request({
    method: 'PUT',
    path: subresourcePath(resource, namespace.metadata, 'finalize'),
    body,
  })
}
