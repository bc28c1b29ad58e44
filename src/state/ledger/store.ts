import { hasStatus } from '../../clients/kube/api-error.ts'
import type { KubeClient } from '../../clients/kube/client.ts'
import { CONFIG_MAPS } from '../../objects/kinds.ts'
import type { LiveMetadata } from '../../objects/object.ts'
import { ShipstepError } from '../../util/errors.ts'
import { decodeLedger, isSameContent, type LedgerContent } from './encoding.ts'
import { EMPTY_LEDGER, type Ledger } from './format.ts'

export const LEDGER_NAME = 'shipstep-ledger'
const MAX_CONFLICTS = 5

interface Stored extends LedgerContent {
  metadata: LiveMetadata
}

/** The ledger's ConfigMap, as it was last read or written. */
export class LedgerStore {
  readonly #address: { namespace: string; name: string }
  #stored: Stored | undefined
  #ledger: Ledger

  /** Reads the ledger. Only a 404 counts as an empty one; any other failure is thrown. */
  static async read(kube: KubeClient, namespace: string): Promise<LedgerStore> {
    return new LedgerStore(namespace, await kube.get<Stored>(CONFIG_MAPS, { namespace, name: LEDGER_NAME }))
  }

  private constructor(namespace: string, stored: Stored | undefined) {
    this.#address = { namespace, name: LEDGER_NAME }
    this.#stored = stored
    this.#ledger = stored ? decodeLedger(stored, this.#place) : EMPTY_LEDGER
  }

  get ledger(): Ledger {
    return this.#ledger
  }

  get #place(): string {
    return `ConfigMap ${this.#address.namespace}/${LEDGER_NAME}`
  }

  /** Stores a ledger. It fails rather than overwrite what somebody else has written. */
  async write(
    kube: KubeClient,
    { ledger, content }: { ledger: Ledger; content: LedgerContent },
  ): Promise<void> {
    for (let conflicts = 0; !isSameContent(this.#stored, content); conflicts++) {
      try {
        this.#stored = await this.#send(kube, content)
        break
      } catch (error) {
        if (!hasStatus(error, 404, 409) || conflicts === MAX_CONFLICTS) throw error
      }
      // The conflict is harmless if the data is ours, after a lost reply, or is unchanged, after somebody set a label.
      const found = await kube.get<Stored>(CONFIG_MAPS, this.#address)
      if (!isSameContent(found, content) && !isSameContent(found, this.#stored)) {
        throw new ShipstepError(
          `The ledger in ${this.#place} was changed by something else during this run`,
          'Find out what writes to it, check `shipstep status`, and run this again.',
        )
      }
      this.#stored = found
    }
    this.#ledger = ledger
  }

  async #send(kube: KubeClient, content: LedgerContent): Promise<Stored> {
    if (!this.#stored)
      return { metadata: await kube.create(CONFIG_MAPS, { metadata: this.#address, ...content }), ...content }
    const { metadata, binaryData } = this.#stored
    const isPackedSame = isSameContent({ binaryData }, { binaryData: content.binaryData })
    return kube.patch<Stored>(CONFIG_MAPS, this.#address, {
      metadata: { resourceVersion: metadata.resourceVersion },
      ...(isPackedSame ? { data: content.data } : content),
    })
  }
}
