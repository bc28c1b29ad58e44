import { once } from 'node:events'
import { type IncomingMessage, request } from 'node:http'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { packBySize } from '../../state/backup-format.ts'
import { ShipstepError } from '../../util/errors.ts'

// etcd listens on a socket in a private folder, since on a port it would let in any local user.
export const ETCD_URL = 'unix://etcd.sock:0'
const MAX_OPERATIONS = 128
const BATCH_BYTES = 4 * 1024 ** 2

export function etcdArgs(): string[] {
  return [
    '--data-dir=etcd',
    `--listen-client-urls=${ETCD_URL}`,
    `--advertise-client-urls=${ETCD_URL}`,
    '--listen-peer-urls=unix://peer.sock:0',
    `--max-request-bytes=${4 * BATCH_BYTES}`,
    `--quota-backend-bytes=${8 * 1024 ** 3}`,
    '--unsafe-no-fsync',
  ]
}

/** A client of etcd's JSON gateway. */
export class Etcd {
  readonly #socketPath: string

  constructor(folder: string) {
    this.#socketPath = join(folder, 'etcd.sock:0')
  }

  async call<T>(path: string, body: object): Promise<T> {
    const outgoing = request({ socketPath: this.#socketPath, path: `/v3/${path}`, method: 'POST' })
    const [response] = (await once(outgoing.end(JSON.stringify(body)), 'response')) as [IncomingMessage]
    const reply = await text(response)
    if (response.statusCode === 200) return JSON.parse(reply) as T
    throw new ShipstepError(
      `The sandbox's etcd refused a request: ${reply.slice(0, 200)}`,
      'Check that the temporary folder has room.',
    )
  }

  async put(entries: { key: string; value: Buffer }[]): Promise<void> {
    const weigh = ({ value }: { value: Buffer }): number =>
      Math.max(value.length, BATCH_BYTES / MAX_OPERATIONS)
    for (const batch of packBySize(entries, weigh, BATCH_BYTES)) {
      const success = batch.map(({ key, value }) => ({
        requestPut: { key: Buffer.from(key).toString('base64'), value: value.toString('base64') },
      }))
      await this.call('kv/txn', { success })
    }
  }
}
