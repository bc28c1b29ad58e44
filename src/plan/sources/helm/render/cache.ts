import { createHmac } from 'node:crypto'
import type { ReleaseHistory, RevisionContent } from '../../../../clients/helm/records.ts'
import { type NamespacedName, namespacedName } from '../../../../objects/object.ts'
import type { RenderCacheEntry } from '../../../../state/ledger/render-cache.ts'
import type { Lookups, RenderInputs } from './inputs.ts'
import type { Render } from './output.ts'

/** An entry with its render, if this run has made it. Otherwise the release's newest revision has that. */
interface Entry extends RenderCacheEntry {
  render?: Render
}

/**
 * The renders that need not be made again: those that the ledger shows to be deployed, and those of this run. An entry
 * holds for as long as its seal does, which covers the call, the lookups and the release's newest record.
 */
export class RenderCache {
  readonly #stored: RenderCacheEntry[]
  /** This run's newest render of each entry of the helmfile. */
  readonly #made = new Map<string, Entry>()

  constructor(stored: RenderCacheEntry[]) {
    this.#stored = stored
  }

  storedEntryOf(release: NamespacedName): RenderCacheEntry | undefined {
    return this.#stored.find((it) => it.release === namespacedName(release))
  }

  /** Returns the entry that holds for this call, with the inputs that prove it. */
  async find(
    release: Render['release'],
    call: Omit<RenderInputs, 'reads'>,
    history: ReleaseHistory | undefined,
    lookUp: (urls: string[]) => Promise<Lookups>,
  ): Promise<(Entry & { inputs: RenderInputs }) | undefined> {
    const stored = history?.latest.status === 'deployed' ? this.storedEntryOf(release) : undefined
    for (const entry of [this.#made.get(placeOf(release)), stored]) {
      if (!entry?.seal) continue
      const [reads, record] = await Promise.all([lookUp(entry.reads), history?.latest.content()])
      const inputs = { ...call, reads }
      if (sealOf(inputs, record) === entry.seal) return { ...entry, inputs }
    }
    return undefined
  }

  async add(render: Render, history: ReleaseHistory | undefined): Promise<void> {
    const { release, inputs } = render
    if (!inputs) return
    const seal = sealOf(inputs, await history?.latest.content())
    const reads = [...inputs.reads.keys()]
    this.#made.set(placeOf(release), { release: namespacedName(release), seal, reads, render })
  }
}

function placeOf(release: Render['release']): string {
  return `${namespacedName(release)} ${release.file.path}`
}

function sealOf({ digest, reads }: RenderInputs, record: RevisionContent | undefined): string {
  return createHmac('sha256', record?.hmacKey ?? '')
    .update(JSON.stringify([digest, [...reads].sort()]))
    .digest('base64url')
}

/**
 * Returns what the ledger keeps of a render once `record` is deployed. It has no seal if the two differ, or if the chart
 * depends on the time. Nor has one that depends on the revision number, if this render `isItsOwn` revision.
 */
export function toRenderCacheEntry(
  release: NamespacedName,
  {
    inputs,
    readsClock,
    contentHash,
    crdFiles,
  }: Pick<Render, 'inputs' | 'readsClock' | 'contentHash' | 'crdFiles'>,
  record: RevisionContent,
  { isItsOwn }: { isItsOwn: boolean },
): RenderCacheEntry {
  const unsealed = { release: namespacedName(release), seal: '', reads: [] }
  if (contentHash !== record.contentHash)
    return { ...unsealed, isRandom: (isItsOwn && inputs !== undefined) || undefined }
  if (readsClock && !isItsOwn) return { ...unsealed, readsClock }
  if (!inputs || inputs.onTimeOrChance || (isItsOwn && inputs.onRevision)) return unsealed
  return { ...unsealed, seal: sealOf(inputs, record), reads: [...inputs.reads.keys()], crdFiles }
}
