import { asCascadingApplication } from '../../clients/argocd/cascade.ts'
import { REMEDY_MANAGER } from '../../objects/fields/managers.ts'
import { RESOURCE_POLICY, withMetadata } from '../../objects/helm-metadata.ts'
import { keyOf, type ObjectId } from '../../objects/object.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import { type Change, canBeKept, changeBetween } from '../model/change.ts'
import { describeUnit } from '../rules/wording.ts'
import { canBeProtected, protectionOf } from '../sources/argocd/protection.ts'
import { isApplicationUnit } from '../sources/argocd/unit.ts'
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
    const unit = (change?.removal ?? change?.desired)?.unit
    // An object of Argo CD's is kept by a sync option, such as Prune=false.
    const protection = change && protectionOf(change)
    return `${protection ? `gets ${protection.option}, and ` : ''}stays in the cluster when ${unit && describeUnit(unit)} no longer has it`
  },
  predict: (changeSet, id) => withProtected(updatingChange(asKept)(changeSet, id), id),
  requiredAccess: (subject) => (annotationsFor(subject.change) ? [accessToSubject(subject, 'patch')] : []),
  runsBefore({ change }) {
    const { unit, cause } = change?.removal ?? {}
    // An object that the gate has spared earlier is in no release now, so its remedy runs before them all.
    if (cause === 'spared') return [undefined]
    return [isApplicationUnit(unit) ? unit.release : unit]
  },
  async carryOut(subject, run) {
    const annotations = annotationsFor(subject.change)
    if (annotations) await annotate(subject, run, annotations)
  },
}

const POLICY = { annotations: { [RESOURCE_POLICY]: 'keep' } }

/**
 * Whether the object needs Helm's keep policy in order to stay. An uninstall ignores that annotation on the live
 * object, so there the gate keeps it instead.
 */
export function needsPolicy(change: Change | undefined): boolean {
  return change !== undefined && canBeKept(change) && change.removal?.cause !== 'uninstalled'
}

export function asKept(change: Change): Change {
  const { removal, before, after, desired } = change
  if (!removal || !canBeKept(change)) return { ...change, mustStay: true }
  const marked = needsPolicy(change) && after && changeBetween(before, withMetadata(after, POLICY))
  return {
    ...change,
    ...(marked && (desired ? marked : { fields: marked.fields })),
    removal: { ...removal, isKept: true },
  }
}

/** Predicts that Argo CD leaves the object, so that neither it nor what it owns is deleted with its Application. */
function withProtected(changeSet: ChangeSet, id: ObjectId): ChangeSet {
  const own = changeSet.changes.findLast((it) => keyOf(it.id) === keyOf(id) && canBeProtected(it))
  if (!own) return changeSet
  const saved = new Set([own, ...(own.impact?.dependents ?? [])].map((it) => keyOf(it.id)))
  const changes = changeSet.changes.map((change) => {
    const { removal, impact, before } = change
    if (removal && change === own) return { ...change, removal: { ...removal, isKept: true } }
    if (!impact || !before || !asCascadingApplication(before)) return change
    return {
      ...change,
      impact: { ...impact, dependents: impact.dependents.filter((it) => !saved.has(keyOf(it.id))) },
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
