import { ShipstepError } from '../errors.ts'
import { keyOf, nameOf } from '../objects/object.ts'
import type { Blocker } from '../rules/finding.ts'
import type { Repairs } from './fix.ts'
import type { RepairResult } from './repair.ts'

/** Fails if a repair did. Otherwise gives the objects that `--at-risk fail` has held back. */
export function repairBlockers({ objects }: Repairs): Blocker[] {
  const [failure, ...others] = objects.filter(({ outcome }) => outcome === 'failed')
  if (failure) {
    const more = others.length > 0 ? ` and ${others.length} more` : ''
    throw new ShipstepError(`${nameOf(failure)}${more} could not be repaired: ${failure.cause}`)
  }
  return objects.filter(({ outcome }) => outcome === 'blocked').map(atRiskBlocker)
}

export function atRiskBlocker({ group, kind, namespace, name, target, atRisk }: RepairResult): Blocker {
  return {
    rule: 'fields-at-risk',
    object: { group, kind, namespace, name },
    message: `Somebody else set fields that the manifests of ${target} lack: ${atRisk.join(', ')}`,
    fix: 'Add them to the manifest, or choose with --at-risk keep or --at-risk prune.',
  }
}

/** A dry run changes nothing, so it plans the same repair again wherever a real run would find it done. */
export function withoutRepeats(earlier: Repairs[], repairs: Repairs): Repairs {
  const isOpen = ({ outcome }: RepairResult): boolean => outcome === 'planned' || outcome === 'blocked'
  const planOf = (repair: RepairResult): string => `${keyOf(repair)} ${repair.target}`
  const planned = new Set(earlier.flatMap(({ objects }) => objects.filter(isOpen).map(planOf)))
  return { atRisk: repairs.atRisk, objects: repairs.objects.filter((repair) => !planned.has(planOf(repair))) }
}
