import type { Change } from '../changes/change.ts'
import { changeBetween } from '../changes/change.ts'
import { REMEDY } from '../fields/managers.ts'
import { RESOURCE_POLICY, withMetadata } from '../objects/helm-marks.ts'
import { labelOf } from '../objects/object.ts'
import type { RemedyAction, RemedyRun, RemedySubject } from './remedy.ts'
import { changing, needOn, resourceOfSubject } from './remedy.ts'

export const keep: RemedyAction = {
  actsOn: canBeKept,
  describe({ change }) {
    const release = (change?.drop ?? change?.desired)?.unit
    return `stays in the cluster when release ${release && labelOf(release)} no longer has it`
  },
  foresee: changing(asKept),
  needs: (subject) => (needsPolicy(subject.change) ? [needOn(subject, 'patch')] : []),
  before: ({ change }) => [change?.drop?.cause === 'spared' ? undefined : change?.drop?.unit],
  async carryOut(subject, run) {
    if (needsPolicy(subject.change)) await setKeepPolicy(subject, run)
  },
}

const POLICY = { annotations: { [RESOURCE_POLICY]: 'keep' } }

export function canBeKept({ drop }: Change): boolean {
  return drop?.isKept === false && drop.cause !== 'hook'
}

/** An upgrade heeds the policy on the live object. An uninstall does not, so there it is the gate that keeps the object. */
export function needsPolicy(change: Change | undefined): boolean {
  return change !== undefined && canBeKept(change) && change.drop?.cause !== 'uninstalled'
}

export function asKept(change: Change): Change {
  const { drop, before, after, desired } = change
  if (!drop || !canBeKept(change)) return { ...change, mustStay: true }
  const marked = needsPolicy(change) && after && changeBetween(before, withMetadata(after, POLICY))
  return {
    ...change,
    ...(marked && (desired ? marked : { fields: marked.fields })),
    drop: { ...drop, isKept: true },
  }
}

export async function setKeepPolicy(subject: RemedySubject, { session }: RemedyRun): Promise<void> {
  await session.kube.patch(resourceOfSubject(subject), subject.id, { metadata: POLICY }, REMEDY)
}
