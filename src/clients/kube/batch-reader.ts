import { setImmediate } from 'node:timers/promises'
import pLimit, { type LimitFunction } from 'p-limit'
import { asKind, isCrd, isSecret, type Resource } from '../../objects/kinds.ts'
import { formatSelector, type LabelSelector, selects } from '../../objects/labels.ts'
import type { LiveMetadata, LiveObject } from '../../objects/object.ts'
import { cached } from '../../util/lazy.ts'
import { ApiError } from './api-error.ts'
import { ReplyTooLarge } from './body.ts'
import type { KubeClient } from './client.ts'
import { ACCEPT_METADATA_LIST, listFlatMap } from './pages.ts'
import { type Address, collectionPath, objectPath } from './resource.ts'

interface Listing {
  objects: LiveObject[]
  /** The page held the whole collection, so an object that it lacks does not exist. */
  isComplete: boolean
}

interface Batch {
  /** How many objects each caller expects. */
  shares: number[]
  listing: Promise<Listing>
}

export interface LabelQuery {
  namespace?: string
  selector: LabelSelector
  metadataOnly?: boolean
}

const NOT_LISTED: Listing = { objects: [], isComplete: false }
const FEWEST_TO_LIST = 3
// A page may hold other objects too, but only in proportion to those that are wanted.
const PAGE = { items: 100, itemsForEach: 4, bytes: 2 * 1024 ** 2, bytesForEach: 64 * 1024 }
const OBJECTS_FOR_A_SELECTOR = 3
// A list may fail because of an object that nobody has asked for, so it is given up early.
const LIST_ATTEMPTS = 3

/**
 * Reads objects in few requests. Those of one collection that are asked for in the same turn of the event loop share
 * one page of a list. What that page lacks, or a user may not list, is read by itself. Nothing is cached.
 */
export class BatchReader {
  readonly #kube: KubeClient
  readonly #limit: LimitFunction
  readonly #open = new Map<string, Batch>()

  constructor({ kube, readConcurrency }: { kube: KubeClient; readConcurrency: number }) {
    this.#kube = kube
    this.#limit = pLimit(readConcurrency)
  }

  async get(resource: Resource, address: Address): Promise<LiveObject | undefined> {
    const { listed, isComplete } = await this.#find(resource, address, false)
    if (listed) return asKind(resource, listed)
    return isComplete ? undefined : this.#limit(() => this.#kube.get(resource, address))
  }

  async getMetadata(resource: Resource, address: Address): Promise<LiveMetadata | undefined> {
    const { listed, isComplete } = await this.#find(resource, address, true)
    if (listed || isComplete) return listed?.metadata
    return this.#limit(() => this.#kube.getMetadata(resource, address))
  }

  /** Lists the objects that a label selector matches, and holds only what `keep` makes of each. */
  async select<Item, Kept>(
    resource: Resource,
    { namespace, selector, metadataOnly = false }: LabelQuery,
    keep: (item: Item) => Kept[],
  ): Promise<Kept[]> {
    const { objects, isComplete } = await this.#join(
      resource,
      namespace,
      metadataOnly,
      OBJECTS_FOR_A_SELECTOR,
    )
    if (isComplete)
      return objects.flatMap((it) => (selects(selector, it.metadata.labels) ? keep(it as Item) : []))
    const options = { namespace, labelSelector: formatSelector(selector), metadataOnly }
    return this.#limit(() => listFlatMap(this.#kube, resource, options, keep))
  }

  async #find(
    resource: Resource,
    address: Address,
    metadataOnly: boolean,
  ): Promise<{ listed: LiveObject | undefined; isComplete: boolean }> {
    // This refuses an address without a namespace, whose list would be that of the whole cluster.
    objectPath(resource, address)
    const { objects, isComplete } = await this.#join(resource, address.namespace, metadataOnly, 1)
    return { listed: objects.find(({ metadata }) => metadata.name === address.name), isComplete }
  }

  async #join(
    resource: Resource,
    namespace: string | undefined,
    metadataOnly: boolean,
    share: number,
  ): Promise<Listing> {
    // Nobody's Secret is read without need, and even its metadata may hold its values. A list of CRDs is too large.
    if (isSecret(resource) || (isCrd(resource) && !metadataOnly)) return NOT_LISTED
    const path = collectionPath(resource, namespace)
    const key = `${path} ${metadataOnly}`
    const batch = cached(this.#open, key, (): Batch => {
      const shares: number[] = []
      const listing = setImmediate().then(() => {
        this.#open.delete(key)
        const wanted = shares.reduce((sum, it) => sum + it)
        return shares.length < FEWEST_TO_LIST
          ? NOT_LISTED
          : this.#limit(() => this.#list(path, wanted, metadataOnly))
      })
      return { shares, listing }
    })
    batch.shares.push(share)
    return batch.listing
  }

  async #list(path: string, wanted: number, metadataOnly: boolean): Promise<Listing> {
    try {
      const { items, metadata } = await this.#kube
        .withGuard({ maxAttempts: LIST_ATTEMPTS })
        .request<{ items: LiveObject[] | null; metadata: { continue?: string } }>({
          method: 'GET',
          path,
          query: { limit: String(PAGE.items + PAGE.itemsForEach * wanted) },
          accept: metadataOnly ? ACCEPT_METADATA_LIST : undefined,
          maxBytes: PAGE.bytes + PAGE.bytesForEach * wanted,
        })
      return { objects: items ?? [], isComplete: !metadata.continue }
    } catch (error) {
      if (error instanceof ApiError || error instanceof ReplyTooLarge) return NOT_LISTED
      throw error
    }
  }
}
