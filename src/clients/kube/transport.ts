import type { Agent, IncomingMessage } from 'node:http'
import { ShipstepError } from '../../util/errors.ts'
import { ApiError, ConnectionError } from './api-error.ts'
import { Body, ReplyTooLarge } from './body.ts'
import { type Credential, Credentials } from './credentials.ts'
import type { PinnedContext } from './kubeconfig.ts'
import { keptAliveAgent, proxyFor } from './proxy.ts'
import { openRequest, type Route } from './route.ts'
import { Throttle } from './throttle.ts'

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

export interface ServerVersion {
  gitVersion: string
}

/** Sends single attempts, as raw JSON over one kept-alive agent. */
export class Transport {
  readonly context: PinnedContext
  readonly route: Route
  /** Whether the server has ever replied. Until then, a refused connection is not worth retrying. */
  hasReplied = false
  version: ServerVersion | undefined
  /** How far the server's clock was ahead of this machine's in its last reply. */
  clockOffsetMs = 0
  readonly throttle = new Throttle()
  readonly #server: URL
  readonly #credentials: Credentials
  readonly #agent: Promise<Agent>
  readonly #timeoutMs: number

  constructor(context: PinnedContext, env: NodeJS.ProcessEnv, timeoutMs: number) {
    this.context = context
    this.#server = new URL(context.cluster.server)
    this.#credentials = new Credentials(context, env)
    this.route = {
      server: context.cluster.server,
      proxy: context.cluster['proxy-url'] || proxyFor(this.#server, env),
    }
    this.#agent = keptAliveAgent(this.#server, this.route.proxy)
    this.#timeoutMs = timeoutMs
  }

  /**
   * Returns the credential for the Helm wrapper's requests. If the server has rejected the last one, this loads a new
   * one.
   */
  async credential(wasRejected: boolean): Promise<Credential> {
    if (wasRejected) (await this.#credentials.get()).expiresAt = 0
    return this.#credentials.get()
  }

  /** A reply that `decode` cannot read counts as a fault of the connection. */
  async send<T>(request: Request, decode: (body: Body) => T): Promise<T> {
    const [credential, agent] = await Promise.all([this.#credentials.get(), this.#agent])
    const timeoutMs = Math.min(request.timeoutMs ?? Infinity, this.#timeoutMs)
    const deadline = new AbortController()
    const timer = setTimeout(() => deadline.abort(), timeoutMs)
    try {
      const response = await this.#open(request, credential, agent, deadline.signal)
      const body = await Body.read(response, request.maxBytes)
      this.hasReplied = true
      this.clockOffsetMs = Date.parse(response.headers.date ?? '') - Date.now() || 0
      if (response.statusCode === 429) this.throttle.slowDown()
      else this.throttle.speedUp()
      if (response.statusCode === 401) credential.expiresAt = 0
      if ((response.statusCode ?? 0) >= 300) throw new ApiError(request, response, body.text())
      return decode(body)
    } catch (error) {
      if (error instanceof ShipstepError || error instanceof ReplyTooLarge) throw error
      throw new ConnectionError(this.context, error, deadline.signal.aborted ? timeoutMs : undefined)
    } finally {
      clearTimeout(timer)
    }
  }

  #open(
    request: Request,
    credential: Credential,
    agent: Agent,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    const query = new URLSearchParams()
    for (const [name, value] of Object.entries(request.query ?? {})) if (value) query.set(name, value)
    const body = request.body === undefined ? undefined : Buffer.from(JSON.stringify(request.body))
    return openRequest(this.#server, agent, credential, {
      method: request.method,
      path: `${request.path}${query.size > 0 ? `?${query}` : ''}`,
      headers: {
        ...(body && { 'content-type': request.contentType ?? 'application/json' }),
        accept: request.accept ?? 'application/json',
        'accept-encoding': 'gzip',
        'user-agent': 'shipstep',
      },
      body,
      signal,
    })
  }
}
