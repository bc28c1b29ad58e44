import { once } from 'node:events'
import { type Agent, request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { constants, gunzipSync } from 'node:zlib'
import { ApiError, ConnectionError } from './api-error.ts'
import { type Credential, Credentials } from './credentials.ts'
import type { PinnedContext } from './kubeconfig.ts'
import { keptAliveAgent, proxyFor } from './proxy.ts'

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'
  path: string
  query?: Record<string, string | undefined>
  body?: unknown
  contentType?: string
  accept?: string
  timeoutMs?: number
  /** A longer reply is dropped part-way, with ReplyTooLarge. */
  maxBytes?: number
}

export interface Reply<T> {
  body: T
  bytes: number
}

export class ReplyTooLarge extends Error {}

/** Sends single attempts, as raw JSON over one kept-alive agent. */
export class Transport {
  readonly context: PinnedContext
  /** Whether the server has ever replied. Until then, a refused connection is not worth retrying. */
  hasReplied = false
  readonly #server: URL
  readonly #credentials: Credentials
  readonly #agent: Promise<Agent>
  readonly #timeoutMs: number

  constructor(context: PinnedContext, env: NodeJS.ProcessEnv, timeoutMs: number) {
    this.context = context
    this.#server = new URL(context.cluster.server)
    this.#credentials = new Credentials(context, env)
    this.#agent = keptAliveAgent(this.#server, context.cluster['proxy-url'] || proxyFor(this.#server, env))
    this.#timeoutMs = timeoutMs
  }

  async send<T>(request: Request): Promise<Reply<T>> {
    const [credential, agent] = await Promise.all([this.#credentials.get(), this.#agent])
    const timeoutMs = Math.min(request.timeoutMs ?? Infinity, this.#timeoutMs)
    const deadline = new AbortController()
    const timer = setTimeout(() => deadline.abort(), timeoutMs)
    try {
      const response = await this.#open(request, credential, agent, deadline.signal)
      const content = await readBody(response, request.maxBytes ?? Infinity)
      this.hasReplied = true
      if (response.statusCode === 401) credential.expiresAt = 0
      if ((response.statusCode ?? 0) >= 300) throw new ApiError(request, response, content.toString())
      return { body: JSON.parse(content.toString()) as T, bytes: content.length }
    } catch (error) {
      if (error instanceof ApiError || error instanceof ReplyTooLarge) throw error
      throw new ConnectionError(this.context, error, deadline.signal.aborted ? timeoutMs : undefined)
    } finally {
      clearTimeout(timer)
    }
  }

  async #open(
    request: Request,
    credential: Credential,
    agent: Agent,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    const query = new URLSearchParams()
    for (const [name, value] of Object.entries(request.query ?? {})) if (value) query.set(name, value)
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body))
    const isSecure = this.#server.protocol === 'https:'
    const outgoing = (isSecure ? httpsRequest : httpRequest)(this.#server, {
      ...credential.tls,
      agent,
      signal,
      method: request.method,
      path: `${this.#server.pathname.replace(/\/$/, '')}${request.path}${query.size > 0 ? `?${query}` : ''}`,
      headers: {
        // Like kubectl, never send credentials in clear.
        ...(isSecure && credential.headers),
        ...(body && {
          'content-type': request.contentType ?? 'application/json',
          'content-length': body.length,
        }),
        accept: request.accept ?? 'application/json',
        'accept-encoding': 'gzip',
        'user-agent': 'shipstep',
      },
    })
    const [response] = (await once(outgoing.end(body), 'response')) as [IncomingMessage]
    return response
  }
}

async function readBody(response: IncomingMessage, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = []
  let bytes = 0
  for await (const chunk of response as AsyncIterable<Buffer>) {
    bytes += chunk.length
    if (bytes > maxBytes) throw new ReplyTooLarge()
    chunks.push(chunk)
  }
  const body = Buffer.concat(chunks, bytes)
  if (response.headers['content-encoding'] !== 'gzip') return body
  // gzip ends with the original's size. Inflating in one go, rather than as a stream, saves a third of a scan's CPU.
  const size = body.readUInt32LE(bytes - 4)
  if (size > maxBytes) throw new ReplyTooLarge()
  return gunzipSync(body, { chunkSize: Math.max(size + 1, constants.Z_MIN_CHUNK) })
}
