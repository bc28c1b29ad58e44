import { hasStatus } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { CONFIG_MAPS } from '../../objects/kinds.ts'
import type { LiveMetadata } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { EMPTY_LEDGER, type Ledger, parseLedger } from './format.ts'

export const LEDGER_NAME = 'shipstep-ledger'
const KEY = 'ledger.json'
const MAX_CONFLICTS = 5

interface Stored {
  metadata: LiveMetadata
  data?: Record<string, string>
}

/** The ledger's ConfigMap, as it was last read or written. */
export class LedgerStore {
  readonly #address: { namespace: string; name: string }
  #stored: Stored | undefined
  #ledger: Ledger
  #writes: Promise<unknown> = Promise.resolve()

  /** Reads the ledger. Only a 404 counts as an empty one; any other failure is thrown. */
  static async read(kube: KubeClient, namespace: string): Promise<LedgerStore> {
    return new LedgerStore(namespace, await kube.get<Stored>(CONFIG_MAPS, { namespace, name: LEDGER_NAME }))
  }

  private constructor(namespace: string, stored: Stored | undefined) {
    this.#address = { namespace, name: LEDGER_NAME }
    this.#stored = stored
    this.#ledger = stored ? parseLedger(stored.data?.[KEY], this.#place) : EMPTY_LEDGER
  }

  get ledger(): Ledger {
    return this.#ledger
  }

  /** Replaces the ledger in memory. The next `update` stores it. */
  replaceInMemory(ledger: Ledger): void {
    this.#ledger = ledger
  }

  get #place(): string {
    return `ConfigMap ${this.#address.namespace}/${LEDGER_NAME}`
  }

  /** Stores a change. Updates are queued, and each fails rather than overwrite what somebody else has written. */
  update(kube: KubeClient, change: (ledger: Ledger) => Ledger): Promise<void> {
    const write = (): Promise<void> => this.#write(kube, change(this.#ledger))
    const written = this.#writes.then(write, write)
    this.#writes = written
    return written
  }

  async #write(kube: KubeClient, ledger: Ledger): Promise<void> {
    const data = { [KEY]: JSON.stringify(ledger, null, 1) }
    for (let conflicts = 0; this.#stored?.data?.[KEY] !== data[KEY]; conflicts++) {
      try {
        this.#stored = await this.#send(kube, data)
        break
      } catch (error) {
        if (!hasStatus(error, 404, 409) || conflicts === MAX_CONFLICTS) throw error
      }
      // The conflict is harmless if the data is ours, after a lost reply, or is unchanged, after somebody set a label.
      const found = await kube.get<Stored>(CONFIG_MAPS, this.#address)
      if (![data[KEY], this.#stored?.data?.[KEY]].includes(found?.data?.[KEY])) {
        throw new ShipstepError(
          `The ledger in ${this.#place} was changed by something else during this run`,
          'Find out what writes to it, check `shipstep status`, and run this again.',
        )
      }
      this.#stored = found
    }
    this.#ledger = ledger
  }

  async #send(kube: KubeClient, data: Record<string, string>): Promise<Stored> {
    if (!this.#stored)
      return { metadata: await kube.create(CONFIG_MAPS, { metadata: this.#address, data }), data }
    const { resourceVersion } = this.#stored.metadata
    return kube.patch<Stored>(CONFIG_MAPS, this.#address, { metadata: { resourceVersion }, data })
  }
}
