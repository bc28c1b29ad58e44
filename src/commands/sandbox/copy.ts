import { createHash } from 'node:crypto'
import pLimit from 'p-limit'
import { ApiError, orApiError, unlessAbsent, unlessForbidden } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listAll, listPages } from '../../clients/kube/pages.ts'
import { qualifiedName } from '../../clients/kube/resource.ts'
import { parseCrd } from '../../objects/crd.ts'
import { asKind, CRDS, isKind, LEASES, type Resource } from '../../objects/kinds.ts'
import { kindKeyOf, type LiveObject } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { readableVersion } from '../../plan/diff/crd-usage.ts'
import { LEASE_NAME } from '../../state/lock/lease.ts'
import type { Session } from '../../state/session.ts'
import type { Log } from '../../util/log.ts'
import { formatCount, listOf } from '../../util/text.ts'
import type { Etcd } from './etcd.ts'
import { parseExactly, stringifyExactly } from './exact-json.ts'
import type { SandboxIsolation } from './isolation.ts'
import { storageKey, storagePrefix } from './storage-keys.ts'

/** What was copied from the live cluster into a sandbox. */
export interface ClusterCopy {
  objects: number
  /** The ways in which the copy differs from the cluster. */
  gaps: string[]
  /** API versions that other servers provide, and that the copy therefore lacks. */
  aggregated: string[]
  /** The flags that make the sandbox's API server like the live one. */
  flags: string[]
  kinds: { resource: Resource; prefix: string; digests: Map<string, string> }[]
}

const API_SERVICES: Resource = {
  ...CRDS,
  group: 'apiregistration.k8s.io',
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  plural: 'apiservices',
}
// The etcd keys of the objects that an API server rewrites as it starts.
const REWRITTEN_AT_START =
  /^\/registry\/(configmaps\/kube-system\/(extension-apiserver-authentication|kube-apiserver-legacy-service-account-token-tracking)|services\/specs\/default\/kubernetes)$/
/** The API server maintains the status of these kinds itself, so it is not compared. */
const KINDS_WITH_SERVER_STATUS = ['APIService', 'FlowSchema', 'PriorityLevelConfiguration', 'ServiceCIDR']

/** Streams every object of the live cluster into etcd, a page at a time. It only reads the cluster. */
export async function copyCluster(
  { kube, log, stateNamespace, concurrency }: Session,
  etcd: Etcd,
  isolation: SandboxIsolation,
): Promise<ClusterCopy> {
  const { resources, aggregated, gaps } = await readKindsToCopy(kube)
  const copy: ClusterCopy = { objects: 0, gaps, aggregated, flags: [], kinds: [] }
  const addresses: string[] = []
  await pLimit(concurrency).map(resources, async ({ resource, isCustom }) => {
    const kind = { resource, prefix: storagePrefix(resource, isCustom), digests: new Map<string, string>() }
    try {
      for await (const items of listPages<LiveObject>(kube, resource, { parse: parseExactly })) {
        const wanted = items.filter((item) => !isLeftOut(resource, item, stateNamespace))
        const entries = wanted.map((item) => {
          const key = storageKey(kind.prefix, item.metadata)
          kind.digests.set(key, digestOf(resource, item))
          return {
            key,
            value: isolation.encrypt(key, stringifyExactly(asKind(resource, item))),
          }
        })
        await etcd.put(entries)
        if (resource.kind === 'ServiceCIDR')
          addresses.push(
            ...wanted
              .filter(({ metadata }) => metadata.name === 'kubernetes')
              .flatMap((it) => listAt(it, ['spec', 'cidrs']).map(String)),
          )
        copy.objects += entries.length
        log.progress(`Copying ${qualifiedName(resource)}: ${formatCount(copy.objects)} objects so far`)
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error
      gaps.push(`${qualifiedName(resource)} could not be listed: ${error.message}`)
    }
    if (kind.digests.size > 0) copy.kinds.push(kind)
  })
  const range = addresses.join(',') || (await guessServiceRange(kube))
  return { ...copy, flags: range ? [`--service-cluster-ip-range=${range}`] : [] }
}

async function readKindsToCopy(
  kube: KubeClient,
): Promise<
  Pick<ClusterCopy, 'aggregated' | 'gaps'> & { resources: { resource: Resource; isCustom: boolean }[] }
> {
  const discovery = await kube.discover()
  // A forbidden list is ignored here, since the attempt to copy that kind reports it.
  const services = (await unlessForbidden(listAll<LiveObject>(kube, API_SERVICES, {}))) ?? []
  const aggregated = services
    .filter((it) => valueAt(it, ['spec', 'service']))
    .map((it) => `${textAt(it, ['spec', 'group'])}/${textAt(it, ['spec', 'version'])}`)
  const versions = new Map<string, string | undefined>()
  const readDefinitions = async (): Promise<void> => {
    for await (const items of listPages<LiveObject>(kube, CRDS)) {
      for (const definition of items.flatMap((item) => parseCrd(asKind(CRDS, item)) ?? []))
        versions.set(kindKeyOf(definition), readableVersion(definition))
    }
  }
  await unlessForbidden(readDefinitions())
  const resources = discovery
    .patchable()
    .filter(
      ({ kind, group, apiVersion }) =>
        !(kind === 'Event' && group === '') && !aggregated.includes(apiVersion),
    )
    .map((resource) => {
      // Read a custom resource in its storage version, so that nothing is converted.
      const version = versions.get(kindKeyOf(resource))
      return {
        resource: version ? { ...resource, apiVersion: `${resource.group}/${version}` } : resource,
        isCustom: version !== undefined,
      }
    })
  const gaps = discovery.unavailable
    .filter((version) => !aggregated.includes(version))
    .map((version) => `The API ${version} is down`)
  return { resources, aggregated, gaps }
}

/** Whether an object must not be copied: the Leases of the live API servers, and shipstep's own lock. */
function isLeftOut(resource: Resource, { metadata }: LiveObject, stateNamespace: string): boolean {
  if (!isKind(resource, LEASES)) return false
  return (
    metadata.labels?.['apiserver.kubernetes.io/identity'] !== undefined ||
    (metadata.namespace === stateNamespace && metadata.name === LEASE_NAME)
  )
}

/** Guesses the Service range from the address of the `kubernetes` Service. Before Kubernetes 1.33 no object states it. */
async function guessServiceRange(kube: KubeClient): Promise<string | undefined> {
  const service = await unlessForbidden(
    unlessAbsent(kube.request({ method: 'GET', path: '/api/v1/namespaces/default/services/kubernetes' })),
  )
  const [, network] = /^(\d+\.\d+)\./.exec(textAt(service, ['spec', 'clusterIP']) ?? '') ?? []
  return network && `${network}.0.0/16`
}

function digestOf(
  { kind }: Resource,
  { apiVersion, kind: _, metadata, status, ...body }: LiveObject,
): string {
  const { resourceVersion, managedFields, ...rest } = metadata
  const hasServerStatus = KINDS_WITH_SERVER_STATUS.includes(kind)
  const content = [rest, body, hasServerStatus ? null : status, hasServerStatus ? null : managedFields]
  return createHash('sha1').update(stringifyExactly(content)).digest('base64')
}

/** Reads the copy back through its API server, before any controller has touched it, and describes what differs. */
export async function verifyCopy(kube: KubeClient, { kinds }: ClusterCopy, log: Log): Promise<string[]> {
  const gaps = await pLimit(2).map(kinds, async (kind) => {
    const name = qualifiedName(kind.resource)
    log.progress(`Verifying the copy of ${name}`)
    const differing = await orApiError(readDifferingObjects(kube, kind))
    if (differing instanceof ApiError)
      return [`${name} cannot be read back from the copy: ${differing.message}`]
    return differing.length > 0
      ? [`${name} read back differently from the copy: ${listOf(differing, 3)}`]
      : []
  })
  return gaps.flat()
}

/** Names the copied objects of one kind that the sandbox lacks, or serves with another content. */
async function readDifferingObjects(
  kube: KubeClient,
  { resource, prefix, digests }: ClusterCopy['kinds'][number],
): Promise<string[]> {
  const unconfirmed = new Set([...digests.keys()].filter((key) => !REWRITTEN_AT_START.test(key)))
  for await (const items of listPages<LiveObject>(kube, resource, { parse: parseExactly })) {
    for (const item of items) {
      const key = storageKey(prefix, item.metadata)
      if (digests.get(key) === digestOf(resource, item)) unconfirmed.delete(key)
    }
  }
  return [...unconfirmed].map((key) => key.slice(prefix.length + 1))
}
