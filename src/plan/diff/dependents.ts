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
import { readableVersion } from './crd-usage.ts'
import { VALUE_MAPS } from './data-values.ts'

/** An object that holds data, and that somebody other than its applier deletes because of a change. */
export interface Dependent {
  id: ObjectId
  apiVersion: string
  /** Undefined if it is in another cluster, or may not be read. */
  live?: LiveObject
  /** For each of its other owners, the uids of which one has to go too. */
  otherOwners: string[][]
}

const VALUE_KINDS = [SECRETS, CONFIG_MAPS]

type Owner = NonNullable<LiveMetadata['ownerReferences']>[number]
type DearLists = Map<string, Promise<LiveObject[]>>

export interface Foreknowledge {
  /** The uids of objects that count as deleted, though they may still be there. */
  gone?: Set<string | undefined>
  /** The lists of CRDs, Secrets and ConfigMaps may take the server a second, so several finders may share them. */
  dearLists?: DearLists
}

/** Follows deletions through owner references and Argo CD's finalizer. It reads each list and each owner once. */
export class DependentFinder {
  readonly unreadable = new ForbiddenKinds()
  readonly #kube: KubeClient
  readonly #discovery: Discovery
  readonly #concurrency: number
  readonly #gone: Set<string | undefined>
  readonly #lists = new Map<string, Promise<LiveObject[]>>()
  readonly #dearLists: DearLists
  readonly #owners = new Map<string, Promise<LiveMetadata | undefined>>()

  constructor(
    { kube, concurrency }: Session,
    discovery: Discovery,
    { gone = new Set(), dearLists = new Map() }: Foreknowledge = {},
  ) {
    this.#gone = gone
    this.#dearLists = dearLists
    this.#kube = kube
    this.#discovery = discovery
    this.#concurrency = concurrency
  }

  /** A deletion that orphans leaves what the object owns, though a finalizer still runs. */
  async dependentsOf(root: LiveObject, orphans = false): Promise<Dependent[]> {
    const reached = new Map([[keyOf(idOf(root)), dependent(root)]])
    for (const { live, otherOwners } of reached.values()) {
      if (!live) continue
      const application = asCascadingApplication(live)
      const next = [
        ...(application ? await this.#deployedBy(application) : []),
        ...(orphans && live === root ? [] : await this.#ownedBy(live)),
      ]
      for (const it of next.filter(({ id }) => !reached.has(keyOf(id))))
        reached.set(keyOf(it.id), { ...it, otherOwners: [...otherOwners, ...it.otherOwners] })
    }
    const holders = [...reached.values()].slice(1).filter(({ id }) => isDataKind(id))
    const isInUse = await Promise.all(holders.map(({ id }) => !isCrd(id) || this.#hasObjects(id)))
    return holders.filter((_, index) => isInUse[index])
  }

  /** The Secrets and ConfigMaps that the garbage collector deletes with it, without their values. */
  valuesOwnedBy(root: LiveObject): Promise<Dependent[]> {
    return this.#descendantsOf(root, VALUE_KINDS)
  }

  /** The claims, and the Secrets and ConfigMaps that a person has written. */
  async dataIn(namespace: string): Promise<Dependent[]> {
    const lists = await Promise.all([
      this.#list(CLAIMS, namespace, () => true),
      ...VALUE_KINDS.map((resource) => this.#list(resource, namespace, isWrittenByHand)),
    ])
    return lists.flat().map(dependent)
  }

  /** The ordinals of the Pods that an earlier StatefulSet of this name has left. */
  async orphansOf({ namespace, name }: ObjectId): Promise<number[]> {
    const pods = await this.#list(PODS, namespace, ({ metadata }) => metadata.name.startsWith(`${name}-`))
    return pods.map(({ metadata }) => Number(metadata.name.slice(name.length + 1))).filter(Number.isInteger)
  }

  /** Those that exist, or may not be read. */
  async named(ids: ObjectId[]): Promise<Dependent[]> {
    const read = async (id: ObjectId): Promise<Dependent[]> => {
      const [resource] = this.#discovery.versionsOf(id)
      if (!resource) return []
      const live = await this.unreadable.unlessForbidden(
        resource,
        this.#kube.get(resource, id).then((it) => it ?? null),
      )
      if (live === undefined) return [{ id, apiVersion: resource.apiVersion, otherOwners: [] }]
      return live && !live.metadata.deletionTimestamp ? [dependent(live)] : []
    }
    return (await pLimit(this.#concurrency).map(ids, read)).flat()
  }

  async #deployedBy(application: Application): Promise<Dependent[]> {
    const ids = listedResources(application).filter((id) => !isCrd(id))
    if (!deploysTo(application, [...LOCAL_CLUSTER, this.#kube.context.cluster.server]))
      return ids.filter(isDataKind).map((id) => ({ id, apiVersion: 'v1', otherOwners: [] }))
    const settings = await readArgoCdSettings(this.#kube, application)
    return (await this.named(ids)).filter(
      ({ id, live }) => !live || !survivesCascade(application, settings, id, live.metadata),
    )
  }

  #ownedBy(root: LiveObject): Promise<Dependent[]> {
    // Only an operator's resource is known to own Applications, which many users may not list.
    const isCustom = !isBuiltIn(groupOf(root.apiVersion))
    return this.#descendantsOf(root, [
      CLAIMS,
      ...(isCustom && this.#discovery.find(APPLICATIONS) ? [APPLICATIONS] : []),
      ...(root.metadata.namespace ? [] : [NAMESPACES, VOLUMES, CRDS]),
    ])
  }

  /** It is cheaper to walk up from each object that matters than down through every kind. */
  async #descendantsOf(root: LiveObject, kinds: Resource[]): Promise<Dependent[]> {
    const { namespace, uid } = root.metadata
    // A CRD takes all its objects with it.
    const definition = parseCrd(root)
    const isRoot = (it: Owner): boolean =>
      it.uid === uid || (it.kind === definition?.kind && groupOf(it.apiVersion) === definition.group)
    const candidates = (await Promise.all(kinds.map((kind) => this.#withOwners(kind, namespace)))).flat()
    const found = await pLimit(this.#concurrency).map(candidates, async (live) => {
      const otherOwners = await this.#ownersBeside(isRoot, live.metadata, [])
      return otherOwners ? [{ ...dependent(live), otherOwners }] : []
    })
    return found.flat()
  }

  /** Undefined unless the object descends from the root. The garbage collector leaves it while any other owner remains. */
  async #ownersBeside(
    isRoot: (it: Owner) => boolean,
    object: LiveMetadata,
    below: string[],
  ): Promise<string[][] | undefined> {
    const others: string[][] = []
    const roots = (object.ownerReferences ?? []).filter(isRoot).map(({ uid }) => uid)
    let descends = roots.length > 0
    for (const owner of await this.#ownersOf(object, [...roots, ...below])) {
      const above = await this.#ownersBeside(isRoot, owner, [...below, object.uid])
      descends ||= above !== undefined
      others.push(...(above ?? [await this.#lineOf(owner, [])]))
    }
    return descends ? others : undefined
  }

  async #lineOf(object: LiveMetadata, below: string[]): Promise<string[]> {
    const line = [...below, object.uid]
    const above = await Promise.all((await this.#ownersOf(object, line)).map((it) => this.#lineOf(it, line)))
    return [object.uid, ...above.flat()]
  }

  /** Those that can be seen to stay, less the `excluded` uids. */
  async #ownersOf(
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

  #withOwners(resource: Resource, namespace: string | undefined): Promise<LiveObject[]> {
    const lists = [CRDS, ...VALUE_KINDS].includes(resource) ? this.#dearLists : this.#lists
    return cached(lists, `${resource.kind}/${namespace}`, () =>
      this.#list(resource, namespace, ({ metadata }) => metadata.ownerReferences !== undefined),
    )
  }

  async #list(
    resource: Resource,
    namespace: string | undefined,
    isWanted: (it: LiveObject) => boolean,
  ): Promise<LiveObject[]> {
    const { apiVersion, kind } = resource
    const options = { namespace, metadataOnly: [CRDS, PODS, ...VALUE_KINDS].includes(resource) }
    const listing = listFlatMap(this.#kube, resource, options, (item: LiveObject) =>
      isWanted(item) ? [{ ...item, apiVersion, kind }] : [],
    )
    const wanted = (await this.unreadable.unlessForbidden(resource, listing)) ?? []
    return wanted.filter((it) => !it.metadata.deletionTimestamp && !isEphemeral(it))
  }

  /** What may not be read counts as in use. */
  async #hasObjects(crd: ObjectId): Promise<boolean> {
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

export function isWrittenByHand({ metadata }: LiveObject): boolean {
  const entries = metadata.managedFields ?? []
  return entries.some(
    (entry) => isHumanManager(entry.manager) && VALUE_MAPS.some((map) => entry.fieldsV1?.[`f:${map}`]),
  )
}

function dependent(live: LiveObject): Dependent {
  return { id: idOf(live), apiVersion: live.apiVersion, live, otherOwners: [] }
}
