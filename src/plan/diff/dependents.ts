import pLimit from 'p-limit'
import {
  APPLICATIONS,
  type Application,
  deploysTo,
  LOCAL_CLUSTER,
  listedResources,
} from '../../clients/argocd/application.ts'
import { asCascadingApplication, survivesCascade } from '../../clients/argocd/cascade.ts'
import { readArgoCdSettings } from '../../clients/argocd/settings.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import type { Discovery } from '../../clients/kube/discovery.ts'
import { listFlatMap, listPages } from '../../clients/kube/pages.ts'
import { ForbiddenKinds } from '../../clients/kube/permissions.ts'
import { resourceOf } from '../../clients/kube/resource.ts'
import { parseCrd } from '../../objects/crd.ts'
import { isHumanManager } from '../../objects/fields/managers.ts'
import {
  asKind,
  CLAIMS,
  CONFIG_MAPS,
  CRDS,
  isBuiltIn,
  isCrd,
  NAMESPACES,
  PODS,
  type Resource,
  SECRETS,
  VOLUMES,
} from '../../objects/kinds.ts'
import {
  groupOf,
  idOf,
  keyOf,
  type LiveMetadata,
  type LiveObject,
  type ObjectId,
} from '../../objects/object.ts'
import { isDataKind, isEphemeral } from '../../objects/storage.ts'
import type { Session } from '../../state/session.ts'
import { cached } from '../../util/lazy.ts'
import type { Dependent } from '../model/change.ts'
import { readableVersion } from './crd-usage.ts'
import { VALUE_MAPS } from './data-values.ts'

const VALUE_KINDS = [SECRETS, CONFIG_MAPS]

type Owner = NonNullable<LiveMetadata['ownerReferences']>[number]
type SlowListCache = Map<string, Promise<LiveObject[]>>

export interface FinderOptions {
  /** The uids of objects that count as deleted, though they may still be there. */
  gone?: Set<string | undefined>
  /**
   * A cache of the lists of CRDs, Secrets and ConfigMaps, which several finders may share, since each may take the
   * server a second.
   */
  listCache?: SlowListCache
}

/** Follows deletions through owner references and Argo CD's finalizer. It reads each list and each owner once. */
export class DependentFinder {
  readonly unreadable = new ForbiddenKinds()
  readonly #kube: KubeClient
  readonly #discovery: Discovery
  readonly #concurrency: number
  readonly #gone: Set<string | undefined>
  readonly #lists = new Map<string, Promise<LiveObject[]>>()
  readonly #listCache: SlowListCache
  readonly #owners = new Map<string, Promise<LiveMetadata | undefined>>()

  constructor(
    { kube, readConcurrency }: Session,
    discovery: Discovery,
    { gone = new Set(), listCache = new Map() }: FinderOptions = {},
  ) {
    this.#gone = gone
    this.#listCache = listCache
    this.#kube = kube
    this.#discovery = discovery
    this.#concurrency = readConcurrency
  }

  /**
   * Finds the data-holding objects that are deleted with `root`. With `orphans`, those that it owns stay, but Argo
   * CD's finalizer still runs.
   */
  async readDependents(root: LiveObject, orphans = false): Promise<Dependent[]> {
    const reached = new Map([[keyOf(idOf(root)), toDependent(root)]])
    for (const { live, otherOwners } of reached.values()) {
      if (!live) continue
      const application = asCascadingApplication(live)
      const next = [
        ...(application ? await this.#readDeployedBy(application) : []),
        ...(orphans && live === root ? [] : await this.#readOwnedBy(live)),
      ]
      for (const it of next.filter(({ id }) => !reached.has(keyOf(id))))
        reached.set(keyOf(it.id), { ...it, otherOwners: [...otherOwners, ...it.otherOwners] })
    }
    const holders = [...reached.values()].slice(1).filter(({ id }) => isDataKind(id))
    const isInUse = await Promise.all(holders.map(({ id }) => !isCrd(id) || this.#readHasResources(id)))
    return holders.filter((_, index) => isInUse[index])
  }

  /** Finds the Secrets and ConfigMaps that the garbage collector deletes with `root`. It reads only their metadata. */
  readOwnedValues(root: LiveObject): Promise<Dependent[]> {
    return this.#readDescendants(root, VALUE_KINDS)
  }

  /** Lists a namespace's claims, and those of its Secrets and ConfigMaps that a person has written. */
  async readNamespaceData(namespace: string): Promise<Dependent[]> {
    const lists = await Promise.all([
      this.#list(CLAIMS, namespace, () => true),
      ...VALUE_KINDS.map((resource) => this.#list(resource, namespace, isWrittenByHand)),
    ])
    return lists.flat().map(toDependent)
  }

  /** The ordinals of the Pods that an earlier StatefulSet of this name has left. */
  async readOrphanOrdinals({ namespace, name }: ObjectId): Promise<number[]> {
    const pods = await this.#list(PODS, namespace, ({ metadata }) => metadata.name.startsWith(`${name}-`))
    return pods.map(({ metadata }) => Number(metadata.name.slice(name.length + 1))).filter(Number.isInteger)
  }

  /**
   * Reads these objects, leaving out those that are absent or terminating. One that may not be read counts as present.
   */
  async readNamed(ids: ObjectId[]): Promise<Dependent[]> {
    const read = async (id: ObjectId): Promise<Dependent[]> => {
      const [resource] = this.#discovery.versionsOf(id)
      if (!resource) return []
      const live = await this.unreadable.unlessForbidden(
        resource,
        this.#kube.get(resource, id).then((it) => it ?? null),
      )
      if (live === undefined) return [{ id, apiVersion: resource.apiVersion, otherOwners: [] }]
      return live && !live.metadata.deletionTimestamp ? [toDependent(live)] : []
    }
    return (await pLimit(this.#concurrency).map(ids, read)).flat()
  }

  async #readDeployedBy(application: Application): Promise<Dependent[]> {
    const ids = listedResources(application).filter((id) => !isCrd(id))
    if (!deploysTo(application, [...LOCAL_CLUSTER, this.#kube.context.cluster.server]))
      return ids.filter(isDataKind).map((id) => ({ id, apiVersion: 'v1', otherOwners: [] }))
    const settings = await readArgoCdSettings(this.#kube, application)
    return (await this.readNamed(ids)).filter(
      ({ id, live }) => !live || !survivesCascade(application, settings, id, live.metadata),
    )
  }

  #readOwnedBy(root: LiveObject): Promise<Dependent[]> {
    // Only an operator's resource is known to own Applications, which many users may not list.
    const isCustom = !isBuiltIn(groupOf(root.apiVersion))
    return this.#readDescendants(root, [
      CLAIMS,
      ...(isCustom && this.#discovery.find(APPLICATIONS) ? [APPLICATIONS] : []),
      ...(root.metadata.namespace ? [] : [NAMESPACES, VOLUMES, CRDS]),
    ])
  }

  /**
   * Finds the objects of these kinds that `root` owns at any depth. It walks up from each candidate, which is cheaper
   * than listing every kind.
   */
  async #readDescendants(root: LiveObject, kinds: Resource[]): Promise<Dependent[]> {
    const { namespace, uid } = root.metadata
    // Deleting a CRD deletes all its custom resources, so each of those counts as the root.
    const definition = parseCrd(root)
    const isRoot = (it: Owner): boolean =>
      it.uid === uid || (it.kind === definition?.kind && groupOf(it.apiVersion) === definition.group)
    const candidates = (await Promise.all(kinds.map((kind) => this.#listOwned(kind, namespace)))).flat()
    const found = await pLimit(this.#concurrency).map(candidates, async (live) => {
      const otherOwners = await this.#readOtherOwners(isRoot, live.metadata, [])
      return otherOwners ? [{ ...toDependent(live), otherOwners }] : []
    })
    return found.flat()
  }

  /**
   * Returns the object's other owners if it descends from the root, and else undefined. The garbage collector keeps an
   * object while any owner remains.
   */
  async #readOtherOwners(
    isRoot: (it: Owner) => boolean,
    object: LiveMetadata,
    below: string[],
  ): Promise<string[][] | undefined> {
    const others: string[][] = []
    const roots = (object.ownerReferences ?? []).filter(isRoot).map(({ uid }) => uid)
    let descends = roots.length > 0
    for (const owner of await this.#readOwners(object, [...roots, ...below])) {
      const above = await this.#readOtherOwners(isRoot, owner, [...below, object.uid])
      descends ||= above !== undefined
      others.push(...(above ?? [await this.#readAncestorUids(owner, [])]))
    }
    return descends ? others : undefined
  }

  async #readAncestorUids(object: LiveMetadata, below: string[]): Promise<string[]> {
    const line = [...below, object.uid]
    const above = await Promise.all(
      (await this.#readOwners(object, line)).map((it) => this.#readAncestorUids(it, line)),
    )
    return [object.uid, ...above.flat()]
  }

  /** Reads the object's owners that exist and are not being deleted, except for the `excluded` uids. */
  async #readOwners(
    { ownerReferences = [], namespace }: LiveMetadata,
    excluded: string[],
  ): Promise<LiveMetadata[]> {
    const owners = ownerReferences
      .filter(({ uid }) => !excluded.includes(uid) && !this.#gone.has(uid))
      .map(({ apiVersion, kind, name, uid }) =>
        cached(this.#owners, uid, async () => {
          const [resource] = this.#discovery.versionsOf({ group: groupOf(apiVersion), kind })
          if (!resource || (resource.namespaced && !namespace)) return undefined
          const reading = this.#kube.getMetadata(resource, { namespace, name })
          const owner = await this.unreadable.unlessForbidden(resource, reading)
          return owner?.uid === uid && !owner.deletionTimestamp ? owner : undefined
        }),
      )
    return (await Promise.all(owners)).filter((owner) => owner !== undefined)
  }

  #listOwned(resource: Resource, namespace: string | undefined): Promise<LiveObject[]> {
    const lists = [CRDS, ...VALUE_KINDS].includes(resource) ? this.#listCache : this.#lists
    return cached(lists, `${resource.kind}/${namespace}`, () =>
      this.#list(resource, namespace, ({ metadata }) => metadata.ownerReferences !== undefined),
    )
  }

  async #list(
    resource: Resource,
    namespace: string | undefined,
    isWanted: (it: LiveObject) => boolean,
  ): Promise<LiveObject[]> {
    const options = { namespace, metadataOnly: [CRDS, PODS, ...VALUE_KINDS].includes(resource) }
    const listing = listFlatMap(this.#kube, resource, options, (item: LiveObject) =>
      isWanted(item) ? [asKind(resource, item)] : [],
    )
    const wanted = (await this.unreadable.unlessForbidden(resource, listing)) ?? []
    return wanted.filter((it) => !it.metadata.deletionTimestamp && !isEphemeral(it))
  }

  /** Whether a CRD has any custom resources. One that may not be read counts as having some. */
  async #readHasResources(crd: ObjectId): Promise<boolean> {
    const look = async (): Promise<boolean> => {
      const definition = parseCrd(await this.#kube.get(CRDS, crd))
      const version = definition && readableVersion(definition)
      if (!version) return definition !== undefined
      for await (const items of listPages(this.#kube, resourceOf(definition, version), {
        metadataOnly: true,
      }))
        if (items.length > 0) return true
      return false
    }
    return (await this.unreadable.unlessForbidden(CRDS, look())) ?? true
  }
}

/** A client that has named the object's controller is that controller, though it may be a script that runs kubectl. */
export function isWrittenByHand({ metadata: { managedFields = [], ownerReferences } }: LiveObject): boolean {
  const uid = ownerReferences?.find(({ controller }) => controller)?.uid
  return managedFields.some(
    ({ manager, fieldsV1 }) =>
      isHumanManager(manager) &&
      VALUE_MAPS.some((map) => fieldsV1?.[`f:${map}`]) &&
      !fieldsV1?.['f:metadata']?.['f:ownerReferences']?.[`k:${JSON.stringify({ uid })}`],
  )
}

function toDependent(live: LiveObject): Dependent {
  return { id: idOf(live), apiVersion: live.apiVersion, live, otherOwners: [] }
}
