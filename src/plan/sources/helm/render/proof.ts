import type { RevisionContent } from '../../../../clients/helm/records.ts'
import { labelOf, type NamespacedName } from '../../../../objects/object.ts'
import type { Proof } from '../../../../state/proofs.ts'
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
): Proof | undefined {
  if (substance !== record.substance)
    return isItsOwn ? { release: labelOf(release), seal: '', isRandom: true, reads: [] } : undefined
  if (!inputs || inputs.onTimeOrChance || (isItsOwn && inputs.onRevision)) return undefined
  return {
    release: labelOf(release),
    seal: sealOf(inputs, record.secretKey),
    reads: [...inputs.reads.keys()],
    crdFiles,
  }
}
