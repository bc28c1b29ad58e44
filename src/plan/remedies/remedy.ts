import type { Discovery } from '../../clients/kube/discovery.ts'
import type { RequiredAccess } from '../../clients/kube/permissions.ts'
import type { Check } from '../../health/checks.ts'
import type { Resource } from '../../objects/kinds.ts'
import { describeObject, keyOf, type ObjectId } from '../../objects/object.ts'
import type { LedgerRecorder } from '../../state/ledger/events.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import type { Change } from '../model/change.ts'
import type { RemedyName } from '../model/finding.ts'
import type { Unit } from '../model/unit.ts'
import { type FindingPattern, namesObject, type Waiver } from '../rules/waivers.ts'
import { applicationOf } from '../sources/argocd/unit.ts'

/** A remedy as a module or shipstep.yaml declares it. */
export interface DeclaredRemedy {
  do: RemedyName
  kind: string
  namespace?: string
  name: string
  /** The version of the module that declares the remedy, or `shipstep.yaml`. */
  version: string
}

export interface Declarations {
  declared: DeclaredRemedy[]
  waivers: Waiver[]
  checks?: Check[]
}

/**
 * Whether a remedy names this object. The namespace must match exactly, so that leaving it out does not hit every
 * namesake.
 */
export function isAimedAt(
  remedy: Omit<FindingPattern, 'rule'>,
  object: ObjectId | undefined,
  discovery: Discovery,
): boolean {
  return (remedy.namespace ?? '') === object?.namespace && namesObject(remedy, object, discovery)
}

/** What a remedy acts on, as it was foreseen before any remedy. */
export interface RemedySubject {
  id: ObjectId
  /** The object's change, or undefined if the subject is a release. */
  change: Change | undefined
  changeSet: ChangeSet
}

export interface RemedyRun {
  session: Session
  journal: LedgerRecorder
}

export interface RemedyAction {
  /** Whether the remedy is due for this change even without a finding. */
  actsOn?(change: Change): boolean
  /** Says what the remedy does to this subject, for the plan. */
  describe(subject: RemedySubject): string
  /** Returns the change set as it will be once the remedy has been carried out. */
  predict(changeSet: ChangeSet, id: ObjectId): ChangeSet
  requiredAccess(subject: RemedySubject, session: Session): RequiredAccess[]
  /** Returns the units before the first of which the remedy is carried out. Undefined stands for the apply of `crds/`. */
  runsBefore(subject: RemedySubject): (Unit | undefined)[]
  /** Carries the remedy out. That is safe to repeat, and to cut off at any point. */
  carryOut(subject: RemedySubject, run: RemedyRun): Promise<void>
}

/** Builds a `predict` function that updates Helm's change of the remedy's object. */
export function updatingChange(update: (change: Change) => Change): RemedyAction['predict'] {
  return (changeSet, id) => ({
    ...changeSet,
    changes: changeSet.changes.map((change) =>
      keyOf(change.id) === keyOf(id) && !applicationOf(change) ? update(change) : change,
    ),
  })
}

export function resourceOfSubject({ id, change }: RemedySubject): Resource {
  const resource = change?.desired?.resource ?? change?.removal?.resource ?? change?.hook?.resource
  if (resource) return resource
  throw new ShipstepError(`The cluster does not serve the kind of ${describeObject(id)}`, 'Plan again.')
}

export function accessToSubject(subject: RemedySubject, ...verbs: string[]): RequiredAccess {
  return { verbs, resource: resourceOfSubject(subject), namespace: subject.id.namespace || undefined }
}

export function beforeItsApply({ change }: RemedySubject): (Unit | undefined)[] {
  return [change?.desired?.origin === 'template' ? change.desired.unit : change?.hook?.unit]
}
