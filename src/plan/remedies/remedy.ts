import type { Discovery } from '../../clients/kube/discovery.ts'
import type { RequiredAccess } from '../../clients/kube/permissions.ts'
import type { Resource } from '../../objects/kinds.ts'
import { describeObject, keyOf, type ObjectId } from '../../objects/object.ts'
import type { CopySummary } from '../../state/copies.ts'
import type { LedgerStore } from '../../state/ledger/store.ts'
import type { Session } from '../../state/session.ts'
import { ShipstepError } from '../../util/errors.ts'
import type { Change } from '../diff/change.ts'
import type { Unit } from '../diff/unit.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import type { RemedyName } from '../rules/finding.ts'
import { type FindingPattern, names, type Waiver } from '../rules/waivers.ts'
import { applicationOf } from '../sources/argocd/unit.ts'

/** A remedy as a module or shipstep.yaml declares it. */
export interface DeclaredRemedy {
  do: RemedyName
  kind: string
  namespace?: string
  name: string
  /** The version of its module, or the name of that file. */
  version: string
}

export interface Declarations {
  declared: DeclaredRemedy[]
  waivers: Waiver[]
}

/** Without its namespace, a remedy must not hit every namesake. */
export function isAimedAt(
  remedy: Omit<FindingPattern, 'rule'>,
  object: ObjectId | undefined,
  discovery: Discovery,
): boolean {
  return (remedy.namespace ?? '') === object?.namespace && names(remedy, object, discovery)
}

/** What a remedy acts on, as it was foreseen before any remedy. */
export interface RemedySubject {
  id: ObjectId
  /** Undefined if it is a release. */
  change: Change | undefined
  changeSet: ChangeSet
}

export interface RemedyRun {
  session: Session
  store: LedgerStore
  report: { copies: CopySummary[] }
}

export interface RemedyAction {
  /** Whether it is due for this change even without a finding. */
  actsOn?(change: Change): boolean
  /** For the plan: what it does to this subject. */
  describe(subject: RemedySubject): string
  /** The changeSet once it has been carried out. */
  foresee(changeSet: ChangeSet, id: ObjectId): ChangeSet
  needs(subject: RemedySubject, session: Session): RequiredAccess[]
  /** It is carried out just before the first of these. Undefined stands for shipstep's apply of `crds/`. */
  before(subject: RemedySubject): (Unit | undefined)[]
  /** Safe to repeat, and to cut off at any point. */
  carryOut(subject: RemedySubject, run: RemedyRun): Promise<void>
}

/** For `foresee`: the changeSet, with Helm's change of one object replaced. */
export function changing(update: (change: Change) => Change): RemedyAction['foresee'] {
  return (changeSet, id) => ({
    ...changeSet,
    changes: changeSet.changes.map((change) =>
      keyOf(change.id) === keyOf(id) && !applicationOf(change) ? update(change) : change,
    ),
  })
}

export function resourceOfSubject({ id, change }: RemedySubject): Resource {
  const resource = change?.desired?.resource ?? change?.drop?.resource ?? change?.hook?.resource
  if (resource) return resource
  throw new ShipstepError(`The cluster does not serve the kind of ${describeObject(id)}`, 'Plan again.')
}

export function needOn(subject: RemedySubject, ...verbs: string[]): RequiredAccess {
  return { verbs, resource: resourceOfSubject(subject), namespace: subject.id.namespace || undefined }
}

export function beforeItsApply({ change }: RemedySubject): (Unit | undefined)[] {
  return [change?.desired?.origin === 'template' ? change.desired.unit : change?.hook?.unit]
}
