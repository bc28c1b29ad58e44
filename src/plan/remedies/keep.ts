import { asCascadingApplication } from '../../clients/argocd/cascade.ts'
import { REMEDY_MANAGER } from '../../objects/fields/managers.ts'
import { RESOURCE_POLICY, withMetadata } from '../../objects/helm-metadata.ts'
import { keyOf, type ObjectId } from '../../objects/object.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import { type Change, canBeKept, changeBetween } from '../model/change.ts'
import { describeUnit } from '../rules/wording.ts'
import { canBeProtected, protectionOf } from '../sources/argocd/protection.ts'
import { isFollowed } from '../sources/argocd/unit.ts'
import {
  accessToSubject,
  type RemedyAction,
  type RemedyRun,
  type RemedySubject,
  resourceOfSubject,
  updatingChange,
} from './remedy.ts'

export const keep: RemedyAction = {
  actsOn: (change) => canBeKept(change) || canBeProtected(change),
  describe({ change }) {
    const unit = (change?.drop ?? change?.desired)?.unit
    const protection = change && protectionOf(change)
    return `${protection ? `gets ${protection.option}, and ` : ''}stays in the cluster when ${unit && describeUnit(unit)} no longer has it`
  },
  predict: (changeSet, id) => withProtected(updatingChange(asKept)(changeSet, id), id),
  requiredAccess: (subject) => (annotationsFor(subject.change) ? [accessToSubject(subject, 'patch')] : []),
  runsBefore({ change }) {
    const { unit, cause } = change?.drop ?? {}
    return [cause === 'spared' ? undefined : isFollowed(unit) ? unit.release : unit]
  },
  async carryOut(subject, run) {
    const annotations = annotationsFor(subject.change)
    if (annotations) await annotate(subject, run, annotations)
  },
}

const POLICY = { annotations: { [RESOURCE_POLICY]: 'keep' } }

/**
 * Whether keeping the object takes the keep policy. An uninstall ignores that on the live object, so there the gate
 * keeps it instead.
 */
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

/** Predicts that Argo CD leaves the object, so that neither it nor what it owns is deleted with its Application. */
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
