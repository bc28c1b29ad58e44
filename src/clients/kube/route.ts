import { once } from 'node:events'
import { type Agent, request as httpRequest, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { type ConnectionOptions, createSecureContext } from 'node:tls'
import type { Credential } from './credentials.ts'

/** How to reach the API server. It is plain data, so that it can be handed to another process. */
export interface Route {
  server: string
  proxy: string | undefined
}

export interface RawRequest {
  method: string
  /** The URL path, with its query. */
  path: string
  headers: OutgoingHttpHeaders
  body: Buffer | undefined
  signal: AbortSignal
}

const tlsOptions = new WeakMap<Credential, ConnectionOptions>()

/** Parses a credential's certificates once, which Node would do for each connection. */
function tlsOptionsOf(credential: Credential): ConnectionOptions {
  // An agent tells its connections apart by `cert`, so one with an expired certificate is not used again.
  const { ca, key, ...rest } = credential.tls
  const options = tlsOptions.get(credential) ?? {
    ...rest,
    secureContext: createSecureContext(credential.tls),
  }
  tlsOptions.set(credential, options)
  return options
}

/** Sends a request with the credential, and gives the reply as soon as its headers are in. */
export async function openRequest(
  server: URL,
  agent: Agent,
  credential: Credential,
  { method, path, headers, body, signal }: RawRequest,
): Promise<IncomingMessage> {
  const isSecure = server.protocol === 'https:'
  const outgoing = (isSecure ? httpsRequest : httpRequest)(server, {
    ...(isSecure && tlsOptionsOf(credential)),
    agent,
    signal,
    method,
    path: `${server.pathname.replace(/\/$/, '')}${path}`,
    // Like kubectl, never send credentials in clear.
    headers: {
      ...(isSecure && credential.headers),
      ...headers,
      ...(body && { 'content-length': body.length }),
    },
  })
  const [response] = (await once(outgoing.end(body), 'response')) as [IncomingMessage]
  return response
}
