import { keyOf, type ObjectId } from '../../objects/object.ts'
import type { Deploy } from '../../state/ledger/deploy.ts'
import type { ChangeSet } from '../diff/change-set.ts'
import type { Finding, RemedyName } from '../model/finding.ts'
import { canBeProtected } from '../sources/argocd/protection.ts'
import { applicationOf } from '../sources/argocd/unit.ts'
import { adopt } from './adopt.ts'
import { keep } from './keep.ts'
import { migrateStorage } from './migrate-storage.ts'
import { overwrite } from './overwrite.ts'
import { recreate } from './recreate.ts'
import { type DeclaredRemedy, isAimedAt, type RemedyAction, type RemedySubject } from './remedy.ts'
import { repairRecord } from './repair-record.ts'

/** The remedies, in the order in which they are carried out. */
export const REMEDIES: Record<RemedyName, RemedyAction> = {
  'repair-record': repairRecord,
  keep,
  adopt,
  overwrite,
  'migrate-storage': migrateStorage,
  recreate,
}

/** A remedy whose finding is present in this cluster. */
export interface DueRemedy {
  /** The remedy's name in the ledger: `version/remedy/do/kind/namespace/name`. */
  key: string
  do: RemedyName
  remedy: RemedyAction
  subject: RemedySubject
}

/** Picks the remedy for a finding, and gives the version under which it is recorded. */
export type RemedyChooser = (
  finding: Finding,
  changeSet: ChangeSet,
) => { do: RemedyName; version: string } | undefined

/** Remedies that a rollback applies by itself, since there is no module to declare them in. */
const ROLLBACK_REMEDIES: RemedyName[] = ['recreate', 'repair-record', 'migrate-storage']

/** What a rollback's remedies have in their keys instead of a module's version. */
export const ROLLBACK_VERSION = 'rollback'

/** Returns the declared remedies that did not become due. */
export function unmatchedRemedies(declared: DeclaredRemedy[], remedies: DueRemedy[]): DeclaredRemedy[] {
  return declared.filter(
    (it) =>
      !remedies.some(
        (due) => due.do === it.do && isAimedAt(it, due.subject.id, due.subject.changeSet.discovery),
      ),
  )
}

export function dueRemedy(name: RemedyName, version: string, id: ObjectId, changeSet: ChangeSet): DueRemedy {
  const key = [version, 'remedy', name, id.kind.toLowerCase(), id.namespace, id.name]
    .filter(Boolean)
    .join('/')
  // An object that moves between a release and an Application has a change of each.
  const changes = changeSet.changes.filter((it) => keyOf(it.id) === keyOf(id))
  const change =
    (name === 'keep' ? changes.findLast(canBeProtected) : undefined) ??
    changes.findLast((it) => !applicationOf(it))
  return { key, do: name, remedy: REMEDIES[name], subject: { id, change, changeSet } }
}

export function rollbackRemedyChooser({ recreated }: Deploy): RemedyChooser {
  return ({ object, offers = [] }) => {
    const wasRecreated = object && recreated.includes(keyOf(object))
    const offer = offers.find((it) => ROLLBACK_REMEDIES.includes(it.do) && (!it.caution || wasRecreated))
    return offer && { do: offer.do, version: ROLLBACK_VERSION }
  }
}
