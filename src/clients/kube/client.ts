import type { Resource } from '../../objects/kinds.ts'
import type { LiveMetadata, LiveObject, Manifest } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { sleep } from '../../util/time.ts'
import { hasStatus, isAboutSecret, unlessAbsent, withoutValues } from './api-error.ts'
import type { Body } from './body.ts'
import type { Credential } from './credentials.ts'
import { ACCEPT_DISCOVERY, Discovery, type DiscoveryList } from './discovery.ts'
import type { PinnedContext } from './kubeconfig.ts'
import { type Address, collectionPath, objectPath } from './resource.ts'
import { mayBeOutage, retryDelay } from './retry.ts'
import type { Route } from './route.ts'
import type { Request, ServerVersion, Transport } from './transport.ts'

export interface RequestPolicy {
  /** Once this signal is aborted, no request starts. Those under way finish, so that their outcome is known. */
  signal?: () => AbortSignal
  /** Waits while writes are paused, and throws if this client may not write. Dry runs are not writes. */
  untilMayWrite: () => Promise<void>
  /** Waits until the API server is back, and returns whether it has been away in the last `ms`. */
  outlastOutage?: (ms: number) => Promise<boolean>
  /** Collects the server's warnings. */
  warnings?: string[]
  /** Limits retries, for a caller that wants a quick answer or polls anyway. */
  maxAttempts?: number
}

const READ_ONLY: RequestPolicy = {
  async untilMayWrite() {
    throw new ShipstepError(
      'A dry run cannot write',
      'Test `dryRun` in the step, or do not mark it previewable.',
    )
  },
}

const REVIEW_PATH = /^\/apis\/(authorization|authentication)\.k8s\.io\/v1\/selfsubject(access)?reviews$/
const ACCEPT_METADATA = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1'
export const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  json: 'application/json-patch+json',
  strategic: 'application/strategic-merge-patch+json',
}

function isWrite({ method, query, path }: Request): boolean {
  return method !== 'GET' && !query?.dryRun && !REVIEW_PATH.test(path)
}

/** The API server's verbs, with retries. A client writes only while its guard allows it. */
export class KubeClient {
  readonly #transport: Transport
  readonly #guard: RequestPolicy

  constructor(transport: Transport, guard: RequestPolicy = READ_ONLY) {
    this.#transport = transport
    this.#guard = guard
  }

  get context(): PinnedContext {
    return this.#transport.context
  }

  get route(): Route {
    return this.#transport.route
  }

  credential(wasRejected: boolean): Promise<Credential> {
    return this.#transport.credential(wasRejected)
  }

  get signal(): AbortSignal | undefined {
    return this.#guard.signal?.()
  }

  /** A client on the same connections, with these parts of the guard replaced. */
  withGuard(guard: Partial<RequestPolicy>): KubeClient {
    return new KubeClient(this.#transport, { ...this.#guard, ...guard })
  }

  /** A client that adds the server's warnings to this list. */
  collectingWarnings(warnings: string[]): KubeClient {
    return this.withGuard({ warnings })
  }

  async untilMayWrite(): Promise<void> {
    this.signal?.throwIfAborted()
    await this.#guard.untilMayWrite()
  }

  async outlastOutage(ms: number): Promise<boolean> {
    return (await this.#guard.outlastOutage?.(ms)) ?? false
  }

  async send<T>(request: Request, decode: (body: Body) => T): Promise<T> {
    const send = (): Promise<T> => this.#sendWithRetries(request, decode)
    for (;;) {
      const started = performance.now()
      try {
        return await (isWrite(request) ? send() : this.#transport.throttle.run(send))
      } catch (error) {
        if (!mayBeOutage(error) || !(await this.outlastOutage(performance.now() - started))) throw error
      }
    }
  }

  async #sendWithRetries<T>(request: Request, decode: (body: Body) => T): Promise<T> {
    const started = performance.now()
    for (let count = 1, unauthorized = 0; ; count++) {
      this.signal?.throwIfAborted()
      if (isWrite(request)) await this.untilMayWrite()
      try {
        return await this.#transport.send(request, (body) => {
          this.#guard.warnings?.push(...body.warnings.map((it) => withoutValues(it, isAboutSecret(request))))
          return decode(body)
        })
      } catch (error) {
        if (hasStatus(error, 401)) unauthorized++
        const elapsedMs = performance.now() - started
        const serverHasReplied = this.#transport.hasReplied
        const delay = retryDelay(error, { count, elapsedMs, unauthorized, serverHasReplied }, Math.random())
        if (delay === undefined || count === this.#guard.maxAttempts) throw error
        await sleep(delay, this.signal)
      }
    }
  }

  request<T = LiveObject>(request: Request): Promise<T> {
    return this.send(request, (body) => JSON.parse(body.text()) as T)
  }

  /** The server's `/version`, which is read once. */
  async readVersion(): Promise<ServerVersion> {
    this.#transport.version ??= await this.request<ServerVersion>({
      method: 'GET',
      path: '/version',
      timeoutMs: 7000,
    })
    return this.#transport.version
  }

  /** The time by the server's clock, which may be up to a second more. */
  serverTime(): number {
    return Date.now() + this.#transport.clockOffsetMs
  }

  async discover(): Promise<Discovery> {
    const list = (path: string): Promise<DiscoveryList> =>
      this.request({ method: 'GET', path, accept: ACCEPT_DISCOVERY })
    return new Discovery(await Promise.all([list('/api'), list('/apis')]))
  }

  get<T = LiveObject>(resource: Resource, address: Address): Promise<T | undefined> {
    return unlessAbsent(this.request<T>({ method: 'GET', path: objectPath(resource, address) }))
  }

  async getMetadata(resource: Resource, address: Address): Promise<LiveMetadata | undefined> {
    const request: Request = { method: 'GET', path: objectPath(resource, address), accept: ACCEPT_METADATA }
    return (await unlessAbsent(this.request(request)))?.metadata
  }

  async create(
    resource: Resource,
    object: { metadata: Address; [field: string]: unknown },
  ): Promise<LiveMetadata> {
    const path = collectionPath(resource, object.metadata.namespace)
    const body = { apiVersion: resource.apiVersion, kind: resource.kind, ...object }
    return (await this.request({ method: 'POST', path, body, accept: ACCEPT_METADATA })).metadata
  }

  patch<T = LiveObject>(resource: Resource, address: Address, body: object, manager?: string): Promise<T> {
    return this.request({
      method: 'PATCH',
      path: objectPath(resource, address),
      query: { fieldManager: manager },
      body,
      contentType: PATCH_TYPES.merge,
    })
  }

  /** A merge patch of metadata, refused with 409 if the object has changed since `seen` was read. */
  async patchMetadata(resource: Resource, seen: LiveMetadata, changes: object): Promise<LiveMetadata> {
    const path = objectPath(resource, seen)
    const body = { metadata: { resourceVersion: seen.resourceVersion, ...changes } }
    const request: Request = {
      method: 'PATCH',
      path,
      body,
      contentType: PATCH_TYPES.merge,
      accept: ACCEPT_METADATA,
    }
    return (await this.request(request)).metadata
  }

  apply<T = LiveObject>(
    resource: Resource,
    manifest: { metadata: Address },
    { manager, force, dryRun }: { manager: string; force?: boolean; dryRun?: boolean },
  ): Promise<T> {
    return this.request({
      method: 'PATCH',
      path: objectPath(resource, manifest.metadata),
      query: {
        fieldManager: manager,
        force: force ? 'true' : undefined,
        dryRun: dryRun ? 'All' : undefined,
        // An apply refuses unknown fields anyway. To look for repeated keys, the server would parse it a second time.
        fieldValidation: 'Ignore',
      },
      body: manifest,
      contentType: 'application/apply-patch+yaml',
    })
  }

  /** Returns what the object would become under a patch, without storing it. */
  dryRunPatch(
    resource: Resource,
    address: Address,
    patch: object,
    type: keyof typeof PATCH_TYPES = 'json',
  ): Promise<LiveObject> {
    return this.request({
      method: 'PATCH',
      path: objectPath(resource, address),
      query: { dryRun: 'All' },
      body: patch,
      contentType: PATCH_TYPES[type],
    })
  }

  /** Returns what a new object would become, without storing it. */
  dryRunCreate(
    resource: Resource,
    manifest: Manifest,
    fieldValidation?: 'Strict' | 'Ignore',
  ): Promise<LiveObject> {
    const path = collectionPath(resource, manifest.metadata.namespace)
    return this.request({ method: 'POST', path, query: { dryRun: 'All', fieldValidation }, body: manifest })
  }

  /** Returns what the object would become if the manifest replaced it, without storing it. */
  dryRunReplace(resource: Resource, live: LiveMetadata, manifest: Manifest): Promise<LiveObject> {
    const body = { ...manifest, metadata: { ...manifest.metadata, resourceVersion: live.resourceVersion } }
    return this.request({ method: 'PUT', path: objectPath(resource, live), query: { dryRun: 'All' }, body })
  }

  /** Deletes the object, and returns whether it existed. */
  async delete(
    resource: Resource,
    address: Address,
    { orphan, uid, dryRun }: { orphan?: boolean; uid?: string; dryRun?: boolean } = {},
  ): Promise<boolean> {
    const request: Request = {
      method: 'DELETE',
      path: objectPath(resource, address),
      query: { dryRun: dryRun ? 'All' : undefined },
      // The body repeats `dryRun`, since the server ignores the query's options when there is a body.
      body: {
        propagationPolicy: orphan ? 'Orphan' : 'Background',
        preconditions: uid && { uid },
        dryRun: dryRun ? ['All'] : undefined,
      },
    }
    return (await unlessAbsent(this.request(request))) !== undefined
  }
}
