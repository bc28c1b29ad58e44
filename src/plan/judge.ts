import type { ObjectId } from '../objects/object.ts'
import type { ChangeSet } from './diff/change-set.ts'
import { withDeletions } from './diff/deletions.ts'
import type { Change } from './model/change.ts'
import { distinctFindings, type Finding, type RemedyName } from './model/finding.ts'
import { type DueRemedy, dueRemedy, REMEDIES, type RemedyChooser } from './remedies/catalogue.ts'
import { type DeclaredRemedy, isAimedAt } from './remedies/remedy.ts'
import { applyRules } from './rules/catalogue.ts'
import type { ChangeRule, RuleContext } from './rules/rule.ts'

export interface Judgement {
  /** The change set with the remedies applied, and with each change's final action. */
  changeSet: ChangeSet
  findings: Finding[]
  remedies: DueRemedy[]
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
    if (!due.has(remedy.key)) changeSet = remedy.remedy.predict(changeSet, id)
    due.set(remedy.key, remedy)
    return remedy.key
  }
  const scheduleForFindings = (findings: Finding[]): void => {
    for (const finding of findings) {
      const chosen = chooseDeclared(declared)(finding, initial) ?? choose?.(finding, initial)
      if (finding.object && chosen)
        covered.push({ ...finding, cover: { remedy: chosen.do, by: schedule(chosen, finding.object) } })
    }
  }
  const scheduleForChanges = (changes: Change[]): void => {
    for (const remedy of declared) {
      const change = changes.find(
        (it) => REMEDIES[remedy.do].actsOn?.(it) && isAimedAt(remedy, it.id, initial.discovery),
      )
      if (change) schedule(remedy, change.id)
    }
  }

  for (;;) {
    const dueBefore = due.size
    const findings = applyRules(rules, changeSet, context)
    scheduleForFindings(findings)
    if (due.size > dueBefore) continue
    const changes = withDeletions(changeSet.changes)
    scheduleForChanges(changes)
    if (due.size > dueBefore) continue

    const order = Object.keys(REMEDIES)
    return {
      changeSet: { ...changeSet, changes },
      // A finding that its remedy has not removed is still in `findings`, and still blocks.
      findings: distinctFindings([...covered, ...findings]),
      remedies: [...due.values()].sort((one, other) => order.indexOf(one.do) - order.indexOf(other.do)),
    }
  }
}

function chooseDeclared(declared: DeclaredRemedy[]): RemedyChooser {
  return ({ object, offers = [] }, { discovery }) =>
    offers
      .flatMap((offer) => declared.filter((it) => it.do === offer.do))
      .find((it) => isAimedAt(it, object, discovery))
}
