import type { Agent, IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http'
import { pipeline } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import type { LiveObject } from '../../../objects/object.ts'
import { textAt } from '../../../objects/value-at.ts'
import { errorCode, errorMessage } from '../../../util/errors.ts'
import type { Credential } from '../../kube/credentials.ts'
import { sendFailure } from '../../kube/local-server.ts'
import { keptAliveAgent } from '../../kube/proxy.ts'
import { parseApiPath } from '../../kube/resource.ts'
import { openRequest, type RawRequest } from '../../kube/route.ts'
import { LastRead, tryParseJson } from './last-read.ts'
import type { Denial, RiskyRequest, Upstream } from './protocol.ts'
import { ReadAhead } from './read-ahead.ts'

/** The relay's link to the shipstep process. */
export interface ShipstepLink {
  holdsLock: () => boolean
  outlastOutage: (ms: number) => Promise<boolean>
  credential: (wasRejected: boolean) => Promise<Credential | Denial>
  judge: (request: RiskyRequest) => Promise<Denial | null>
}

const LOCK_IS_OVER: Denial = { status: 403, message: 'shipstep no longer holds its lock' }
// Helm creates all the objects of a kind at once. With a connection for each, this one thread falls so far behind with
// the TLS handshakes on a busy machine that the API server hangs up on them.
const MAX_CONNECTIONS = 64
// How the server refuses a write whose object has changed, or has gone, since it was read.
const MAY_MEAN_STALE = [404, 409, 500]
const READ_AHEAD_LIMIT_MS = 10_000
const LOSES_ON_UPDATE = ['v1/secrets', 'v1/configmaps', 'apiextensions.k8s.io/v1/customresourcedefinitions']
const HOP_BY_HOP = /^(host|connection|keep-alive|transfer-encoding|upgrade|te|proxy-.*|authorization)$/

/** The gate's outer half: it streams Helm's requests to the API server, and first asks shipstep about the risky ones. */
export class Relay {
  /** The paths of the objects that have been created or changed. */
  readonly written = new Set<string>()
  /** When Helm last changed the cluster, by this machine's clock. Its records and the clean-up of hooks do not count. */
  lastWriteAt = Date.now()
  readonly #readAhead: ReadAhead
  readonly #lastRead = new LastRead()
  readonly #server: URL
  readonly #agent: Promise<Agent>
  readonly #watchAgent: Promise<Agent>
  readonly #shipstep: ShipstepLink
  readonly #recordManager: string
  /** The objects to hide from Helm, as names by the path of their collection. */
  readonly #hidden = new Map<string, string[]>()

  constructor({ server, proxy, recordManager, version }: Upstream, shipstep: ShipstepLink) {
    this.#recordManager = recordManager
    this.#server = new URL(server)
    this.#agent = keptAliveAgent(this.#server, proxy, MAX_CONNECTIONS)
    // Each of Helm's watches holds a connection for as long as it waits, so none may queue behind another.
    this.#watchAgent = keptAliveAgent(this.#server, proxy, Infinity)
    this.#shipstep = shipstep
    this.#readAhead = new ReadAhead(version, async (path, headers) => {
      const request = {
        method: 'GET',
        path,
        headers,
        body: undefined,
        signal: AbortSignal.timeout(READ_AHEAD_LIMIT_MS),
      }
      const reply = await this.#send(await this.#agent, request)
      return 'message' in reply ? undefined : reply
    })
  }

  readonly handle = (url: URL, request: IncomingMessage, response: ServerResponse): void => {
    this.#answer(url, request, response).catch((error: unknown) => {
      // Retry-After makes Helm repeat a read, as it would after a broken connection. It repeats no write.
      if (request.method === 'GET' && /^(ECONNRESET|EPIPE)$/.test(errorCode(error) ?? ''))
        response.setHeader('retry-after', '1')
      sendFailure(response, 502, `Cannot reach ${this.#server.origin}: ${errorMessage(error)}`)
    })
  }

  async #answer(url: URL, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const known = request.method === 'GET' && (await this.#readAhead.replyTo(url, forwardedHeaders(request)))
    if (!known) return this.#relay(url, request, response)
    response.writeHead(200, known.headers).end(known.body)
  }

  async #relay(url: URL, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET' } = request
    const left = new AbortController()
    response.on('close', () => response.writableFinished || left.abort())
    const body = method === 'GET' ? undefined : await buffer(request)
    const createsRecord = method === 'POST' && createsHelmRecord(url.pathname, body)
    if (createsRecord) url.searchParams.set('fieldManager', this.#recordManager)
    const isWatch = url.searchParams.has('watch')
    const agent = await (isWatch ? this.#watchAgent : this.#agent)
    const attempt = async (
      sent: Buffer | undefined,
      live?: LiveObject,
    ): Promise<IncomingMessage | Denial> => {
      const denial = method === 'GET' ? this.#hide(url) : await this.#judge(url, request, body, live)
      const path = `${url.pathname}${url.search}`
      return (
        denial ??
        this.#send(agent, {
          method,
          path,
          headers: forwardedHeaders(request),
          body: sent,
          signal: left.signal,
        })
      )
    }
    const reply = await this.#despiteOutage(async () => {
      const bound =
        method === 'PATCH' &&
        LastRead.isKept(url.pathname) &&
        this.#lastRead.bind(url.pathname, tryParseJson(body))
      if (!bound) return attempt(body)
      const first = await attempt(bound.body, bound.live)
      if ('message' in first || !MAY_MEAN_STALE.includes(first.statusCode ?? 0)) return first
      first.resume()
      return attempt(body)
    }, left.signal)
    if ('message' in reply) return sendFailure(response, reply.status, reply.message)
    const { statusCode = 502 } = reply
    if (method !== 'GET' && !createsRecord && statusCode < 300) this.#noteWrite(method, url, body)
    await this.#passOn(url, reply, response)
  }

  async #passOn(
    { pathname, searchParams }: URL,
    reply: IncomingMessage,
    response: ServerResponse,
  ): Promise<void> {
    const { statusCode = 502 } = reply
    const kept =
      statusCode === 200 && LastRead.isKept(pathname) && !isHelmRecord(pathname) && (await buffer(reply))
    response.writeHead(statusCode, forwardedHeaders(reply))
    if (kept) {
      this.#lastRead.keep(pathname, kept, reply.headers['content-encoding'])
      return void response.end(kept)
    }
    // Send the headers of a watch at once, since its first event may take a long time.
    if (searchParams.has('watch')) response.flushHeaders()
    // If either side disconnects, the pipeline closes the other, and Helm handles that itself.
    pipeline(reply, response, () => {})
  }

  /** Repeats a request that an outage has failed, since Helm would give up at once and leave its revision pending. */
  async #despiteOutage(
    attempt: () => Promise<IncomingMessage | Denial>,
    left: AbortSignal,
  ): Promise<IncomingMessage | Denial> {
    for (;;) {
      const started = performance.now()
      const reply = attempt()
      const message = await reply.catch(() => undefined)
      const hasAnswer = message && ('message' in message || (message.statusCode ?? 0) < 500)
      if (hasAnswer || left.aborted || !(await this.#shipstep.outlastOutage(performance.now() - started)))
        return reply
      message?.resume()
    }
  }

  async #send(agent: Agent, request: RawRequest, wasRejected = false): Promise<IncomingMessage | Denial> {
    const credential = await this.#shipstep.credential(wasRejected)
    if ('message' in credential) return credential
    const reply = await openRequest(this.#server, agent, credential, request)
    if (reply.statusCode !== 401 || wasRejected) return reply
    reply.resume()
    return this.#send(agent, request, true)
  }

  async #judge(
    url: URL,
    { method = '', headers }: IncomingMessage,
    body: Buffer | undefined,
    live: LiveObject | undefined,
  ): Promise<Denial | null> {
    const { pathname: path, searchParams } = url
    // Without the lock, Helm may only update its own record, to mark the revision as failed.
    if (!this.#shipstep.holdsLock() && !(method === 'PUT' && isHelmRecord(path))) return LOCK_IS_OVER
    if (!isRisky(method, path)) return null
    const query = Object.fromEntries(searchParams)
    const denial = await this.#shipstep.judge({
      method,
      path,
      query,
      contentType: headers['content-type'],
      body: tryParseJson(body),
      live,
    })
    const [collection, name] = splitPath(path)
    if (denial?.hides) this.#hidden.set(collection, [...(this.#hidden.get(collection) ?? []), name])
    return denial
  }

  /**
   * Hides spared objects from a read. Helm 3 waits for a deletion by reading the object, and Helm 4 by watching its
   * kind.
   */
  #hide({ pathname, searchParams }: URL): Denial | null {
    const [collection, name] = splitPath(pathname)
    if (this.#hidden.get(collection)?.includes(name)) return { status: 404, message: `${name} stays` }
    const exclusions = this.#hidden.get(pathname)?.map((it) => `metadata.name!=${it}`)
    if (exclusions)
      searchParams.set('fieldSelector', [...searchParams.getAll('fieldSelector'), ...exclusions].join())
    return null
  }

  #noteWrite(method: string, { pathname }: URL, body: Buffer | undefined): void {
    const name = method === 'POST' ? textAt(tryParseJson(body), ['metadata', 'name']) : undefined
    const path = name ? `${pathname}/${encodeURIComponent(name)}` : pathname
    if (isHelmRecord(path) || (method === 'DELETE' && this.written.has(path))) return
    this.lastWriteAt = Date.now()
    if (method !== 'DELETE') this.written.add(path)
  }
}

/**
 * Whether a request can lose data: any deletion, a write to a StatefulSet (which may drop claims), or an update of a
 * Secret, ConfigMap or CRD. Helm's own records are exempt.
 */
function isRisky(method: string, path: string): boolean {
  if (isHelmRecord(path)) return false
  const { apiVersion, plural } = parseApiPath(path) ?? {}
  const kind = `${apiVersion}/${plural}`
  return (
    method === 'DELETE' ||
    kind === 'apps/v1/statefulsets' ||
    (method !== 'POST' && LOSES_ON_UPDATE.includes(kind))
  )
}

function isHelmRecord(path: string): boolean {
  return /^\/api\/v1\/namespaces\/[^/]+\/(secrets|configmaps)\/sh\.helm\.release\.v1\.[^/]+$/.test(path)
}

/** A chart's objects are always sent as JSON. A record may be protobuf, which has its name near the start. */
function createsHelmRecord(collection: string, body: Buffer | undefined): boolean {
  const json = tryParseJson(body)
  const name = json
    ? textAt(json, ['metadata', 'name'])
    : /sh\.helm\.release\.v1\.\w/.exec(body?.toString('latin1', 0, 100) ?? '')?.[0]
  return isHelmRecord(`${collection}/${name}`)
}

function splitPath(path: string): [collection: string, name: string] {
  const at = path.lastIndexOf('/')
  return [path.slice(0, at), decodeURIComponent(path.slice(at + 1))]
}

/**
 * Returns the headers to forward. It reads `headersDistinct`, since `headers` would join two `Impersonate-Group`
 * headers into one group.
 */
function forwardedHeaders({ headersDistinct }: IncomingMessage): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headersDistinct).filter(([name]) => !HOP_BY_HOP.test(name)))
}
