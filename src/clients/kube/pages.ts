import { setImmediate } from 'node:timers/promises'
import type { Resource } from '../../objects/kinds.ts'
import type { LiveMetadata } from '../../objects/object.ts'
import { lazy } from '../../util/lazy.ts'
import { ConnectionError, hasStatus } from './api-error.ts'
import { type Body, ReplyTooLarge } from './body.ts'
import type { KubeClient } from './client.ts'
import { collectionPath } from './resource.ts'
import type { Request } from './transport.ts'

export interface ListOptions {
  namespace?: string
  labelSelector?: string
  fieldSelector?: string
  metadataOnly?: boolean
  /** A parser to use instead of JSON.parse. */
  parse?: (json: string) => unknown
}

interface Page<T> {
  items: () => T[]
  next: Cursor | undefined
}

interface Cursor {
  token: string | undefined
  limit: number
}

export const ACCEPT_METADATA_LIST = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1'
// Finds the continue token without parsing the page. Metadata lists and built-in kinds have it first; custom resources
// have it last.
const LEADING_TOKEN = /^\{"kind":"\w+","apiVersion":"[^"]+","metadata":\{[^{}]*"continue":"([\w-]+)"/
const FIRST_LIMIT = 50
const MAX_LIMIT = 1000
const PAGE_BYTES = 2 * 1024 ** 2
const MAX_PAGE_BYTES = 8 * PAGE_BYTES

/** Lists in pages of about PAGE_BYTES. The next page is on its way while the caller works on this one. */
export async function* listPages<T = { metadata: LiveMetadata }>(
  kube: KubeClient,
  resource: Resource,
  options: ListOptions = {},
): AsyncGenerator<T[]> {
  const fetchAhead = (cursor: Cursor): Promise<Page<T>> => {
    const page = fetchPage<T>(kube, resource, options, cursor)
    // A failure is thrown where the page is awaited, below.
    page.catch(() => {})
    return page
  }
  let pending: Promise<Page<T>> | undefined = fetchAhead({ token: undefined, limit: FIRST_LIMIT })
  while (pending) {
    const { items, next }: Page<T> = await pending
    pending = next && fetchAhead(next)
    // Yield to the event loop so that the next request is sent, and the server works while this page is decoded.
    await setImmediate()
    yield items()
  }
}

/** A whole list, for kinds whose number is small. */
export function listAll<T = { metadata: LiveMetadata }>(
  kube: KubeClient,
  resource: Resource,
  options: ListOptions,
): Promise<T[]> {
  return listFlatMap(kube, resource, options, (item: T) => [item])
}

/** Holds only what `keep` makes of each item, and not the whole list. */
export async function listFlatMap<Item, Kept>(
  kube: KubeClient,
  resource: Resource,
  options: ListOptions,
  keep: (item: Item) => Kept[],
): Promise<Kept[]> {
  const kept: Kept[] = []
  for await (const items of listPages<Item>(kube, resource, options)) kept.push(...items.flatMap(keep))
  return kept
}

/** Reads at most `limit` items, and says whether those are all. */
export async function readFirstPage<T = { metadata: LiveMetadata }>(
  kube: KubeClient,
  resource: Resource,
  options: ListOptions,
  limit: number,
): Promise<{ items: T[]; isComplete: boolean }> {
  const { items, next } = await fetchPage<T>(kube, resource, options, { token: undefined, limit })
  return { items: items(), isComplete: !next }
}

async function fetchPage<T>(
  kube: KubeClient,
  resource: Resource,
  options: ListOptions,
  { token, limit }: Cursor,
): Promise<Page<T>> {
  const { namespace, labelSelector, fieldSelector, metadataOnly } = options
  try {
    const request: Request = {
      method: 'GET',
      path: collectionPath(resource, namespace),
      query: { labelSelector, fieldSelector, limit: String(limit), continue: token },
      accept: metadataOnly ? ACCEPT_METADATA_LIST : undefined,
      maxBytes: limit > 1 ? MAX_PAGE_BYTES : undefined,
    }
    return await kube.send(request, (body) => decodePage<T>(kube, body, limit, options.parse))
  } catch (error) {
    // The page size was tuned to smaller objects than these, so ask again for fewer.
    if (error instanceof ReplyTooLarge) {
      return fetchPage(kube, resource, options, {
        token,
        limit: Math.ceil(Math.min(limit, 4 * FIRST_LIMIT) / 8),
      })
    }
    // The list's snapshot has expired. The new token continues from the same item, in the current data.
    if (hasStatus(error, 410) && error.continueToken && error.continueToken !== token) {
      return fetchPage(kube, resource, options, { token: error.continueToken, limit })
    }
    throw error
  }
}

function decodePage<T>(
  { context }: KubeClient,
  body: Body,
  limit: number,
  parse: ListOptions['parse'] = JSON.parse,
): Page<T> {
  const list = lazy(() => {
    try {
      return parse(body.text()) as { items: T[] | null; metadata: { continue?: string } }
    } catch (error) {
      throw new ConnectionError(context, error, undefined)
    }
  })
  const token = LEADING_TOKEN.exec(body.head())?.[1] ?? list().metadata.continue
  return {
    items: () => list().items ?? [],
    next: token ? { token, limit: nextLimit(limit, body.bytes) } : undefined,
  }
}

function nextLimit(limit: number, bytes: number): number {
  return Math.min(Math.ceil((limit * PAGE_BYTES) / bytes), limit * 4, MAX_LIMIT)
}
