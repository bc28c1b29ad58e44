import { keyOf, type ObjectId } from '../../objects/object.ts'
import { withDeletions } from '../diff/deletions.ts'
import { applyRules } from '../rules/catalogue.ts'
import type { ChangeSet } from '../rules/change-set.ts'
import { distinct, type Finding, type RemedyName } from '../rules/finding.ts'
import type { ChangeRule, RuleContext } from '../rules/rule.ts'
import { canBeProtected } from '../sources/argocd/protection.ts'
import { applicationOf } from '../sources/argocd/unit.ts'
import { adopt } from './adopt.ts'
import { keep } from './keep.ts'
import { migrateStorage } from './migrate-storage.ts'
import { overwrite } from './overwrite.ts'
import { recreate } from './recreate.ts'
import { type DeclaredRemedy, isAimedAt, type RemedyAction, type RemedySubject } from './remedy.ts'
import { repairRecord } from './repair-record.ts'

/** In the order in which they are carried out. */
const REMEDIES: Record<RemedyName, RemedyAction> = {
  'repair-record': repairRecord,
  keep,
  adopt,
  overwrite,
  'migrate-storage': migrateStorage,
  recreate,
}

/** A remedy whose finding is present in this cluster. */
export interface DueRemedy {
  /** `version/remedy/do/kind/namespace/name`, its name in the ledger. */
  key: string
  do: RemedyName
  remedy: RemedyAction
  subject: RemedySubject
}

export interface Judgement {
  /** With the remedies applied, and each change's final action. */
  changeSet: ChangeSet
  findings: Finding[]
  remedies: DueRemedy[]
}

/** Picks the remedy for a finding, and gives the version under which it is recorded. */
export type RemedyChooser = (
  finding: Finding,
  changeSet: ChangeSet,
) => { do: RemedyName; version: string } | undefined

function chooseDeclared(declared: DeclaredRemedy[]): RemedyChooser {
  return ({ object, offers = [] }, { discovery }) =>
    offers
      .flatMap((offer) => declared.filter((it) => it.do === offer.do))
      .find((it) => isAimedAt(it, object, discovery))
}

/** The declared remedies that no due one stands for. */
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

interface JudgeOptions {
  rules: ChangeRule[]
  context: RuleContext
  declared: DeclaredRemedy[]
  choose?: RemedyChooser
}

/**
 * Applies the rules, then the remedies for what they find, and the rules again, until no further remedy is due.
 * Of the `declared` ones, those that need no finding are due wherever their change happens.
 */
export function judge(initial: ChangeSet, { rules, context, declared, choose }: JudgeOptions): Judgement {
  const due = new Map<string, DueRemedy>()
  const covered: Finding[] = []
  let changeSet = initial
  const schedule = ({ do: name, version }: { do: RemedyName; version: string }, id: ObjectId): string => {
    const remedy = dueRemedy(name, version, id, initial)
    if (!due.has(remedy.key)) changeSet = remedy.remedy.foresee(changeSet, id)
    due.set(remedy.key, remedy)
    return remedy.key
  }
  for (;;) {
    const findings = applyRules(rules, changeSet, context)
    const known = due.size
    for (const finding of findings) {
      const chosen = chooseDeclared(declared)(finding, initial) ?? choose?.(finding, initial)
      if (finding.object && chosen)
        covered.push({ ...finding, cover: { remedy: chosen.do, by: schedule(chosen, finding.object) } })
    }
    if (due.size > known) continue
    const changes = withDeletions(changeSet.changes)
    for (const it of declared) {
      const change = changes.find(
        (one) => REMEDIES[it.do].actsOn?.(one) && isAimedAt(it, one.id, initial.discovery),
      )
      if (change) schedule(it, change.id)
    }
    if (due.size > known) continue
    const order = Object.keys(REMEDIES)
    return {
      changeSet: { ...changeSet, changes },
      // A finding that its remedy has not removed stands.
      findings: distinct([...covered, ...findings]),
      remedies: [...due.values()].sort((one, other) => order.indexOf(one.do) - order.indexOf(other.do)),
    }
  }
}
