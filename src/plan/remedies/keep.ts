import { asCascadingApplication } from '../../clients/argocd/cascade.ts'
import { REMEDY_MANAGER } from '../../objects/fields/managers.ts'
import { RESOURCE_POLICY, withMetadata } from '../../objects/helm-metadata.ts'
import { keyOf, type ObjectId } from '../../objects/object.ts'
import { type Change, changeBetween } from '../diff/change.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { titleOf } from '../rules/wording.ts'
import { canBeProtected, protectionOf } from '../sources/argocd/protection.ts'
import { isFollowed } from '../sources/argocd/unit.ts'
import {
  changing,
  needOn,
  type RemedyAction,
  type RemedyRun,
  type RemedySubject,
  resourceOfSubject,
} from './remedy.ts'

export const keep: RemedyAction = {
  actsOn: (change) => canBeKept(change) || canBeProtected(change),
  describe({ change }) {
    const unit = (change?.drop ?? change?.desired)?.unit
    const protection = change && protectionOf(change)
    return `${protection ? `gets ${protection.option}, and ` : ''}stays in the cluster when ${unit && titleOf(unit)} no longer has it`
  },
  foresee: (changeSet, id) => withProtected(changing(asKept)(changeSet, id), id),
  needs: (subject) => (annotationsFor(subject.change) ? [needOn(subject, 'patch')] : []),
  before({ change }) {
    const { unit, cause } = change?.drop ?? {}
    return [cause === 'spared' ? undefined : isFollowed(unit) ? unit.release : unit]
  },
  async carryOut(subject, run) {
    const annotations = annotationsFor(subject.change)
    if (annotations) await annotate(subject, run, annotations)
  },
}

const POLICY = { annotations: { [RESOURCE_POLICY]: 'keep' } }

export function canBeKept({ drop }: Change): boolean {
  return drop?.isKept === false && drop.cause !== 'hook' && !isFollowed(drop.unit)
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

/** Once Argo CD leaves it, neither it nor what it owns goes with its Application. */
function withProtected(changeSet: ChangeSet, id: ObjectId): ChangeSet {
  const own = changeSet.changes.findLast((it) => keyOf(it.id) === keyOf(id) && canBeProtected(it))
  if (!own) return changeSet
  const saved = new Set([own, ...(own.stakes?.dependents ?? [])].map((it) => keyOf(it.id)))
  const changes = changeSet.changes.map((change) => {
    const { drop, stakes, before } = change
    if (drop && change === own) return { ...change, drop: { ...drop, isKept: true } }
    if (!stakes || !before || !asCascadingApplication(before)) return change
    return {
      ...change,
      stakes: { ...stakes, dependents: stakes.dependents.filter((it) => !saved.has(keyOf(it.id))) },
    }
  })
  return { ...changeSet, changes }
}

function annotationsFor(change: Change | undefined): Record<string, string> | undefined {
  return needsPolicy(change) ? POLICY.annotations : change && protectionOf(change)?.annotations
}

export function setKeepPolicy(subject: RemedySubject, run: RemedyRun): Promise<void> {
  return annotate(subject, run, POLICY.annotations)
}

async function annotate(
  subject: RemedySubject,
  { session }: RemedyRun,
  annotations: Record<string, string>,
): Promise<void> {
  await session.kube.patch(
    resourceOfSubject(subject),
    subject.id,
    { metadata: { annotations } },
    REMEDY_MANAGER,
  )
}
