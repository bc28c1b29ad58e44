import type { IncomingMessage } from 'node:http'
import { constants, gunzipSync } from 'node:zlib'
import { gunzippedSize, gunzipWhole } from '../../util/gzip.ts'

const HEAD_BYTES = 2048
const WARNING = /299 \S+ "((?:[^"\\]|\\.)*)"/g

export class ReplyTooLarge extends Error {}

/** A whole reply, left compressed until it is needed. */
export class Body {
  readonly contentType: string | undefined
  /** The texts of the server's `Warning` headers. */
  readonly warnings: string[]
  readonly #received: Buffer
  readonly #isCompressed: boolean

  static async read(response: IncomingMessage, maxBytes = Infinity): Promise<Body> {
    const chunks: Buffer[] = []
    let bytes = 0
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length
      if (bytes > maxBytes) throw new ReplyTooLarge()
      chunks.push(chunk)
    }
    const body = new Body(Buffer.concat(chunks, bytes), response)
    if (body.bytes > maxBytes) throw new ReplyTooLarge()
    return body
  }

  private constructor(received: Buffer, { headers }: IncomingMessage) {
    this.contentType = headers['content-type']
    this.warnings = [...(headers.warning ?? '').matchAll(WARNING)].map(([, text = '']) =>
      text.replace(/\\(.)/g, '$1'),
    )
    this.#received = received
    this.#isCompressed = headers['content-encoding'] === 'gzip'
  }

  /** The uncompressed size. */
  get bytes(): number {
    return this.#isCompressed ? gunzippedSize(this.#received) : this.#received.length
  }

  /** Returns the first few thousand characters, without inflating the rest. */
  head(): string {
    const start = this.#received.subarray(0, HEAD_BYTES)
    return (
      this.#isCompressed ? gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }) : start
    ).toString()
  }

  text(): string {
    return this.buffer().toString()
  }

  buffer(): Buffer {
    return this.#isCompressed ? gunzipWhole(this.#received) : this.#received
  }
}
