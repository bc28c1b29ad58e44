import { createHash } from 'node:crypto'
import pLimit from 'p-limit'
import { ApiError, unlessAbsent, unlessForbidden } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { listAll, listPages } from '../../clients/kube/pages.ts'
import { qualifiedName } from '../../clients/kube/resource.ts'
import { parseCrd } from '../../objects/crd.ts'
import { CRDS, LEASES, type Resource } from '../../objects/kinds.ts'
import { kindKeyOf, type LiveObject } from '../../objects/object.ts'
import { listAt, textAt, valueAt } from '../../objects/value-at.ts'
import { readableVersion } from '../../plan/diff/crd-usage.ts'
import { LEASE_NAME } from '../../state/lock/lease.ts'
import type { Session } from '../../state/session.ts'
import type { Log } from '../../util/log.ts'
import { listOf, withCommas } from '../../util/text.ts'
import type { Etcd } from './etcd.ts'
import { parseExactly, stringifyExactly } from './exact-json.ts'
import type { Seal } from './seal.ts'
import { storageKey, storagePrefix } from './storage-keys.ts'

/** What was taken from the live cluster. */
export interface Copy {
  objects: number
  /** Why the copy is not the cluster, if it is not. */
  gaps: string[]
  /** API versions that other servers provide, and that the copy therefore lacks. */
  aggregated: string[]
  /** The API server's flags that make it like the live one. */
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
// An API server rewrites these as it starts.
const SERVERS_OWN =
  /^\/registry\/(configmaps\/kube-system\/(extension-apiserver-authentication|kube-apiserver-legacy-service-account-token-tracking)|services\/specs\/default\/kubernetes)$/
const OWN_STATUS = ['APIService', 'FlowSchema', 'PriorityLevelConfiguration', 'ServiceCIDR']

/** Streams every object of the live cluster into etcd, a page at a time. It only reads the cluster. */
export async function copyCluster(
  { kube, log, stateNamespace }: Session,
  etcd: Etcd,
  seal: Seal,
): Promise<Copy> {
  const { resources, aggregated, gaps } = await kindsToCopy(kube)
  const copy: Copy = { objects: 0, gaps, aggregated, flags: [], kinds: [] }
  const addresses: string[] = []
  await pLimit(2).map(resources, async ({ resource, isCustom }) => {
    const kind = { resource, prefix: storagePrefix(resource, isCustom), digests: new Map<string, string>() }
    try {
      for await (const items of listPages<LiveObject>(kube, resource, { parse: parseExactly })) {
        const wanted = items.filter((item) => !isLeftOut(resource, item, stateNamespace))
        const entries = wanted.map((item) => {
          const key = storageKey(kind.prefix, item.metadata)
          kind.digests.set(key, digestOf(resource, item))
          return {
            key,
            value: seal.encrypt(
              key,
              stringifyExactly({ ...item, apiVersion: resource.apiVersion, kind: resource.kind }),
            ),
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
        log.progress(`Copying ${qualifiedName(resource)}: ${withCommas(copy.objects)} objects so far`)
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

async function kindsToCopy(
  kube: KubeClient,
): Promise<Pick<Copy, 'aggregated' | 'gaps'> & { resources: { resource: Resource; isCustom: boolean }[] }> {
  const discovery = await kube.discover()
  // If these are forbidden, the copy of their own kind says so.
  const services = (await unlessForbidden(listAll<LiveObject>(kube, API_SERVICES, {}))) ?? []
  const aggregated = services
    .filter((it) => valueAt(it, ['spec', 'service']))
    .map((it) => `${textAt(it, ['spec', 'group'])}/${textAt(it, ['spec', 'version'])}`)
  const versions = new Map<string, string | undefined>()
  const readDefinitions = async (): Promise<void> => {
    for await (const items of listPages<LiveObject>(kube, CRDS)) {
      for (const definition of items.flatMap(
        (item) => parseCrd({ ...item, apiVersion: CRDS.apiVersion, kind: CRDS.kind }) ?? [],
      ))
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
      // In the version that it is stored in, so that nothing is converted.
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

/** The Leases of the live API servers, and shipstep's own lock. */
function isLeftOut(resource: Resource, { metadata }: LiveObject, stateNamespace: string): boolean {
  if (kindKeyOf(resource) !== kindKeyOf(LEASES)) return false
  return (
    metadata.labels?.['apiserver.kubernetes.io/identity'] !== undefined ||
    (metadata.namespace === stateNamespace && metadata.name === LEASE_NAME)
  )
}

/** Before Kubernetes 1.33 no object says it, and asking takes a write. The first address is the `kubernetes` Service's. */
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
  const isServers = OWN_STATUS.includes(kind)
  const content = [rest, body, isServers ? null : status, isServers ? null : managedFields]
  return createHash('sha1').update(stringifyExactly(content)).digest('base64')
}

/** Reads the copy back through its API server, before any controller has touched it. Gives what differs. */
export async function verifyCopy(kube: KubeClient, { kinds }: Copy, log: Log): Promise<string[]> {
  const gaps = await pLimit(2).map(kinds, async ({ resource, prefix, digests }) => {
    const name = qualifiedName(resource)
    log.progress(`Verifying the copy of ${name}`)
    const unconfirmed = new Set([...digests.keys()].filter((key) => !SERVERS_OWN.test(key)))
    try {
      for await (const items of listPages<LiveObject>(kube, resource, { parse: parseExactly })) {
        for (const item of items) {
          const key = storageKey(prefix, item.metadata)
          if (digests.get(key) === digestOf(resource, item)) unconfirmed.delete(key)
        }
      }
    } catch (error) {
      if (error instanceof ApiError) return [`${name} cannot be read back from the copy: ${error.message}`]
      throw error
    }
    const names = [...unconfirmed].map((key) => key.slice(prefix.length + 1))
    return names.length > 0 ? [`${name} read back differently from the copy: ${listOf(names, 3)}`] : []
  })
  return gaps.flat()
}
