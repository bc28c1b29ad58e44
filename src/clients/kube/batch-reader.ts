import { setImmediate } from 'node:timers/promises'
import pLimit, { type LimitFunction } from 'p-limit'
import { isCrd, isSecret, type Resource } from '../../objects/kinds.ts'
import type { LiveMetadata, LiveObject } from '../../objects/object.ts'
import { cached } from '../../util/lazy.ts'
import { ApiError } from './api-error.ts'
import { ReplyTooLarge } from './body.ts'
import type { KubeClient } from './client.ts'
import { ACCEPT_METADATA_LIST } from './pages.ts'
import { type Address, collectionPath, objectPath } from './resource.ts'

interface Listing {
  objects: Map<string, LiveObject>
  /** The page held the whole collection, so an object that it lacks does not exist. */
  isComplete: boolean
}

interface Batch {
  names: Set<string>
  listing: Promise<Listing>
}

const NOT_LISTED: Listing = { objects: new Map(), isComplete: false }
const FEWEST_TO_LIST = 3
// A page may hold other objects too, but only in proportion to those that are wanted.
const PAGE = { items: 100, itemsForEach: 4, bytes: 2 * 1024 ** 2, bytesForEach: 64 * 1024 }
// A list may fail because of an object that nobody has asked for, so it is given up early.
const LIST_ATTEMPTS = 3

/**
 * Reads single objects in few requests. Those of one collection that are asked for in the same turn of the event loop
 * share one page of a list. What that page lacks, or a user may not list, is read by itself. Nothing is cached.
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
    // A list of CRDs would be too large.
    const { objects, isComplete } = isCrd(resource) ? NOT_LISTED : await this.#join(resource, address, false)
    const listed = objects.get(address.name)
    // The items of a built-in kind's list do not say what they are.
    if (listed) return { ...listed, apiVersion: resource.apiVersion, kind: resource.kind }
    return isComplete ? undefined : this.#limit(() => this.#kube.get(resource, address))
  }

  async getMetadata(resource: Resource, address: Address): Promise<LiveMetadata | undefined> {
    const { objects, isComplete } = await this.#join(resource, address, true)
    const listed = objects.get(address.name)?.metadata
    return listed || isComplete ? listed : this.#limit(() => this.#kube.getMetadata(resource, address))
  }

  async #join(resource: Resource, address: Address, metadataOnly: boolean): Promise<Listing> {
    // Nobody's Secret is read without need, and even its metadata may hold its values.
    if (isSecret(resource)) return NOT_LISTED
    // This refuses an address without a namespace, whose list would be that of the whole cluster.
    objectPath(resource, address)
    const path = collectionPath(resource, address.namespace)
    const key = `${path} ${metadataOnly}`
    const batch = cached(this.#open, key, (): Batch => {
      const names = new Set<string>()
      const listing = setImmediate().then(() => {
        this.#open.delete(key)
        return names.size < FEWEST_TO_LIST
          ? NOT_LISTED
          : this.#limit(() => this.#list(path, names, metadataOnly))
      })
      return { names, listing }
    })
    batch.names.add(address.name)
    return batch.listing
  }

  async #list(path: string, names: Set<string>, metadataOnly: boolean): Promise<Listing> {
    try {
      const { items, metadata } = await this.#kube
        .withGuard({ maxAttempts: LIST_ATTEMPTS })
        .request<{ items: LiveObject[] | null; metadata: { continue?: string } }>({
          method: 'GET',
          path,
          query: { limit: String(PAGE.items + PAGE.itemsForEach * names.size) },
          accept: metadataOnly ? ACCEPT_METADATA_LIST : undefined,
          maxBytes: PAGE.bytes + PAGE.bytesForEach * names.size,
        })
      const wanted = (items ?? []).filter((it) => names.has(it.metadata.name))
      return { objects: new Map(wanted.map((it) => [it.metadata.name, it])), isComplete: !metadata.continue }
    } catch (error) {
      if (error instanceof ApiError || error instanceof ReplyTooLarge) return NOT_LISTED
      throw error
    }
  }
}
