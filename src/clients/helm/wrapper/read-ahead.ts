import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http'
import { buffer } from 'node:stream/consumers'
import { ACCEPT_DISCOVERY } from '../../kube/discovery.ts'

interface WholeReply {
  headers: OutgoingHttpHeaders
  body: Buffer | string
}

type Read = (path: string, headers: OutgoingHttpHeaders) => Promise<IncomingMessage | undefined>

const DISCOVERY_PATHS = ['/api', '/apis']
// A CRD may arrive at any time, so Helm gets no older answer than a slow network would give it.
const MAX_AGE_MS = 1000

/**
 * Saves Helm five round trips before its first write. The server's version is known, and discovery is fetched while
 * Helm reads its records. No object is ever answered from here.
 */
export class ReadAhead {
  readonly #version: string
  readonly #read: Read
  readonly #fetched = new Map<string, { at: number; reply: Promise<WholeReply | undefined> }>()
  #hasDiscovered = false

  constructor(version: object, read: Read) {
    this.#version = JSON.stringify(version)
    this.#read = read
  }

  /** Returns the reply to a GET, or undefined if the API server has to give it. */
  async replyTo({ pathname, search }: URL, headers: OutgoingHttpHeaders): Promise<WholeReply | undefined> {
    if (pathname === '/version') {
      // Without a query, this is Helm's check of the connection, which comes just before it reads its records.
      if (!search && !this.#hasDiscovered) for (const path of DISCOVERY_PATHS) this.#fetch(path, headers)
      return { headers: { 'content-type': 'application/json' }, body: this.#version }
    }
    const fetched = this.#fetched.get(pathname)
    if (!fetched) return undefined
    this.#fetched.delete(pathname)
    this.#hasDiscovered = true
    const reply = performance.now() - fetched.at < MAX_AGE_MS ? await fetched.reply : undefined
    return String(headers.accept).split(',').includes(String(reply?.headers['content-type']))
      ? reply
      : undefined
  }

  #fetch(path: string, headers: OutgoingHttpHeaders): void {
    const read = async (): Promise<WholeReply | undefined> => {
      const reply = await this.#read(path, { ...headers, accept: ACCEPT_DISCOVERY })
      const body = reply && (await buffer(reply))
      if (!body || reply.statusCode !== 200) return undefined
      const kept = Object.entries(reply.headers).filter(([name]) => name.startsWith('content-'))
      return { headers: Object.fromEntries(kept), body }
    }
    // After a failure Helm asks for itself.
    this.#fetched.set(path, { at: performance.now(), reply: read().catch(() => undefined) })
  }
}
