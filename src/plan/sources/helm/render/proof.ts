import type { RevisionContent } from '../../../../clients/helm/records.ts'
import { type NamespacedName, namespacedName } from '../../../../objects/object.ts'
import type { RenderCacheEntry } from '../../../../state/ledger/render-cache.ts'
import { sealOf } from './inputs.ts'
import type { Render } from './output.ts'

/**
 * A render that has once equalled a revision can do so again, from the same inputs. That leaves out only what no input
 * shows: the time, and the number of a revision that the render has itself become.
 */
export function proofOf(
  release: NamespacedName,
  { inputs, substance, crdFiles }: Pick<Render, 'inputs' | 'substance' | 'crdFiles'>,
  record: RevisionContent,
  { isItsOwn }: { isItsOwn: boolean },
): RenderCacheEntry | undefined {
  if (substance !== record.contentHash)
    return isItsOwn ? { release: namespacedName(release), seal: '', isRandom: true, reads: [] } : undefined
  if (!inputs || inputs.onTimeOrChance || (isItsOwn && inputs.onRevision)) return undefined
  return {
    release: namespacedName(release),
    seal: sealOf(inputs, record.hmacKey),
    reads: [...inputs.reads.keys()],
    crdFiles,
  }
}
